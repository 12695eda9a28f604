/*
 * watch.h - follows the application's results through libpq's event hook.
 *
 * PostgreSQL lets the application end a branch with a plain COMMIT or ROLLBACK, and forgets the error that
 * aborted one. Seeing each result costs no round trip, and lets the link stop the statements that would
 * autocommit after such an end.
 */
#ifndef TROTH_DRIVERS_POSTGRESQL_WATCH_H
#define TROTH_DRIVERS_POSTGRESQL_WATCH_H

#include "drivers/sql.h"

#include <libpq-fe.h>

struct pq_watch {
    bool in_branch;
    bool withheld;
    bool in_pipeline;      /* Because it is withheld. */
    size_t message_length; /* Of the handle's error, when it was withheld. */
    enum misuse misuse;
    bool was_reset;
    bool left_unread;
    bool saw_savepoint;
    bool saw_rollback; /* ROLLBACK TO SAVEPOINT has the same tag as ROLLBACK; the guard tells them apart. */
    bool ran_after_rollback;
    enum link_state ended; /* LINK_IN_TRANSACTION, LINK_ROLLED_BACK or LINK_ESCAPED. */
    struct reply error;    /* The one that aborted the transaction, or else the last. */
    struct reply refusal;  /* The first call that libpq failed by itself. REPLY_OK while there is none. */
    bool saved_after_refusal;
    uint64_t known_message; /* The hash of the handle's error message, if that is accounted for. */
};

struct pq_conn;

bool pq_watch_install(struct pq_conn *conn);
void pq_watch_remove(struct pq_conn *conn);
void pq_watch(struct sql_conn *sql, bool in_branch);
enum link_state pq_inspect(struct sql_conn *sql, struct reply *last_error);
void pq_withhold(struct sql_conn *sql);
enum misuse pq_restore(struct sql_conn *sql);
void pq_describe_error(struct reply *reply, const PGresult *result);

#endif
