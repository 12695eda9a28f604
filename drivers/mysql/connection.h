/* connection.h - a connection through libmariadb or libmysqlclient. */
#ifndef TROTH_DRIVERS_MYSQL_CONNECTION_H
#define TROTH_DRIVERS_MYSQL_CONNECTION_H

#include "drivers/mysql/client.h"
#include "drivers/mysql/watch.h"
#include "drivers/sql.h"

/* Left as the count of affected rows, which any statement or reset by the application replaces. */
#define UNTOUCHED (UINT64_MAX - 1)

struct my_conn {
    struct sql_conn sql;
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
    bool withheld;
    enum mysql_status true_status; /* While withheld. */
};

/* link.c */
struct rm_conn *my_create(const struct rm_target *target, struct fault *fault);

/* login.c */
bool my_connect(struct sql_conn *sql, int64_t timeout_ms);
bool my_renew_handle(struct my_conn *conn); /* Leaves it valid but unconnected. False when memory ran out. */
void my_close_handle(struct my_conn *conn);

/* exchange.c */
bool my_send(struct sql_conn *sql, const struct parcel *parcel);
void my_receive(struct sql_conn *sql, struct reply *reply, struct rows *rows, bool closes_window);
void my_describe_error(MYSQL *handle, struct reply *reply);

#endif
