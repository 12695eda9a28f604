/*
 * session.h - one thread's connections, and the transaction that it has open or ended last.
 *
 * A transaction that fails inside a call is rolled back at once, but the session stays failed, and refuses
 * all work, until its caller ends the transaction too. Otherwise what the caller did next would commit alone.
 */
#ifndef TROTH_TM_TXN_SESSION_H
#define TROTH_TM_TXN_SESSION_H

#include "tm/txn/commit.h"
#include "tm/txn/retries.h"

/* A work function that troth_run() is calling. It may end that call's transaction, and begin another. */
struct work_call {
    bool is_running;
    bool began_another;
    troth_error outcome; /* If it did: what came of troth_run()'s own. */
};

enum pooling_state { POOLING_NONE, POOLING_BORROWED, POOLING_RETURNED };

/* A session's place in the manager's pool. */
struct pooling {
    enum pooling_state state;
    TAILQ_ENTRY(troth_session) link;
    int64_t expires_ms; /* When its connections are closed, if it stays idle. */
};

struct troth_session {
    struct rm_lender lender; /* First, since the drivers' accessors look for it there. */
    troth_tm *tm;
    LIST_ENTRY(troth_session) link;
    struct txn txn;
    char id[TROTH_ID_SIZE]; /* What troth_id() returned. */
    bool failed;
    atomic_bool is_cancelled; /* Since session_start_tries(). */
    struct pooling pooling;
    struct retry_limits retry_limits;
    struct label next_label;
    bool is_chained;            /* TX begins each transaction as the last one ends. */
    struct work_call work_call; /* Held by value, since a longjmp() may skip troth_run()'s frame. */
    struct os_thread follower;  /* Has the transaction to itself, from a subordinate's vote to its end. */
    struct connection connections[];
};

troth_session *session_create(troth_tm *tm); /* NULL when memory ran out. */
void session_destroy(troth_session *session);

/* Each is stricter than the last: the session is usable; it is in a transaction; that has not failed. */
troth_result session_check(const troth_session *session, troth_error *err);
troth_result session_check_begun(const troth_session *session, troth_error *err);
troth_result session_check_open(const troth_session *session, troth_error *err);

enum connect_scope { CONNECT_VENDORS, CONNECT_ALL };
troth_result session_connect(troth_session *session, enum connect_scope scope, troth_error *err);

/* Use up the label of the next transaction. Do that before anything can fail, so that no later one gets it.
 */
struct label session_take_label(troth_session *session);
/* As options_read(), with that label. */
troth_result session_read_options(troth_session *session, const troth_options *given,
                                  struct txn_options *options, troth_error *err);
/* Put a call that may try several times under the session's retry limits, and under troth_cancel(). */
void session_start_tries(troth_session *session, struct txn_options *options);

/* Wait for whatever the last transaction left running. */
void session_catch_up(troth_session *session);
troth_result session_begin(troth_session *session, const struct txn_options *options, troth_error *err);
/* The same for one whose statements the application runs itself. */
troth_result session_begin_for_handles(troth_session *session, const struct txn_options *options,
                                       troth_error *err);
/* These end the open or failed transaction, at its caller's request. */
void session_commit(troth_session *session, enum commit_return when);
void session_rollback(troth_session *session);

/* Roll back a transaction that is rollback-only, if one is open, and refuse work from now on. */
void session_fail(troth_session *session);

/* As txn_report(), but a rollback with no cause is put down to the work function's `deed`. */
troth_result session_report_work(troth_session *session, const char *deed, troth_error *err);
#endif
