/* connection.h - a connection through libpq. */
#ifndef TROTH_DRIVERS_POSTGRESQL_CONNECTION_H
#define TROTH_DRIVERS_POSTGRESQL_CONNECTION_H

#include "drivers/postgresql/watch.h"
#include "drivers/sql.h"

#include <stdio.h>

struct pq_conn {
    struct sql_conn sql;
    PGconn *handle; /* NULL until the first attempt to connect. */
    bool receiving; /* The results are those of our own pipeline. */
    bool adopted;   /* The handle is the application's. */
    bool is_fresh;  /* Just adopted, so there is no need to connect. */
    struct buffer url;
    struct pq_watch watch;
    struct buffer parameters; /* Room for the arrays that libpq takes them in. */
    char notice[256];         /* The last warning since the last send. */
    FILE *trace;              /* See notices.c. */
};

/* link.c */
struct rm_conn *pq_create(const struct rm_target *target, struct fault *fault);
bool pq_adopt(struct rm_conn *base, void *handle);

/* login.c */
bool pq_check_url(const char *url, struct fault *fault);
bool pq_connect(struct sql_conn *sql, int64_t timeout_ms);

/* notices.c */
void pq_receive_notice(void *argument, const PGresult *notice);
/* Call these around the reading of our own replies. The first is false when memory ran out. */
bool pq_start_listening(struct pq_conn *conn);
void pq_stop_listening(struct pq_conn *conn);

/* exchange.c */
bool pq_send(struct sql_conn *sql, const struct parcel *parcel);
void pq_receive(struct sql_conn *sql, struct reply *reply, struct rows *rows, bool closes_window);

#endif
