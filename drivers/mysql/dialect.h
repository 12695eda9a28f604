/* dialect.h - the XA statements of MySQL and MariaDB, and what their errors mean. */
#ifndef TROTH_DRIVERS_MYSQL_DIALECT_H
#define TROTH_DRIVERS_MYSQL_DIALECT_H

#include "drivers/mysql/errors.h"
#include "xa/base/words.h"

/* The logged-in account, as GRANT writes it. */
#define ACCOUNT_HOST "SUBSTRING_INDEX(CURRENT_USER(), '@', -1)"
#define ACCOUNT                                                                                 \
    "CONCAT(QUOTE(LEFT(CURRENT_USER(), CHAR_LENGTH(CURRENT_USER()) - CHAR_LENGTH(" ACCOUNT_HOST \
    ") - 1)), '@',"                                                                             \
    " QUOTE(" ACCOUNT_HOST "))"

/* Of a row in information_schema. */
#define QUOTED_TABLE_NAME \
    "CONCAT('`', REPLACE(table_schema, '`', '``'), '`.`', REPLACE(table_name, '`', '``'), '`')"

/* An assignment that runs an expression and changes nothing. MySQL's DO would change FOUND_ROWS(). */
#define EVALUATE(expression) "sql_notes = @@sql_notes + 0 * IFNULL(" expression ", 0)"

#define BRANCH_LOCK "troth:%016" PRIx64 /* Takes sql_branch_key(). */

struct my_session {
    bool is_mariadb;
    size_t longest_packet;
    bool limits_rows; /* Its sql_select_limit could cut a SHOW short. */
    bool autocommit_off;
    bool is_confirmed; /* The branch that it has just committed for another has let go of its marker. */
    char marker_table[300];
    int64_t began_ms; /* When the branch began. */

    int verdict;             /* Why the branch is being rolled back, or XA_OK. */
    bool cleaning_up;        /* The pipeline under way is the XA ROLLBACK that clears the XID. */
    bool end_failed;         /* Before that, XA END was refused. */
    bool may_have_committed; /* Before that, a one-phase commit failed in an unknown way. */

    bool hides_waits;             /* It has refused to show them. */
    unsigned stale_count;         /* How many readings of them in a row were out of date. */
    int64_t reading_due_until_ms; /* It has waited for the next reading, which may start until then. */
    unsigned awaited_count;       /* How many it has waited for since it last made one. */

    bool has_binlog;
    bool semi_sync;                /* Commits are meant to wait for a replica. */
    int64_t semi_sync_read_ms;     /* When that was last read. */
    bool has_replica;              /* One was acknowledging, when last asked. */
    uint64_t unacknowledged_count; /* Of the server's writes, when last asked. */

    unsigned checks_off;      /* A bit each for unique_checks and foreign_key_checks. See bulk.c. */
    unsigned checks_were_off; /* The same, at any time in the branch. */
    bool checks_unknown;      /* They may have changed without a report. */
    bool may_have_erred;      /* The branch may have met an error, even a hidden one. */
};

static inline struct my_session *my_session(const struct sql_conn *conn)
{
    return conn->session;
}

static inline bool is_mariadb(const struct sql_conn *conn)
{
    return my_session(conn)->is_mariadb;
}

extern const struct dialect mysql_dialect;
extern const struct question mysql_questions[];
extern const struct rm_catalog mysql_catalog;

void mysql_add_xid(struct buffer *sql, const XID *xid);

/* foreign.c */
bool mysql_uses_markers(const struct sql_conn *conn);
bool mysql_set_up_markers(struct sql_conn *conn);
void mysql_add_foreign_start(struct sql_conn *conn); /* XA START, and what follows it in the branch. */
int mysql_verify_quickly(struct sql_conn *conn);
int mysql_find_marker(struct sql_conn *conn, uint64_t key); /* XA_RETRY while its branch lasts. */
int mysql_release_branch(struct sql_conn *conn, int code);  /* Returns `code`, and keeps its explanation. */
void mysql_add_confirmation(struct sql_conn *conn);
int mysql_confirm(struct sql_conn *conn, uint64_t key);

/* visits.c */
bool mysql_checks_visits(const struct sql_conn *conn);
int mysql_admit_visit(struct sql_conn *conn);
int mysql_judge_visit(struct sql_conn *conn, int refusal); /* By the rows that XA RECOVER has just given. */

/* bulk.c */
bool mysql_may_hide_errors(struct words sql);
void mysql_bulk_note_statement(struct sql_conn *conn, struct words sql);
void mysql_bulk_note_variable(struct sql_conn *conn, struct words name, struct words value);
int mysql_bulk_start(struct sql_conn *conn);
int mysql_bulk_check(struct sql_conn *conn); /* XA_OK if the branch is surely whole. */

/* semisync.c: each gives XA_RETRY for want of a replica, and XA_OK where none is waited for. */
bool mysql_set_up_semi_sync(struct sql_conn *conn, const struct rows *settings);
int mysql_note_replication(struct sql_conn *conn); /* As a branch begins. */
int mysql_require_replica(struct sql_conn *conn);  /* Before a write. */
int mysql_check_replicated(struct sql_conn *conn); /* After one. This alone fails with XAER_RMFAIL instead. */
/* After a prepare, when the session cannot write again because it holds the branch. */
int mysql_check_prepare_replicated(struct sql_conn *conn);
int mysql_await_replica(struct sql_conn *conn); /* For all that any session wrote. */

/* durable.c */
int mysql_flush(struct sql_conn *conn, enum rm_flush scope);
int mysql_confirm_run(struct sql_conn *conn);

/* nontransactional.c: after a rollback that succeeded, gives `code`, or XA_HEURMIX if it kept a write. */
int mysql_judge_rollback(struct sql_conn *conn, int code);

/* binding.c */
void mysql_add_statement(struct sql_conn *conn, struct rm_statement *statement);
bool mysql_is_stale(struct sql_conn *conn, const struct item *failed);

/* server.c */
enum { FENCE_SQL_SIZE = 192 };
void mysql_fence_expression(const struct sql_conn *conn, char sql[FENCE_SQL_SIZE]); /* Takes it, if lost. */
int mysql_show(struct sql_conn *conn, const char *purpose, const char *sql);        /* Gives every row. */
bool mysql_server_set_up(struct sql_conn *conn);
bool mysql_xid_of_row(XID *xid, const struct rows *rows, size_t row); /* Of XA RECOVER. */
int mysql_server_scan(struct sql_conn *conn, struct rm_scan *found);
int mysql_find_holder(struct sql_conn *conn, uint64_t key, bool end_it);
int mysql_server_fence(struct sql_conn *conn, struct rm_fence wanted, bool end_them);

/* waits.c */
#define CONNECTION_LOCK "troth:%016" PRIx64 ".%" PRIx32 /* Its fence's owner and connection. */
int mysql_read_waits(struct sql_conn *conn, const struct array *posts, int64_t pause_ms,
                     struct rm_waits *waits);
int mysql_interrupt(struct sql_conn *conn, struct rm_fence fence);
bool mysql_diagnose_waits(struct sql_conn *conn); /* False if the connection was lost. */

/* diagnostics.c. If it `may_replicate`, hidden filters get a note. False if the connection was lost. */
bool mysql_diagnose_filters(struct sql_conn *conn, bool may_replicate);

#endif
