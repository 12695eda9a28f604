/*
 * load.c - runs one contender in one cell, and prints its figures as JSON.
 *
 * usage: load CONTENDER run|start|claim SECONDS CLIENTS PROCESSES DATABASES STATEMENTS WORKLOAD[:ACCOUNTS]
 * PORTS load recovery BRANCHES 0 1 1 2 1 spread PORTS
 *
 * PORTS is PostgreSQL's port and then MySQL's.
 */
#include "tests/bench/load.h"

#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { MOST_CLIENTS = 256, BUCKETS_PER_DOUBLING = 64, BUCKETS = 40 * BUCKETS_PER_DOUBLING };
static const int64_t warm_up_ns = 250000000;

struct cell cell;
const char *const database_names[MOST_DATABASES] = {"orders", "billing", "orders2", "billing2"};

static const struct contender *contender;
static int64_t duration_ns;
static _Atomic int64_t cpu_from_ns, cpu_to_ns;

/* Shared by threads and by processes alike. */
static struct tally {
    pthread_barrier_t ready;
    _Atomic uint64_t count, busy_ns, cpu_ns, resident_kb;
    _Atomic uint64_t latencies[BUCKETS];
} * tally;

void die(const char *why)
{
    fprintf(stderr, "load: %s\n", why);
    _exit(1);
}

static int64_t read_clock(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

int64_t now_ns(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

int draw(const struct client *client, uint64_t salt, int limit)
{
    uint64_t bits = (client->done << 20) + ((uint64_t)client->number << 8) + salt;
    for (int round = 0; round < 3; round++)
        bits = (bits ^ bits >> 31) * 0x9e3779b97f4a7c15U;
    return (int)((bits >> 32) % (uint64_t)limit);
}

bool is_transfer(void)
{
    return cell.workload == WORKLOAD_ORDERED || cell.workload == WORKLOAD_CROSSED;
}

int first_database(const struct client *client)
{
    return cell.workload == WORKLOAD_CROSSED ? draw(client, 0, cell.databases) : 0;
}

int account_of(const struct client *client, int statement)
{
    uint64_t span = (uint64_t)(ACCOUNTS / cell.clients);
    uint64_t offset = (client->done * (uint64_t)cell.statements + (uint64_t)statement) % span;
    return 1 + (cell.workload == WORKLOAD_HOT ? statement : client->number * (int)span + (int)offset);
}

void write_statement(const struct client *client, int statement, char sql[STATEMENT_SIZE])
{
    snprintf(sql, STATEMENT_SIZE, "UPDATE accounts SET balance = balance + 1 WHERE id = %d",
             account_of(client, statement));
}

void run_sql(struct client *client, int database, const char *sql)
{
    if (database % 2 == 1 && mysql_query(client->my[database], sql) != 0)
        die(mysql_error(client->my[database]));
    PGresult *result = database % 2 == 1 ? NULL : PQexec(client->pq[database], sql);
    if (database % 2 == 0 && PQresultStatus(result) != PGRES_COMMAND_OK)
        die(PQerrorMessage(client->pq[database]));
    PQclear(result);
}

void run_statements(struct client *client, int database)
{
    char sql[STATEMENT_SIZE];
    for (int i = 0; i < cell.statements; i++) {
        write_statement(client, i, sql);
        run_sql(client, database, sql);
    }
}

/* Count the transaction that has just ended. Returns whether to start another. */
static bool account_for(struct client *client, int64_t from_ns)
{
    int64_t ended_ns = now_ns();
    int64_t took_ns = ended_ns - client->began_ns;
    client->began_ns = ended_ns;
    client->done++;
    /* Every transaction that overlaps the window counts in full, so that a slow one is never left out. */
    if (ended_ns < from_ns)
        return true;
    if (cpu_from_ns == 0)
        cpu_from_ns = read_clock(CLOCK_PROCESS_CPUTIME_ID);
    tally->count++;
    tally->busy_ns += (uint64_t)took_ns;
    tally->latencies[(int)(log2((double)took_ns) * BUCKETS_PER_DOUBLING)]++;
    return ended_ns < from_ns + duration_ns;
}

static void *run_client(void *argument)
{
    struct client *client = argument;
    contender->open_client(client);
    contender->transact(client);
    pthread_barrier_wait(&tally->ready);

    client->done++;
    client->began_ns = now_ns();
    int64_t from_ns = client->began_ns + warm_up_ns;
    do
        contender->transact(client);
    while (account_for(client, from_ns));
    cpu_to_ns = read_clock(CLOCK_PROCESS_CPUTIME_ID);
    pthread_barrier_wait(&tally->ready);
    contender->close_client(client);
    return NULL;
}

static void run_on_one_thread(struct client *clients, int count)
{
    int64_t from_ns = now_ns() + warm_up_ns;
    for (int i = 0; i < count; i++) {
        contender->open_client(&clients[i]);
        clients[i].began_ns = now_ns();
        contender->transact(&clients[i]);
    }
    for (int left = count; left > 0;) {
        struct client *client = contender->await_any();
        if (account_for(client, from_ns))
            contender->transact(client);
        else
            left--;
    }
    cpu_to_ns = read_clock(CLOCK_PROCESS_CPUTIME_ID);
    for (int i = 0; i < count; i++)
        contender->close_client(&clients[i]);
}

/* getrusage would report the larger process that started this one. */
static uint64_t peak_resident_kb(void)
{
    char line[128];
    uint64_t peak = 0;
    FILE *status = fopen("/proc/self/status", "re");
    while (status != NULL && peak == 0 && fgets(line, sizeof line, status) != NULL)
        peak = strncmp(line, "VmHWM:", 6) == 0 ? strtoull(line + 6, NULL, 10) : 0;
    if (status != NULL)
        fclose(status);
    return peak;
}

static void run_process(int first, int count)
{
    static struct client clients[MOST_CLIENTS];
    pthread_t threads[MOST_CLIENTS];
    contender->open_process();
    for (int i = 0; i < count; i++)
        clients[i].number = first + i;
    if (contender->await_any != NULL) {
        run_on_one_thread(clients, count);
    } else {
        for (int i = 0; i < count; i++)
            pthread_create(&threads[i], NULL, run_client, &clients[i]);
        for (int i = 0; i < count; i++)
            pthread_join(threads[i], NULL);
    }
    tally->cpu_ns += (uint64_t)(cpu_to_ns - cpu_from_ns);
    contender->close_process();
    tally->resident_kb += peak_resident_kb();
}

static double percentile_us(double fraction)
{
    uint64_t seen = 0;
    int bucket = 0;
    while (bucket < BUCKETS - 1 &&
           (double)(seen += tally->latencies[bucket]) < fraction * (double)tally->count)
        bucket++;
    return exp2((bucket + 0.5) / BUCKETS_PER_DOUBLING) / 1000;
}

static void measure_throughput(void)
{
    pthread_barrierattr_t shared;
    tally = mmap(NULL, sizeof *tally, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pthread_barrierattr_init(&shared);
    pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
    pthread_barrier_init(&tally->ready, &shared, (unsigned)cell.clients);
    int each = cell.clients / cell.processes;
    if (cell.processes == 1)
        run_process(0, cell.clients);
    for (int i = 0; cell.processes > 1 && i < cell.processes; i++) {
        if (fork() == 0) {
            run_process(i * each, each);
            _exit(0);
        }
    }
    for (int status; wait(&status) > 0;) {
        if (status != 0)
            die("a client failed");
    }
    double count = (double)tally->count;
    printf("{\"rate\": %.1f, \"p50_us\": %.0f, \"p99_us\": %.0f, \"cpu_us\": %.1f, \"resident_mb\": %.1f}\n",
           count * 1e9 * cell.clients / (double)tally->busy_ns, percentile_us(0.5), percentile_us(0.99),
           (double)tally->cpu_ns / 1000 / fmax(count, 1), (double)tally->resident_kb / 1024);
}

static void measure_start(void)
{
    struct client client = {0};
    int64_t began_ns = now_ns();
    contender->open_process();
    contender->open_client(&client);
    contender->transact(&client);
    printf("{\"ms\": %.2f}\n", (double)(now_ns() - began_ns) / 1e6);
    contender->close_client(&client);
    contender->close_process();
}

static int number(const char *text)
{
    return (int)strtol(text, NULL, 10);
}

static enum workload workload_named(const char *name)
{
    static const char *const names[] = {"spread", "hot",   "few",     "refusals",
                                        "keys",   "mixed", "ordered", "crossed"};
    for (size_t i = 0; i < sizeof names / sizeof names[0]; i++) {
        if (strncmp(names[i], name, strcspn(name, ":")) == 0)
            return (enum workload)i;
    }
    die("there is no such workload");
}

static void choose_contender(const char *name, const struct contender *candidates, int count)
{
    for (int i = 0; i < count; i++)
        contender = strcmp(candidates[i].name, name) == 0 ? &candidates[i] : contender;
}

int main(int argc, char **argv)
{
    if (argc != 11 || getenv("BENCH_PASSWORD") == NULL || getenv("BENCH_DIRECTORY") == NULL ||
        getenv("BENCH_DECISIONS") == NULL)
        die("run this through scripts/bench");
    duration_ns = (int64_t)(strtod(argv[3], NULL) * 1e9);
    const char *accounts = strchr(argv[8], ':');
    cell = (struct cell){number(argv[4]),
                         number(argv[5]),
                         number(argv[6]),
                         number(argv[7]),
                         workload_named(argv[8]),
                         accounts == NULL ? ACCOUNTS : number(accounts + 1),
                         {number(argv[9]), number(argv[10])},
                         getenv("BENCH_PASSWORD"),
                         getenv("BENCH_DIRECTORY"),
                         getenv("BENCH_DECISIONS")};
    choose_contender(argv[1], troth_contenders, TROTH_CONTENDERS);
    choose_contender(argv[1], batch_contenders, BATCH_CONTENDERS);
    choose_contender(argv[1], hand_written_contenders, HAND_WRITTEN_CONTENDERS);
    choose_contender(argv[1], saga_contenders, SAGA_CONTENDERS);
    choose_contender(argv[1], switch_contenders, SWITCH_CONTENDERS);
    if (strcmp(argv[1], "recovery") == 0)
        printf("{\"ms\": %.1f}\n", time_recovery(number(argv[2])));
    else if (contender == NULL || cell.clients > MOST_CLIENTS || cell.databases > MOST_DATABASES)
        die("there is no such contender or cell");
    else if (strcmp(argv[2], "claim") == 0)
        printf("{\"ms\": %.3f}\n", time_claim());
    else if (strcmp(argv[2], "start") == 0)
        measure_start();
    else
        measure_throughput();
    return 0;
}
