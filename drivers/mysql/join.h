/* join.h - joinable branches through a MySQL client. */
#ifndef TROTH_DRIVERS_MYSQL_JOIN_H
#define TROTH_DRIVERS_MYSQL_JOIN_H

#include "drivers/join.h"
#include "drivers/mysql/connection.h"

struct my_proxy {
    struct my_conn conn;
    uint64_t stay; /* Names the branch, or the local session, that it is in. */
    uint64_t local_stay;
    struct array statements; /* What join_statements.c knows of each. */
    struct array unwanted;   /* Of unsigned long: the ids of statements to close in the local session. */
    bool has_worked;         /* These three are about the present visit. */
    bool has_called;
    bool has_changed_session;
};

/* join.c */
extern const struct join_driver my_join_driver;

/* join_statements.c */
/* For the hooks, before a command is sent. `id` is where the command holds its statement's id, or NULL. */
void my_proxy_command(struct my_conn *conn, enum enum_server_command kind, const char *text, size_t size,
                      MYSQL_STMT *statement, const void *id);
void my_statements_leave(struct my_proxy *proxy);
void my_statements_take_back(struct my_proxy *proxy); /* After a login, those of earlier ones. */
void my_statements_forget(struct my_proxy *proxy);

#endif
