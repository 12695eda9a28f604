/* session.h - one thread's connections, and the transaction that it has open. */
#ifndef TROTH_TM_TXN_SESSION_H
#define TROTH_TM_TXN_SESSION_H

#include "tm/base/completion.h"
#include "tm/manager/manager.h"
#include "tm/store/votes.h"

/* A transaction leaves TXN_ACTIVE once, either to expire or to finish; only an expired one is cut. */
enum txn_state {
    TXN_NONE,
    TXN_ACTIVE,
    TXN_EXPIRED,
    TXN_FINISHING,
    TXN_TRAILING, /* Decided and returned, with the second phase's replies still to be read. */

};

enum run_stage {
    RUN_NONE,
    RUN_IN_OWN,   /* The work function is running, and the last transaction begun is troth_run()'s. */
    RUN_PAST_OWN, /* The work function has ended that one, and begun another. */
};

struct run_progress {
    enum run_stage stage;
    troth_error outcome; /* In RUN_PAST_OWN: what came of troth_run()'s own transaction. */
};

struct branch {
    struct resource *resource;
    struct rm *rm;   /* NULL until first used. */
    bool introduced; /* The store and the application have been told of this connection. */

    bool always_enlists; /* The application may use it unasked: a vendor's, ODBC's, or an adopted one. */
    atomic_bool lent;    /* The application has had the handle, and may have kept it. */

    bool enlisted;
    struct rm_mode mode;
    bool waiting; /* A call was sent and not collected. */
    int code;     /* The answer to the last call. */
    enum completion completion;
    XID xid;
    struct rm_work work; /* Its statements of the batch that is running, until they have been checked. */

    /* Under the session's lock: the server may hold something for the branch, on this connection. */
    bool exposed;
    struct rm_fence fence;
};

/* The open transaction's ties to other processes. */
struct guests {
    bool in_store; /* The store may have an invitation or a vote of ours. */
    unsigned token_count;
    struct txid receipts[TROTH_MAX_GUESTS]; /* For each token, the guest that was accepted, or zero. */
    struct log_state decisions;             /* From their votes. */

    bool has_host; /* It is itself a guest. */
    struct txid host;
    unsigned host_token;
};

struct troth_session {
    struct rm_host host;
    troth_tm *tm;
    troth_session *next;

    struct os_lock lock; /* Guards these three against the watchdog and recovery. */
    enum txn_state state;
    int64_t deadline_ms;
    struct gtrid gtrid;

    /* The watchdog expires a transaction that has outlived the thread that began it and the last to use it.
     */
    atomic_int begun_by;
    atomic_int used_by;
    int64_t threadless_since_ms; /* Under the lock; NO_DEADLINE while either thread lives. */
    atomic_bool abandoned;

    /* The transaction failed inside a call that does not end it, and its caller has yet to do so. */
    bool failed;
    enum verdict verdict; /* Of the last transaction that ended. */
    struct run_progress run;

    bool open;     /* It has begun, and is neither committed nor rolled back. */
    bool trailing; /* Replies are still to be read, whatever the watchdog has made of `state`. */
    int64_t timeout_ms;
    uint64_t asked_to_prepare; /* A bit for each resource. */
    bool decided;              /* The store has its decision. */
    bool doomed;
    bool lacks_cause; /* The application doomed it, perhaps over a failure that Troth has yet to see. */
    int doom_code;    /* The XA code that doomed it, if one did. */
    troth_error doom; /* Why it must roll back; afterwards, why it did not plainly commit. */
    char id[TROTH_ID_SIZE];

    struct branch *site; /* The branch whose commit is to be the decision, or NULL. */
    troth_batch *draft;  /* Its statement. */

    struct guests guests;
    struct os_thread follower; /* Has the session to itself, from a guest's vote to its end. */
    struct txid awaited;       /* The host that it waits for. */
    enum verdict followed;     /* What came of that, */
    bool awaitable;            /* until the next transaction begins. */

    troth_batch *batch; /* These four are about the batch that is running. */
    enum work_role work_role;
    int64_t work_deadline_ms;
    bool work_was_stale;

    struct branch branches[];
};

/* NOLINTBEGIN(bugprone-macro-parentheses): the argument forms a declaration. */
#define BRANCH_EACH(item, session)                  \
    for (struct branch *item = (session)->branches; \
         item < (session)->branches + (session)->tm->config->resource_count; item++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* session.c */
troth_result session_check(const troth_session *session, troth_error *err);
struct branch *session_branch(troth_session *session, const char *name);
bool branch_connect(troth_session *session, struct branch *branch, uint64_t owner, struct fault *fault);

/* As branch_connect, between transactions. */
bool branch_connect_outside(troth_session *session, struct branch *branch, struct fault *fault);

/* txn.c: the open transaction. */
troth_result txn_begin(troth_session *session, const troth_options *options, troth_error *err);
/* The first cause is the one that is kept, after the application's reason if any. `branch` may be NULL. */
void txn_doom(troth_session *session, const struct branch *branch, int code, const struct fault *fault);
void txn_doom_with(troth_session *session, const troth_error *cause);
bool txn_has_expired(troth_session *session);
void txn_doom_as_expired(troth_session *session);
/* For the watchdog, which holds the session's lock: whether the active transaction's threads are gone. */
bool txn_check_abandoned(troth_session *session, int64_t now_ms);
/* Roll back a doomed transaction, and refuse all work until txn_end() or txn_begin(). */
void txn_fail(troth_session *session);
/* Only the second half of that, for a session with no transaction open. `doom` says why. */
void txn_refuse_work(troth_session *session);
enum txn_ending { END_ROLLBACK, END_COMMIT, END_COMMIT_WHEN_DECIDED };
/* End the open or failed transaction at its caller's request. */
enum verdict txn_end(troth_session *session, enum txn_ending ending);
/* Keep the application off the handle, or take it back and answer for any use of it meanwhile. */
void branch_withhold(struct branch *branch);
bool branch_restore(troth_session *session, struct branch *branch);
void txn_enlist(troth_session *session, struct branch *branch);
/* Have the branch started, or else ready for its work to start it. */
void txn_enlist_for_work(troth_session *session, struct branch *branch);
void txn_await_start(troth_session *session, struct branch *branch);
void branch_send(struct branch *branch, enum rm_verb verb, long flags, int64_t deadline_ms);
void txn_collect(troth_session *session);

/* commit.c. Unless the verdict is the one that was asked for, `doom` explains it. */
size_t txn_writer_count(troth_session *session);
enum verdict txn_commit(troth_session *session, bool wait_for_second_phase);
enum verdict txn_rollback(troth_session *session);
/* Wait for whatever the last transaction left running. */
void txn_catch_up(troth_session *session);
/* Its steps, for a site and for a guest. Any of them may doom the transaction. */
void txn_prepare(troth_session *session);
void branch_end(troth_session *session, struct branch *branch);
void branch_commit_one_phase(troth_session *session, struct branch *writer);
enum verdict txn_leave_in_doubt(troth_session *session, const struct fault *fault);
void txn_take_back_handles(troth_session *session);

/* site.c. The first sets `site` if the store's resource can take the decision, and the others need that. */
void site_take_decision(troth_session *session);
void site_send_work(troth_session *session, int64_t deadline_ms);
void site_check_work(troth_session *session);
enum store_write site_decide(troth_session *session, struct fault *fault);

/* host.c */
troth_result guests_check_store(const troth_session *session, troth_error *err);
void guests_check_receipts(troth_session *session);
enum store_write guests_decide(troth_session *session, const struct decision *own, struct fault *fault);
void guests_leave(troth_session *session);

/* work.c */
void work_send(troth_session *session, struct branch *branch, enum rm_verb verb);
void work_check(troth_session *session, struct branch *branch);

/* native.c */
/* The first wants a transaction that can take more work. The second accepts one that has failed, too. */
troth_result native_check_open(const troth_session *session, troth_error *err);
troth_result native_check_begun(const troth_session *session, troth_error *err);
troth_result native_report(troth_session *session, enum verdict verdict, troth_error *err);
/* Call before a transaction begins, so that troth_run() cannot take its outcome for that of its own. */
void native_keep_run_outcome(troth_session *session);
/* Whether a transaction that ended so should be run again; if it should, after a pause. */
bool native_wait_to_retry(const troth_error *last, unsigned attempt);

/* finish.c */
enum verdict txn_abort(troth_session *session);
void txn_send_commits(troth_session *session);
enum verdict txn_collect_commits(troth_session *session);
enum verdict txn_conclude(troth_session *session, enum completion intended);
struct decision txn_decision(troth_session *session, struct participant participants[TROTH_MAX_RESOURCES]);
void txn_leave(troth_session *session);

#endif
