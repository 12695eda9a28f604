/* connection.h - a connection through libpq. */
#ifndef TROTH_DRIVERS_POSTGRESQL_CONNECTION_H
#define TROTH_DRIVERS_POSTGRESQL_CONNECTION_H

#include "drivers/postgresql/dialect.h"
#include "drivers/postgresql/parameters.h"

#include <libpq-fe.h>
#include <stdio.h>

/* What the application has done with the handle. */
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

struct pq_conn {
    struct sql_conn sql;
    struct pg_session session;
    PGconn *handle; /* NULL until the first attempt to connect. */
    bool receiving; /* The results are those of our own pipeline. */
    bool adopted;   /* The handle is the application's. */
    bool is_fresh;  /* Just adopted, so there is no need to connect. */
    struct buffer url;
    char *password_room; /* Where the handle keeps its password, if that can be changed. */
    struct pq_watch watch;
    struct pg_binding binding;
    struct buffer parameters; /* Room for the arrays that libpq takes them in. */
    char notice[256];         /* The last warning since the last send. */
    FILE *trace;              /* See notices.c. */
};

/* link.c */
__attribute__((visibility("default"))) extern const struct rm_driver troth_pq_driver;

/* embedded.c */
extern const struct rm_embedding pq_embedding;

/* login.c */
bool pq_check_url(const char *url, struct fault *fault);
bool pq_connect(struct sql_conn *sql, int64_t timeout_ms);

/* password.c */
/* The caller frees `*chosen`, which is NULL if libpq must choose for each host. False when memory ran out. */
bool pq_choose_password(struct pq_conn *conn, char **chosen);
/* Make the handle with the filler for its password, free the filler, and then find the room. */
char *pq_make_password_filler(void);
void pq_find_password_room(struct pq_conn *conn);
void pq_set_password(struct pq_conn *conn, const char *password);

/* watch.c */
bool pq_watch_install(struct pq_conn *conn);
void pq_watch_remove(struct pq_conn *conn);
bool pq_defaults_to_read_only(const struct pq_conn *conn); /* As the server last told this handle. */
void pq_watch(struct sql_conn *sql, bool in_branch);
enum link_state pq_inspect(struct sql_conn *sql, struct reply *last_error);
void pq_withhold(struct rm_conn *base);
int pq_restore(struct rm_conn *base);
void pq_describe_error(struct reply *reply, const PGresult *result);

/* notices.c */
void pq_receive_notice(void *argument, const PGresult *notice);
/* Call these around the reading of our own replies. The first is false when memory ran out. */
bool pq_start_listening(struct pq_conn *conn);
void pq_stop_listening(struct pq_conn *conn);

/* exchange.c */
bool pq_send(struct sql_conn *sql, const struct item *item, const char *text, size_t size);
void pq_receive(struct sql_conn *sql, const struct item *item, struct reply *reply, struct rows *rows);

#endif
