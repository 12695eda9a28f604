/* branch.h - one resource's part in a transaction. */
#ifndef TROTH_TM_TXN_BRANCH_H
#define TROTH_TM_TXN_BRANCH_H

#include "tm/base/completion.h"
#include "tm/txn/connection.h"
#include "tm/txn/trace.h"

enum branch_phase {
    BRANCH_UNUSED,
    BRANCH_ENLISTED,  /* It has an XID, and the server holds nothing for it. */
    BRANCH_STARTED,   /* The server may hold something for it, on this connection. */
    BRANCH_PREPARING, /* It was asked to prepare, so it may outlive its connection. */
    BRANCH_RELEASED,  /* It is finished, or left to recovery. */
};

/* What the deadlock detector has seen of a branch. The manager's lock guards it. */
struct branch_wait {
    struct rm_activity activity;
    int64_t since_ms;     /* When its statement was first seen to be under way. */
    int64_t suspected_ms; /* When that was first seen in a cycle, or 0. */
};

struct branch {
    struct connection *connection;
    _Atomic enum branch_phase phase; /* It becomes or ceases to be started only under the manager's lock. */
    struct rm_fence fence;           /* Of the server session in which it was started. */
    struct rm_mode mode;
    XID xid;
    bool waiting;           /* A call was sent and not collected. */
    int code;               /* The answer to the last call. */
    struct span_start span; /* Of the last call. */
    enum completion completion;
    struct branch_wait wait;
};

void branch_move(struct branch *branch, enum branch_phase phase);

bool branch_is_started(const struct branch *branch); /* Preparing included. */
bool branch_is_writer(const struct branch *branch);  /* Started, and not read-only. */
bool branch_is_carried(const struct branch *branch); /* Started, and its connection still has it. */
bool branch_has_work(const struct branch *branch);   /* Statements of a batch that are not yet checked. */
const char *branch_name(const struct branch *branch);
const struct fault *branch_fault(const struct branch *branch); /* Behind the last answer. */

/* Send a call, leaving txn_collect() to read the answer. The XID and mode are filled in. */
void branch_send(struct branch *branch, struct rm_call call);
/* Make such a call and wait for its answer. */
int branch_call(struct branch *branch, struct rm_call call);

#endif
