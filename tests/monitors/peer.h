/* peer.h - another thread or process of a monitor, which makes the calls that it is asked to on RMID. */
#ifndef TROTH_TESTS_PEER_H
#define TROTH_TESTS_PEER_H

#include "tests/integration/monitor.h"

#include <pthread.h>
#include <sys/types.h>

enum switch_style { PLAIN, TMS, TMS_DYNAMIC, JOINABLE };

void choose_switch(enum server server, enum switch_style style);
/* Run the tests on both servers' switches of this style, with no trace. Returns how many failed. */
int run_on_switches(enum switch_style style, const struct CMUnitTest *tests, size_t count);

enum peer_kind { THREAD, PROCESS };
enum verb { OPEN, CLOSE, START, END, PREPARE, COMMIT, ROLLBACK, RECOVER, CREDIT, RUN, QUIT };

struct answer {
    int code;
    char error[1024];
};

struct peer {
    enum peer_kind kind;
    int sockets[2];
    pid_t pid;
    pthread_t thread;
    char url[256];
    struct answer last;
};

/* It has opened the chosen switch. Stopping a process kills it; a thread just ends, without xa_close. */
struct peer *peer_start(enum peer_kind kind);
void peer_stop(struct peer *peer);

/* `argument` is the flags; for CREDIT, the account; for RECOVER, the room in a scan that it starts. */
void peer_send(struct peer *peer, enum verb verb, const XID *xid, long argument);
int peer_await(struct peer *peer);
int peer_call(struct peer *peer, enum verb verb, const XID *xid, long argument);

#define assert_peer(peer, verb, xid, argument, expected)                                         \
    do {                                                                                         \
        int peer_code = peer_call(peer, verb, xid, argument);                                    \
        if (peer_code != (expected))                                                             \
            fail_msg("%s gave %d, not %s: %s", #verb, peer_code, #expected, (peer)->last.error); \
    } while (0)

/* Run a statement on its handle, and say whether that succeeded. */
bool peer_run(struct peer *peer, const char *sql);

/* Start with these flags, and credit the account. */
void peer_begin(struct peer *peer, const XID *xid, long flags, int account);
/* Prepare and commit. */
void peer_finish(struct peer *peer, const XID *xid);

/* The monitor's fixture, which also stops every peer. */
int peer_tear_down(void **state);
#define peer_test(function) cmocka_unit_test_setup_teardown(function, monitor_set_up, peer_tear_down)

/* What xa_end says once its session was ended: XAER_RMFAIL if it had sent the prepare before it could know.
 */
bool is_lost(int code);
/* Nothing is prepared, and no session holds the account's row. */
void assert_untouched(int account);

#endif
