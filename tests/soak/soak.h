/* soak.h - workers move money, a nemesis breaks things, and an audit compares the journal with the servers.
 */
#ifndef TROTH_TESTS_SOAK_H
#define TROTH_TESTS_SOAK_H

#include "tests/stores/stores.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <sys/types.h>

enum {
    SOAK_ACCOUNTS = 1000, /* Enough that the locks of dead workers do not stall all the others. */
    WORKER_COUNT = 8,
    THREAD_COUNT = 3,
    MAX_WAYS = 8,
    JOURNAL_CAPACITY = 1 << 27,
};

/* What the application was told. An attempt that its process did not outlive stays unanswered. */
enum answer { UNANSWERED, ACKNOWLEDGED, REFUSED, IN_DOUBT, MIXED, ANSWER_COUNT };

/* In memory that all processes share, so it survives every kill. The index is the transfer's id. */
struct journal {
    atomic_uint count;
    struct entry {
        _Atomic uint8_t answer;
        uint8_t way;
    } entries[JOURNAL_CAPACITY];
};

struct transfer {
    unsigned id;
    int account[2]; /* By server. */
    int change[2];  /* By server; they add up to zero. */
    enum server first;
    bool abandoned; /* Do the work, then roll back. */
};

/* What one thread of a worker holds. */
struct teller {
    troth_tm *tm;           /* NULL in a worker whose way opens its own. */
    troth_session *session; /* Likewise. */
    troth_queue *queue;     /* NULL until its way opens one. */
    troth_error err;
};

/* One way to make a transfer. All the threads of a worker use the same one. */
struct way {
    const char *name;
    bool opens_its_own;
    enum answer (*transfer)(struct teller *teller, const struct transfer *transfer);
};

extern const struct way ways[];
extern const unsigned way_count;

enum fault {
    KILL_WORKER,
    KILL_RECOVER,
    KILL_ORDERS,
    KILL_BILLING,
    KILL_MEMBER,
    STOP_WORKER,
    CUT_ORDERS,
    CUT_BILLING,
    FAULT_COUNT
};

struct worker {
    pid_t pid;         /* 0 if it is not running. */
    int64_t resume_ms; /* 0 unless it is stopped. */
    bool spared;       /* From other faults, until it is resumed. */
};

struct soak {
    struct bank *bank;
    enum store store;
    struct journal *journal;
    int log_fd; /* Troth's log from every worker, and the output of every `troth recover`. */
    unsigned short random[3];
    struct worker workers[WORKER_COUNT];
    long faults[FAULT_COUNT];
};

static inline unsigned random_below(unsigned short state[3], unsigned limit)
{
    return (unsigned)nrand48(state) % limit;
}

/* worker.c: the body of a forked child. */
_Noreturn void worker_live(const struct soak *soak, unsigned way, unsigned seed);

/* nemesis.c: start the workers, and deal faults until there have been this many kills. */
void nemesis_run(struct soak *soak, long kills);
/* Kill the workers that are left. Returns false if one had already died by itself. */
bool nemesis_dismiss(struct soak *soak);
bool nemesis_dealt_every_fault(const struct soak *soak);
void nemesis_report(const struct soak *soak);

/* audit.c */
struct audit {
    long answers[ANSWER_COUNT];
    long present[ANSWER_COUNT]; /* On both servers. */
    long acknowledged_by_way[MAX_WAYS];
    long half_done; /* On one server only. */
};

void audit_create_tables(void);
struct audit audit_transfers(const struct journal *journal);
void assert_balances_match_transfers(void);

#endif
