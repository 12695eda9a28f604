/* dialect.h - PostgreSQL's two-phase commit statements, and what its errors mean. */
#ifndef TROTH_DRIVERS_POSTGRESQL_DIALECT_H
#define TROTH_DRIVERS_POSTGRESQL_DIALECT_H

#include "drivers/dialect.h"

struct pg_session {
    char fenced_name[64];    /* The application_name that is the fence. */
    bool read_only_default;  /* default_transaction_read_only outside the branch. */
    char commit_level[16];   /* The synchronous_commit that the session began with. */
    bool settings_touched;   /* The application has run SET, RESET or DISCARD. */
    long greeted_pid;        /* The process id given at login, or 0 if the link cannot tell. */
    bool checks_client;      /* The server has client_connection_check_interval. */
    char server_mark[40];    /* SERVER_MARK, as it was at login. */
    bool is_standby;         /* The server was one at login. */
    bool assumes_owner;      /* A branch has belonged to another role than the session's. */
    char other_encoding[24]; /* The client_encoding, or empty if it passes UTF-8 as it is. */
};

static inline struct pg_session *pg_session(const struct sql_conn *conn)
{
    return conn->session;
}

/* Of the last row read. An ODBC driver may spell a boolean as a digit. */
static inline bool postgresql_is_false(const struct sql_conn *conn, size_t column)
{
    char first = rows_text(&conn->pipeline.rows, 0, column)[0];
    return first == 'f' || first == '0';
}

extern const struct dialect postgresql_dialect;
extern const struct question postgresql_questions[];
extern const struct rm_catalog postgresql_catalog;

/* finish.c */
#define HAS_STANDBY "(current_setting('synchronous_standby_names') <> '' AND NOT pg_is_in_recovery())::int"
int postgresql_verify_quickly(struct sql_conn *conn);
int postgresql_send_finish(struct sql_conn *conn);
int postgresql_judge_finish(struct sql_conn *conn);
int postgresql_flush(struct sql_conn *conn, enum rm_flush scope);
/* Add select items that make a commit wait for the standby, and warn if that is cut short. */
void postgresql_add_safe_levels(const struct sql_conn *conn, struct buffer *sql, bool local);
/*
 * After a step that succeeded: XA_OK if the standby has it, or XAER_RMFAIL. `unobserved` means that it ran
 * without those levels.
 */
int postgresql_confirm_wait(struct sql_conn *conn, bool unobserved);

/* pooler.c */
#define SERVER_MARK "concat(system_identifier, '.', hashtext(current_database()::text), pg_is_in_recovery())"
/* As pipeline_query(), but XAER_RMFAIL if a pooler now leads to another server than at login. */
int postgresql_ask_same_server(struct sql_conn *conn, const char *purpose, const char *query);
void pooler_add_server_check(const struct sql_conn *conn, struct buffer *sql); /* A statement. */
bool pooler_has_moved(const struct sql_conn *conn);                            /* That statement failed. */
int pooler_leave(struct sql_conn *conn, int code);    /* Disconnect because of that, and return `code`. */
void pooler_add_hold(struct sql_conn *conn);          /* To the text that ends in PREPARE TRANSACTION. */
bool pooler_hold_failed(const struct sql_conn *conn); /* Then the branch is prepared despite the error. */
int pooler_send_finish(struct sql_conn *conn, const char *statement);
void pooler_add_flush(struct sql_conn *conn,
                      int64_t patience_ms); /* Start a pipeline that awaits the standby. */

/* binding.c */
void postgresql_add_statement(struct sql_conn *conn, struct rm_statement *statement);
bool postgresql_is_stale(struct sql_conn *conn, const struct item *failed);

/* server.c */
/* Select items, as a format, that make a session notice that its client is gone. */
/* clang-format off */
#define WATCH_CLIENT WATCH_CLIENT_LOCAL_IF("false")
#define WATCH_CLIENT_LOCAL_IF(is_local) \
    " set_config('tcp_keepalives_idle', '" NUMBER_TEXT(KEEPALIVE_IDLE_S) "', " is_local ")," \
    " set_config('tcp_keepalives_interval', '" NUMBER_TEXT(KEEPALIVE_INTERVAL_S) "', " is_local ")," \
    " set_config('tcp_keepalives_count', '" NUMBER_TEXT(KEEPALIVE_COUNT) "', " is_local ")," \
    " CASE WHEN current_setting('server_version_num')::int >= 140000 AND version() LIKE '%%linux%%'" \
    " THEN set_config('client_connection_check_interval', '500', " is_local ") END"
/* clang-format on */
bool postgresql_set_up(struct sql_conn *conn);
int postgresql_scan(struct sql_conn *conn, struct rm_scan *found);
int postgresql_fence(struct sql_conn *conn, struct rm_fence wanted, bool end_them);
int postgresql_find_holder(struct sql_conn *conn, uint64_t key, bool end_it);
extern const char postgresql_list_sql[]; /* The names of all that is prepared, XIDs or not. */
/* For a connection that outlives its session, which recovery would otherwise end with its owner. */
extern const char postgresql_unfence_sql[];

/* The longest is 32 bytes, which leaves 28 of application_name's 63 for the application's own. */
enum { FENCE_NAME_SIZE = 40 };
void postgresql_name_fence(char name[FENCE_NAME_SIZE], struct rm_fence fence); /* In server.c. */

/* waits.c */
int postgresql_read_waits(struct sql_conn *conn, const struct array *posts, int64_t pause_ms,
                          struct rm_waits *waits);
int postgresql_interrupt(struct sql_conn *conn, struct rm_fence fence);

#endif
