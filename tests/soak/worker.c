/* worker.c - a process whose threads make transfers until it is killed. Any other end fails the soak. */
#include "tests/soak/soak.h"

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

enum { BACK_OFF_MS = 50, ABANDON_ONE_IN = 50, LARGEST_AMOUNT = 100 };

struct thread {
    const struct soak *soak;
    unsigned way;
    unsigned short random[3];
    struct teller teller;
};

static _Noreturn void give_up(const char *reason)
{
    fprintf(stderr, "a worker gave up: %s\n", reason);
    _exit(1);
}

static void log_line(void *fd, troth_log_level level, const char *message)
{
    (void)level;
    dprintf(*(int *)fd, "%s\n", message);
}

static struct transfer invent_transfer(struct thread *thread)
{
    struct transfer transfer = {.id = atomic_fetch_add(&thread->soak->journal->count, 1)};
    if (transfer.id >= JOURNAL_CAPACITY)
        give_up("the journal is full");
    int amount = 1 + (int)random_below(thread->random, LARGEST_AMOUNT);
    unsigned payer = random_below(thread->random, 2);
    EACH_SERVER (server) {
        transfer.account[server] = 1 + (int)random_below(thread->random, SOAK_ACCOUNTS);
        transfer.change[server] = server == payer ? -amount : amount;
    }
    transfer.first = (enum server)payer;
    transfer.abandoned = random_below(thread->random, ABANDON_ONE_IN) == 0;
    return transfer;
}

static _Noreturn void *serve(void *argument)
{
    struct thread *thread = argument;
    struct teller *teller = &thread->teller;
    if (teller->tm != NULL && troth_session_open(teller->tm, &teller->session, &teller->err) != TROTH_OK)
        give_up(teller->err.message);
    for (;;) {
        struct transfer transfer = invent_transfer(thread);
        struct entry *entry = &thread->soak->journal->entries[transfer.id];
        entry->way = (uint8_t)thread->way;
        enum answer answer = ways[thread->way].transfer(teller, &transfer);
        entry->answer = (uint8_t)answer;
        if (answer == MIXED)
            fprintf(stderr, "transfer %u was mixed: %s\n", transfer.id, teller->err.message);
        if (answer != ACKNOWLEDGED && !transfer.abandoned)
            test_sleep_ms(BACK_OFF_MS);
    }
}

static struct teller open_for(const struct way *way, enum store store, int *log_fd)
{
    struct teller teller = {0};
    troth_config *config;
    if (troth_config_load(NULL, &config, &teller.err) != TROTH_OK)
        give_up(teller.err.message);
    troth_config_on_log(config, log_line, log_fd);
    /* A server that is down, dying or starting must not fail this, unless it holds the decisions. */
    while ((way->opens_its_own ? troth_tx_configure(config, &teller.err)
                               : troth_open_config(config, &teller.tm, &teller.err)) != TROTH_OK) {
        if (store == IN_DIRECTORY || teller.err.code != TROTH_ESTORE || teller.err.retry == TROTH_RETRY_NEVER)
            give_up(teller.err.message);
        test_sleep_ms(BACK_OFF_MS);
    }
    troth_config_free(config);
    return teller;
}

_Noreturn void worker_live(const struct soak *soak, unsigned way, unsigned seed)
{
    static const int crashes[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGSYS};
    for (size_t i = 0; i < sizeof crashes / sizeof *crashes; i++)
        (void)signal(crashes[i], SIG_DFL); /* cmocka's handlers would carry on with the test in this child. */

    int log_fd = soak->log_fd;
    struct teller teller = open_for(&ways[way], soak->store, &log_fd);
    struct thread threads[THREAD_COUNT];
    for (int i = 0; i < THREAD_COUNT; i++) {
        pthread_t unused;
        threads[i] = (struct thread){
            soak, way, {(unsigned short)i, (unsigned short)seed, (unsigned short)(seed >> 16)}, teller};
        if (pthread_create(&unused, NULL, serve, &threads[i]) != 0)
            give_up("cannot start a thread");
    }
    for (;;)
        pause();
}
