/* connection.h - a connection through libmariadb or libmysqlclient. */
#ifndef TROTH_DRIVERS_MYSQL_CONNECTION_H
#define TROTH_DRIVERS_MYSQL_CONNECTION_H

#include "drivers/mysql/client.h"
#include "drivers/sql.h"

struct my_conn {
    struct sql_conn sql;
    MYSQL handle; /* Held by value, so that its address outlives reconnects. */
    struct address address;
    unsigned long session_id;
    char database[260];
    bool initialised;
    bool can_raise_sigpipe;
    bool in_branch;
    bool withheld;
    enum mysql_status true_status; /* While withheld. */
};

struct rm_conn *my_create(const struct rm_target *target, struct fault *fault);

#endif
