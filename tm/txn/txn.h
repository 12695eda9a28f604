/*
 * txn.h - one global transaction: its phases, its branches, and why it cannot commit.
 *
 * One thread has a transaction at a time. The exception is watchdog.c, which holds the manager's lock, and
 * may move an active transaction to TXN_EXPIRED or an asynchronous one to TXN_RECLAIMED.
 */
#ifndef TROTH_TM_TXN_TXN_H
#define TROTH_TM_TXN_TXN_H

#include "tm/store/votes.h"
#include "tm/txn/branch.h"
#include "tm/txn/options.h"
#include "tm/txn/victim.h"

enum txn_phase {
    TXN_NONE,
    TXN_ACTIVE,    /* The application is working in it. */
    TXN_EXPIRED,   /* It timed out or was cancelled, and the application has yet to end it. */
    TXN_ENDING,    /* The application has asked for its commit or rollback. */
    TXN_PREPARING, /* The first phase. */
    TXN_VOTED,     /* It is a prepared subordinate, and waits for its superior's decision. */
    TXN_DECIDED,   /* The store has the decision to commit: the second phase. */
    TXN_ASYNC,     /* The same, but the commit has returned before the replies were read. */
    TXN_RECLAIMED, /* The watchdog has handed such a second phase to recovery. */
    TXN_ONE_PHASE, /* It commits with no decision in the store, since at most one branch wrote. */
    TXN_ABORTING,
    TXN_ENDED,
};

enum abort_cause {
    ABORT_NONE,
    ABORT_REQUESTED, /* By the application, perhaps over a failure that Troth has yet to see. */
    ABORT_EXPLAINED,
};

/* It expires at its deadline, or soon after the threads that began it and last used it have both ended. */
struct lifetime {
    int64_t timeout_ms;
    bool is_limited_by_retries;
    int64_t deadline_ms;
    atomic_int begun_by;
    atomic_int used_by;
    int64_t threadless_since_ms; /* NO_DEADLINE while either thread lives. */
    atomic_bool abandoned;
    const struct branch *_Atomic awaited; /* The one that was keeping it waiting when it expired, or NULL. */
};

enum { HANDOVER_MS = 2000 }; /* For another thread to take up a transaction whose own has ended. */

/* The transactions of other processes that have joined this one. */
struct subordinates {
    unsigned token_count;
    struct txid receipts[TROTH_MAX_GUESTS]; /* For each token, the one that was accepted, or zero. */
    struct log_state decisions;             /* From their votes. */
};

/* The transaction that this one has joined, if its owner is not 0. */
struct superior {
    struct txid txid;
    unsigned token;
    bool has_our_vote;
};

/* All but `tm` and `branches` is zeroed at begin. */
struct txn {
    struct in_flight entry; /* First, so that the manager's list leads here. */
    troth_tm *tm;
    struct branch *branches; /* One for each resource. */

    _Atomic enum txn_phase phase;
    struct stats *stats; /* Where it is counted, or NULL. */
    struct gtrid gtrid;
    struct lifetime lifetime;
    struct victim victim;
    struct span_start span;
    struct branch *last_resource; /* The branch whose own commit is to be the decision, or NULL. */
    struct subordinates subordinates;
    struct superior superior;
    bool has_entries; /* The store may have an invitation or a vote under its id. */

    enum abort_cause abort_cause;
    int abort_code;       /* The XA code behind it, if there is one. */
    enum verdict verdict; /* Once it has ended. */
    troth_error error;    /* Why it must roll back; afterwards, why it did not plainly commit. */
};

/* NOLINTBEGIN(bugprone-macro-parentheses): the argument forms a declaration. */
#define BRANCH_EACH(item, txn)                                                                              \
    for (struct branch *item = (txn)->branches; item < (txn)->branches + (txn)->tm->config->resource_count; \
         item++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* What a caller can ask about a transaction that has ended. */
struct ending {
    struct txid txid;  /* Zero if none was begun. */
    uint64_t pending;  /* A bit for each resource that recovery has yet to finish. */
    troth_error error; /* Only its code is set if that is TROTH_OK. */
};

void txn_begin(struct txn *txn, const struct txn_options *options, struct claim claim);
void txn_describe_ending(struct txn *txn, struct ending *ending);
/* Make an idle transaction answer for one that ran on other connections. */
void txn_stand_for(struct txn *txn, const struct ending *ending);
/* A move out of a phase that the watchdog watches needs the manager's lock. */
void txn_move(struct txn *txn, enum txn_phase phase);
bool txn_is_open(const struct txn *txn); /* Begun, and not yet ended by the application. */
bool txn_has_expired(const struct txn *txn);
struct branch *txn_branch(const struct txn *txn, const char *resource);  /* NULL if there is no such one. */
uint64_t txn_bit_of(const struct txn *txn, const struct branch *branch); /* In a set of resources. */
size_t txn_writer_count(const struct txn *txn);
/* The decision to commit it, with what is known of each participant. */
struct decision txn_decision(const struct txn *txn, struct participant participants[TROTH_MAX_RESOURCES]);

/* These make it rollback-only. The first cause is kept, after the application's reason if it gave one. */
void txn_set_cause(struct txn *txn, const struct branch *branch, int code, const struct fault *fault);
PRINTF_LIKE(4, 5) void txn_refuse(struct txn *txn, int code, enum fault_kind kind, const char *format, ...);
void txn_blame(struct txn *txn, const struct branch *branch); /* For its last answer. */
void txn_blame_error(struct txn *txn, const troth_error *error);
void txn_blame_expiry(struct txn *txn);
/* After a wait for this branch that began in time: if time ran out meanwhile, the error will name it. */
void txn_note_wait(struct txn *txn, const struct branch *branch);
void txn_set_rollback_only(struct txn *txn, const char *reason);
/* See victim.h. It makes a victim rollback-only, and is safe to repeat. */
void txn_become_immune(struct txn *txn);
bool txn_is_rollback_only(const struct txn *txn);

/* Report the branch's last call to the trace callback, now that its answer has been read. */
void txn_trace_answer(const struct txn *txn, const struct branch *branch);
/* Read the answer to every call that was sent. */
void txn_collect(struct txn *txn);
/* The public result for its verdict. */
troth_result txn_report(struct txn *txn, troth_error *err);

#endif
