/* parties.h - transactions, in threads or processes, that meet and then walk into a deadlock. */
#ifndef TROTH_TESTS_DEADLOCKS_PARTIES_H
#define TROTH_TESTS_DEADLOCKS_PARTIES_H

#include "tests/support/bank.h"

#include <pthread.h>
#include <stdatomic.h>

/* A starved process misses readings, so each cycle gets far longer than the promise, though less than any
 * timeout. */
enum { PROMISED_MS = 500, BREAK_MS = 5000, MOST_STEPS = 2 };

enum style { NATIVE, TX, BATCH_TAIL };

struct step {
    const char *resource;
    enum server server;
    int account;
    const char *sql; /* NULL: update the account. */
};

/* A transaction that takes its first row, meets the others, and then takes its second. */
struct party {
    struct step steps[MOST_STEPS];
    enum style style;
    const char *const *start; /* The resources that it connects to as it begins. */
    troth_tm *tm;             /* NULL: it runs in a process of its own. */

    pthread_t thread;
    pid_t pid;
    troth_result result;
    troth_error err;
    char id[TROTH_ID_SIZE];
    int64_t ended_ms;
};

/* Threads and processes share it. */
extern struct meeting {
    struct party parties[3];
    atomic_int ready_count;
    atomic_bool go;
} * meeting;

static const struct step orders_1 = {"orders", ORDERS, .account = 1};
static const struct step billing_1 = {"billing", BILLING, .account = 1};

const char *update_of(struct step step);
/* Returns when each has taken its first row. They go on once `go` is set. */
void start(int count);
/* Returns how many committed. */
int await_all(int count);
const struct party *assert_one_gives_way(int count, int64_t since_ms);
const struct party *assert_cycle_is_broken(int count);
/* Two parties that take the same rows in opposite orders. */
void cross(struct step first, struct step second, enum style style, troth_tm *tm);

#endif
