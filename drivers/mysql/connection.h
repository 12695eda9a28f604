/* connection.h - a connection through libmariadb or libmysqlclient. */
#ifndef TROTH_DRIVERS_MYSQL_CONNECTION_H
#define TROTH_DRIVERS_MYSQL_CONNECTION_H

#include "drivers/mysql/client.h"
#include "drivers/mysql/dialect.h"

/* Left as the count of affected rows, which any statement or reset by the application replaces. */
#define UNTOUCHED (UINT64_MAX - 1)

/* What the last command does if it succeeds. */
enum effect { EFFECT_NONE, EFFECT_SAVEPOINT, EFFECT_ROLLBACK_TO };

/* A prepared statement that has an effect. It may have been freed, so its address is only compared. */
struct prepared_effect {
    const MYSQL_STMT *statement;
    enum effect effect;
    uint64_t name;
};

/* What the application's statements have done to its branch. */
struct watch {
    bool is_troth;           /* The command or reply under way is Troth's own. */
    bool saw_reply;          /* Since the login. */
    struct reply failure;    /* REPLY_OK while there is none. */
    struct array savepoints; /* Of uint64_t: the names of those set while nothing had failed. */
    bool ran_after_failure;  /* A statement was sent that could have set a savepoint. */
    bool failure_is_past;    /* Another command has begun, so any error from now on is a new one. */
    bool failed_again;
    const MYSQL_STMT *unsent; /* The statement that failed for lack of parameters. It is only compared. */
    enum effect effect;
    uint64_t effect_name;
    struct array prepared_effects; /* Of struct prepared_effect. */
    bool prepared_a_hider; /* Some prepared statement could hide an error, as mysql_may_hide_errors says. */
};

enum awaited { AWAITS_NOTHING, AWAITS_REPLY, AWAITS_ROWS };

struct my_conn {
    struct sql_conn sql;
    struct my_session session;
    MYSQL handle; /* Held by value, so that its address outlives reconnects. */
    MYSQL stale;  /* Never connects. It holds the application's statements from earlier connections. */
    struct address address;
    struct watch watch;
    unsigned long session_id;
    char database[260];
    bool initialised;
    bool has_stale;
    bool can_raise_sigpipe;
    bool in_branch;
    bool is_proxy; /* Then it is the start of a struct my_proxy. */
    bool withheld;
    enum mysql_status true_status; /* While withheld. */
    _Atomic enum awaited awaited;  /* By the application. Any thread may read it. */
};

/* link.c */
__attribute__((visibility("default"))) extern const struct rm_driver troth_mysql_driver;

/* login.c */
bool my_connect(struct sql_conn *sql, int64_t timeout_ms);
bool my_renew_handle(struct my_conn *conn); /* Leaves it valid but unconnected. False when memory ran out. */
void my_close_handle(struct my_conn *conn);
void my_move_statements(MYSQL *from, MYSQL *to);

/* hooks.c */
bool hooks_install(struct my_conn *conn); /* Once connected. False if this library's table is not known. */
void hooks_install_for_stale(struct my_conn *conn); /* After hooks_install() has succeeded. */
struct my_conn *hooked_conn(MYSQL *handle);         /* NULL for a handle that has no hooks. */

/* watch.c */
void watch_start_branch(struct watch *watch);
const struct reply *watch_failure(struct my_conn *conn); /* Why the branch must not commit, or NULL. */
bool watch_clear_failure(struct my_conn *conn);          /* See troth_mysql_error_handled(). */
void watch_release(struct watch *watch);
/* For the hooks. `conn` and `statement` may be NULL. */
void watch_command(struct my_conn *conn, enum enum_server_command kind, const char *text, size_t size,
                   MYSQL_STMT *statement);
void watch_reply(struct my_conn *conn); /* A statement's reply was read, or failed to be. */
void watch_error(struct my_conn *conn); /* The library may have met an error. */
void watch_unsent(struct my_conn *conn, MYSQL_STMT *statement); /* It may have refused to send this. */
/* For the hooks of a connection's `stale` handle. False if the command counts as done. */
bool watch_refuse_stale(MYSQL *holder, enum enum_server_command kind);

/* exchange.c */
bool my_send(struct sql_conn *sql, const struct item *item, const char *text, size_t size);
void my_receive(struct sql_conn *sql, const struct item *item, struct reply *reply, struct rows *rows);
void my_describe_error(MYSQL *handle, struct reply *reply);

#endif
