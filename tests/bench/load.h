/* load.h - the benchmark's load generator: what a cell is, and the contenders that can run it. */
#ifndef TROTH_TESTS_BENCH_LOAD_H
#define TROTH_TESTS_BENCH_LOAD_H

#include <stdbool.h>
#include <stdint.h>
#include <troth/mysql.h>
#include <troth/odbc.h>
#include <troth/pq.h>
#include <troth/troth.h>

enum {
    MOST_DATABASES = 4,
    ACCOUNTS = 10000,
    TROTH_CONTENDERS = 5,
    BATCH_CONTENDERS = 3,
    HAND_WRITTEN_CONTENDERS = 3,
    SAGA_CONTENDERS = 5,
    SWITCH_CONTENDERS = 5
};

/* Not every contender runs the workloads after the first two. */

enum workload {
    WORKLOAD_SPREAD,   /* Each client has rows of its own. */
    WORKLOAD_HOT,      /* Every client updates the same rows. */
    WORKLOAD_FEW,      /* Each statement updates a random account. */
    WORKLOAD_REFUSALS, /* One transaction in 20 has a statement that matches no row. */
    WORKLOAD_KEYS,     /* Each inserts an idempotency key, and one in 100 repeats the last. */
    WORKLOAD_MIXED,    /* One client in eight has 100 statements. */

    WORKLOAD_ORDERED, /* A random account in each of two databases, the first database first. */
    WORKLOAD_CROSSED, /* A random account in each of two random databases, which can deadlock. */

};

/* Even databases are PostgreSQL's, and odd ones MySQL's. */
struct cell {
    int clients;
    int processes;
    int databases;
    int statements; /* For each database. */
    enum workload workload;
    int accounts; /* How many the random workloads draw from. */
    int ports[2];
    const char *password;
    const char *directory; /* For logs. */
    const char *decisions; /* As in a configuration. */
};

extern struct cell cell;
extern const char *const database_names[MOST_DATABASES];

struct client {
    int number;
    uint64_t done;
    int64_t began_ns;
    PGconn *pq[MOST_DATABASES];
    MYSQL *my[MOST_DATABASES];
    SQLHSTMT odbc[MOST_DATABASES];
    troth_session *session;
    troth_batch *batch;
};

struct contender {
    const char *name;
    void (*open_process)(void);
    void (*open_client)(struct client *client);
    void (*transact)(struct client *client);
    void (*close_client)(struct client *client);
    void (*close_process)(void);
    /* If set, one thread drives all clients: `transact` only starts, and this waits for any one to finish. */
    struct client *(*await_any)(void);
};

extern const struct contender troth_contenders[TROTH_CONTENDERS];
extern const struct contender batch_contenders[BATCH_CONTENDERS];
extern const struct contender hand_written_contenders[HAND_WRITTEN_CONTENDERS];
extern const struct contender saga_contenders[SAGA_CONTENDERS];
extern const struct contender switch_contenders[SWITCH_CONTENDERS];

__attribute__((noreturn)) void die(const char *why);
int64_t now_ns(void);
/* A number below `limit`, the same for each call with the same `salt` in one transaction. */
int draw(const struct client *client, uint64_t salt, int limit);
bool is_transfer(void);
int first_database(const struct client *client);
int account_of(const struct client *client, int statement);
enum { STATEMENT_SIZE = 96 };
void write_statement(const struct client *client, int statement, char sql[STATEMENT_SIZE]);
void run_sql(struct client *client, int database, const char *sql); /* It must return no rows. */
/* Run one database's share of the transaction on the client's handle for it. */
void run_statements(struct client *client, int database);
troth_config *bench_config(void);
void fetch_handle(struct client *client, int database); /* From its session. */

/* by_hand.c */
void start_library(void);
void connect_all(struct client *client);
void disconnect_all(struct client *client);
void close_nothing(void);

/* recovery.c: returns the milliseconds that troth_recover() takes over this many branches in doubt. */
double time_recovery(int branches);
/* sagas.c: returns the mean milliseconds to claim and finish a run that the cell's last database keeps. */
double time_claim(void);

#endif
