/*
 * branch.h - a joinable branch, as its owner keeps it.
 *
 * Invariant: at most one client speaks on the session. A visitor has it from the grant of its *turn* until it
 * reports that every reply was read. If that report does not come, the session is shut down, which also ends
 * the visitor's copy of the socket, and the branch can only roll back.
 */
#ifndef TROTH_XA_JOIN_BRANCH_H
#define TROTH_XA_JOIN_BRANCH_H

#include "xa/join/channel.h"
#include "xa/join/relay.h"
#include "xa/join/session.h"

/* A branch with a heuristic outcome has a second socket, whose name ends in this, for xa_recover to find. */
#define HEURISTIC_SUFFIX "/heuristic"

enum branch_phase {
    BRANCH_OVER,
    BRANCH_OPEN,
    BRANCH_FAILED, /* It is undone. Only the reason is kept, until the monitor has heard or forgotten it. */
    BRANCH_PREPARED,
};

struct branch {
    struct join_session session; /* It serves one branch after another. */
    bool needs_reset;
    XID xid;
    char name[JOIN_NAME_SIZE]; /* Of its socket. */
    int heuristic_socket;
    enum branch_phase phase;
    int64_t expiry_ms; /* Of a failed or prepared branch. After that, only the server knows of it. */
    int verdict;       /* Why it failed. */
    struct fault fault;

    int turn; /* The channel to the visitor, or -1. */
    uint64_t visitor;
    struct array suspenders; /* Of uint64_t: a visitor for each suspension. */
    struct relay relay;      /* Only for a session with TLS. */
    int relay_end;           /* The visitor's end of that. */
};

int branch_begin(struct branch *branch, const XID *xid, const char *name, struct fault *fault);
/* The socket on which the next visitor is to speak, which stays the branch's. -1 and errno on failure. */
int branch_lend(struct branch *branch);
/* The caller on `channel` has been sent the socket. The branch takes over that descriptor. */
void branch_begin_turn(struct branch *branch, int channel, const struct message *request);
void branch_hear_visitor(struct branch *branch); /* End the turn, if its visitor has. */
void branch_lose_session(struct branch *branch);
/* Carry out a request, and turn it into its reply. XA_OK to RM_START means that a turn may be granted. */
void branch_answer(struct branch *branch, struct message *message);
/* Leave the branch to the server, and make the session fit for the next. */
void branch_clean_up(struct branch *branch);

#endif
