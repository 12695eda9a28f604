/*
 * nemesis.c - deals faults from a shuffled deck, so that even a short run has every kind.
 *
 * The seed fixes the deck; what each fault interrupts depends on timing.
 */
#include "tests/soak/soak.h"
#include "tests/support/child.h"

#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PAST_ITS_LEASE_MS = 7500, PAST_ITS_LEASE_ONE_IN = 3, MOST_EXTRA_DECKS = 3 };
enum { LONGEST_PAUSE_MS = 130, LONGEST_STOP_MS = 2500, LONGEST_RECOVER_MS = 150, REPORT_EVERY_MS = 60000 };

static struct worker *any_worker(struct soak *soak)
{
    /* The last is never spared. Left to chance, no worker would live to the end of a long stop. */
    struct worker *worker = &soak->workers[random_below(soak->random, WORKER_COUNT)];
    while (worker->spared)
        worker++;
    return worker;
}

static void hire(struct soak *soak, struct worker *worker)
{
    unsigned way = random_below(soak->random, way_count);
    unsigned seed = (unsigned)nrand48(soak->random);
    pid_t pid = child_fork();
    if (pid == 0)
        worker_live(soak, way, seed);
    *worker = (struct worker){.pid = pid};
}

static bool dismiss(struct worker *worker)
{
    int status = worker->pid == 0 ? SIGKILL : child_kill(worker->pid);
    if (status != SIGKILL)
        print_error("a worker died by itself, with wait status %#x\n", (unsigned)status);
    *worker = (struct worker){0};
    return status == SIGKILL;
}

/* Each fault returns whether it hit anything. */
static bool kill_worker(struct soak *soak, enum server unused)
{
    (void)unused;
    struct worker *worker = any_worker(soak);
    assert_true(dismiss(worker));
    hire(soak, worker);
    return true;
}

/* The worker is replaced only afterwards, so that the command has a chance of finding work. */
static bool kill_recover(struct soak *soak, enum server unused)
{
    (void)unused;
    struct worker *worker = any_worker(soak);
    assert_true(dismiss(worker));
    soak->faults[KILL_WORKER]++;
    pid_t pid = child_fork();
    if (pid == 0) {
        dup2(soak->log_fd, STDOUT_FILENO);
        dup2(soak->log_fd, STDERR_FILENO);
        execl(BUILD_DIRECTORY "/troth", "troth", "recover", (char *)NULL);
        _exit(127);
    }
    test_sleep_ms(random_below(soak->random, LONGEST_RECOVER_MS));
    int status = child_kill(pid);
    assert_true(status == SIGKILL || (WIFEXITED(status) && WEXITSTATUS(status) <= 1));
    hire(soak, worker);
    return status == SIGKILL;
}

/* A worker dies during the outage too, taking with it what it knew of unfinished commits. */
static bool kill_server(struct soak *soak, enum server server)
{
    server_kill(server);
    soak->faults[KILL_WORKER] += kill_worker(soak, server);
    server_start(server);
    return true;
}

/* The leader half of the time. The other two keep the quorum. */
static bool kill_member(struct soak *soak, enum server unused)
{
    int member = random_below(soak->random, 2) == 0 ? cluster_leader()
                                                    : 1 + (int)random_below(soak->random, CLUSTER_SIZE);
    cluster_kill(member);
    soak->faults[KILL_WORKER] += kill_worker(soak, unused);
    cluster_start(member);
    return true;
}

static bool stop_worker(struct soak *soak, enum server unused)
{
    (void)unused;
    struct worker *worker = any_worker(soak);
    bool outlasts_lease = soak->store != IN_DIRECTORY && worker < soak->workers + WORKER_COUNT / 2 &&
                          random_below(soak->random, PAST_ITS_LEASE_ONE_IN) == 0;
    worker->resume_ms =
        test_now_ms() + (outlasts_lease ? PAST_ITS_LEASE_MS : random_below(soak->random, LONGEST_STOP_MS));
    worker->spared = outlasts_lease;
    return kill(worker->pid, SIGSTOP) == 0;
}

static void resume_workers(struct soak *soak)
{
    for (struct worker *worker = soak->workers; worker < soak->workers + WORKER_COUNT; worker++) {
        if (worker->resume_ms != 0 && worker->resume_ms <= test_now_ms()) {
            kill(worker->pid, SIGCONT);
            *worker = (struct worker){.pid = worker->pid};
        }
    }
}

/* A session that is running a statement is preferred, since it may be preparing or committing. */
static bool cut_connection(struct soak *soak, enum server server)
{
    (void)soak;
    static const char *const choose[] = {
        [ORDERS] = "SELECT coalesce((SELECT pid FROM pg_stat_activity WHERE backend_type = 'client backend'"
                   " AND pid <> pg_backend_pid() ORDER BY state <> 'active', random() LIMIT 1), 0)",
        [BILLING] = "SELECT COALESCE((SELECT id FROM information_schema.processlist WHERE db = 'billing'"
                    " AND id <> CONNECTION_ID() ORDER BY command = 'Sleep', RAND() LIMIT 1), 0)",
    };
    long long id = server_number(server, choose[server]);
    if (id == 0)
        return false;
    return server == ORDERS ? server_number(ORDERS, text("SELECT pg_terminate_backend(%lld)::int", id)) == 1
                            : server_try(BILLING, text("KILL CONNECTION %lld", id));
}

static const struct card {
    const char *name;
    unsigned copies;
    bool is_kill;
    bool (*inflict)(struct soak *soak, enum server server);
    enum server server;
} cards[FAULT_COUNT] = {
    [KILL_WORKER] = {"workers killed", 80, true, kill_worker, ORDERS},
    [KILL_RECOVER] = {"`troth recover` killed", 8, true, kill_recover, ORDERS},
    [KILL_ORDERS] = {"orders killed", 1, true, kill_server, ORDERS},
    [KILL_BILLING] = {"billing killed", 1, true, kill_server, BILLING},
    [KILL_MEMBER] = {"etcd members killed", 2, true, kill_member, ORDERS},
    [STOP_WORKER] = {"workers stopped", 8, false, stop_worker, ORDERS},
    [CUT_ORDERS] = {"connections cut on orders", 10, false, cut_connection, ORDERS},
    [CUT_BILLING] = {"connections cut on billing", 10, false, cut_connection, BILLING},
};

static unsigned copies_of(const struct soak *soak, enum fault fault)
{
    return fault == KILL_MEMBER && soak->store != IN_ETCD ? 0 : cards[fault].copies;
}

static long kill_count(const struct soak *soak)
{
    long count = 0;
    for (enum fault fault = 0; fault < FAULT_COUNT; fault++)
        count += cards[fault].is_kill ? soak->faults[fault] : 0;
    return count;
}

static void deal_deck(struct soak *soak)
{
    unsigned left[FAULT_COUNT];
    unsigned total = 0;
    for (enum fault fault = 0; fault < FAULT_COUNT; fault++)
        total += left[fault] = copies_of(soak, fault);
    for (; total > 0; total--) {
        enum fault fault = 0;
        for (unsigned place = random_below(soak->random, total); place >= left[fault]; fault++)
            place -= left[fault];
        left[fault]--;
        test_sleep_ms(random_below(soak->random, LONGEST_PAUSE_MS));
        resume_workers(soak);
        bool hit = cards[fault].inflict(soak, cards[fault].server);
        soak->faults[fault] += hit;
    }
}

static bool every_way_has_committed(const struct journal *journal)
{
    unsigned seen = 0;
    for (unsigned id = 0; id < journal->count; id++)
        seen |= journal->entries[id].answer == ACKNOWLEDGED ? 1U << journal->entries[id].way : 0;
    return seen == (1U << way_count) - 1;
}

void nemesis_run(struct soak *soak, long kills)
{
    for (size_t i = 0; i < WORKER_COUNT; i++)
        hire(soak, &soak->workers[i]);
    for (int64_t reported_ms = test_now_ms(); kill_count(soak) < kills; deal_deck(soak)) {
        if (test_now_ms() - reported_ms > REPORT_EVERY_MS) {
            print_message("%ld kills and %u attempts so far\n", kill_count(soak), soak->journal->count);
            reported_ms = test_now_ms();
        }
    }
    /* On a busy machine, one deck can kill all the workers of a way before any has committed. */
    for (int left = MOST_EXTRA_DECKS; left > 0; left--) {
        if (every_way_has_committed(soak->journal) && nemesis_dealt_every_fault(soak))
            break;
        deal_deck(soak);
    }
}

bool nemesis_dismiss(struct soak *soak)
{
    bool all_alive = true;
    for (size_t i = 0; i < WORKER_COUNT; i++)
        all_alive &= dismiss(&soak->workers[i]);
    return all_alive;
}

bool nemesis_dealt_every_fault(const struct soak *soak)
{
    for (enum fault fault = 0; fault < FAULT_COUNT; fault++) {
        if (copies_of(soak, fault) > 0 && soak->faults[fault] == 0)
            return false;
    }
    return true;
}

void nemesis_report(const struct soak *soak)
{
    print_message("%9ld kills\n", kill_count(soak));
    for (enum fault fault = 0; fault < FAULT_COUNT; fault++)
        print_message("%9ld %s\n", soak->faults[fault], cards[fault].name);
}
