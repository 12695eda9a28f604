/* fake_server.h - the sessions through which the fake driver reaches the fake servers. */
#ifndef TROTH_TESTS_SIM_FAKE_SERVER_H
#define TROTH_TESTS_SIM_FAKE_SERVER_H

#include "tests/sim/sim.h"

enum { NO_TRANSFER = -1, NO_SERVER = -1 };

struct fake_session {
    unsigned server;
    int process;
    struct rm_fence fence;
    bool alive;       /* On the server. */
    bool client_gone; /* Or cut, or told that the server is gone. */
    bool black_holed;
    bool begins; /* The step must first begin the branch. */
    int64_t ends_at_ms;
    struct fake_branch *branch;

    XID xid;
    enum rm_step step; /* Sent and not yet run, or STEP_NONE. */
    int transfer;      /* Whose statement comes with the step, or NO_TRANSFER. */
    int64_t row_count; /* Of that statement. */
    int draft;         /* A registry's statement that comes after it, or NO_DRAFT. */
    int drafted_count; /* Its rows, or -1 if it failed. */
    int64_t runs_at_ms;
    bool answered;
    int answer;
};

struct fake_session *server_connect(unsigned server, struct rm_fence fence); /* NULL if the server is down. */
void session_hang_up(struct fake_session *session, bool silently);
void session_send(struct fake_session *session, const struct rm_request *request, int transfer, int draft);
/* The application's statement. False if the connection is broken. */
bool session_write(struct fake_session *session, unsigned transfer);
bool server_is_down(unsigned server);
int server_flush(unsigned server, enum rm_flush scope);
int server_scan(unsigned server, struct rm_scan *scan);
void server_end_owner(unsigned server, uint64_t owner); /* Its sessions. */
int server_fence(const struct fake_session *asker, struct rm_fence fence, bool end_them);

#endif
