/*
 * Random transfers, merged from threads and from a queue, give the results and the data of a serial order.
 *
 * On each server a transfer first takes a ticket, by raising a counter. The tickets of those that commit give
 * their order, and the ticket of one that fails says which state it saw. A model then replays them one by
 * one.
 */
#include "tests/stores/stores.h"

#include <poll.h>
#include <pthread.h>
#include <stdlib.h>

enum {
    TRANSFERS = 400,
    THREADS = 4,
    IN_FLIGHT = 24,
    ACCOUNTS = 4,
    COUNTER = 100,
    KEYS = 4000,
    SEED = 20270102
};
/* The statements on each server, in order. */
enum { RAISE_COUNTER, READ_COUNTER, POST, ADD_KEY, READ_BALANCE, STEP_COUNT };

static struct transfer {
    int account[2]; /* These three are by server. */
    int change[2];
    int key[2];
    troth_batch *batch;
    troth_result result;
} transfers[TRANSFERS];

static struct model {
    int balances[2][ACCOUNTS + 1];
    bool has_key[2][KEYS];
} model;

static void add_side(const struct transfer *transfer, enum server server)
{
    troth_batch *batch = transfer->batch;
    const char *name = server_name(server);
    troth_batch_add(batch, name, text("UPDATE accounts SET balance = balance + 1 WHERE id = %d", COUNTER), 1);
    troth_batch_add(batch, name,
                    text("SELECT balance - %d FROM accounts WHERE id = %d", OPENING_BALANCE, COUNTER), 1);
    size_t post = troth_batch_add(
        batch, name,
        server == ORDERS ? "UPDATE accounts SET balance = balance + $1 WHERE id = $2 AND balance >= $3"
                         : "UPDATE accounts SET balance = balance + ? WHERE id = ? AND balance >= ?",
        1);
    troth_batch_int(batch, post, 1, transfer->change[server]);
    troth_batch_int(batch, post, 2, transfer->account[server]);
    troth_batch_int(batch, post, 3, -transfer->change[server]);
    troth_batch_add(batch, name, text("INSERT INTO used_keys VALUES (%d)", transfer->key[server]), 1);
    troth_batch_add(batch, name,
                    text("SELECT balance FROM accounts WHERE id = %d", transfer->account[server]), 1);
}

static void invent(struct transfer *transfer, unsigned short random[3])
{
    int amount = (nrand48(random) % 2 == 0 ? 1 : -1) * (1 + (int)(nrand48(random) % 300));
    assert_int_equal(troth_batch_new(&transfer->batch, NULL), TROTH_OK);
    troth_batch_allow_merge(transfer->batch);
    EACH_SERVER (server) {
        transfer->account[server] = 1 + (int)(nrand48(random) % ACCOUNTS);
        transfer->change[server] = server == ORDERS ? amount : -amount;
        transfer->key[server] = (int)(nrand48(random) % KEYS);
        add_side(transfer, server);
    }
}

struct teller {
    pthread_t thread;
    troth_session *session;
    int first;
};

static void *commit_share(void *argument)
{
    const struct teller *teller = argument;
    for (int i = teller->first; i < TRANSFERS / 2; i += THREADS)
        transfers[i].result = troth_batch_commit(teller->session, transfers[i].batch, NULL, NULL);
    return NULL;
}

static void submit_share(struct bank *bank)
{
    troth_queue *queue;
    troth_completion completion;
    assert_ok(troth_queue_open(bank->tm, IN_FLIGHT, &queue, &bank->err));
    for (int next = TRANSFERS / 2, done = next; done < TRANSFERS;) {
        while (next < TRANSFERS &&
               troth_queue_submit(queue, transfers[next].batch, NULL, &transfers[next], NULL) == TROTH_OK)
            next++;
        assert_int_equal(poll(&(struct pollfd){.fd = troth_queue_fd(queue), .events = POLLIN}, 1, 60000), 1);
        for (; troth_queue_next(queue, &completion); done++)
            ((struct transfer *)completion.context)->result = completion.result;
    }
    troth_queue_close(queue, NULL, NULL);
}

static void run_all(struct bank *bank)
{
    struct teller tellers[THREADS];
    for (int i = 0; i < THREADS; i++) {
        tellers[i].first = i;
        assert_ok(troth_session_open(bank->tm, &tellers[i].session, &bank->err));
        assert_int_equal(pthread_create(&tellers[i].thread, NULL, commit_share, &tellers[i]), 0);
    }
    submit_share(bank);
    for (int i = 0; i < THREADS; i++)
        pthread_join(tellers[i].thread, NULL);
}

static size_t statement_of(enum server server, int step)
{
    return (size_t)server * STEP_COUNT + (size_t)step;
}

static long number_read(const struct transfer *transfer, enum server server, int step)
{
    const char *value = troth_batch_value(transfer->batch, statement_of(server, step), 0, 0, NULL);
    return value == NULL ? -1 : strtol(value, NULL, 10);
}

/* The step at which it fails on that server in the model's present state, or STEP_COUNT. */
static int failing_step(const struct transfer *transfer, enum server server)
{
    if (model.balances[server][transfer->account[server]] + transfer->change[server] < 0)
        return POST;
    return model.has_key[server][transfer->key[server]] ? ADD_KEY : STEP_COUNT;
}

/* Returns how many failures saw the state before this ticket's commit. */
static int check_failures(long ticket)
{
    int count = 0;
    for (const struct transfer *transfer = transfers; transfer < transfers + TRANSFERS; transfer++) {
        EACH_SERVER (server) {
            for (int step = 0; step < STEP_COUNT && number_read(transfer, server, READ_COUNTER) == ticket;
                 step++) {
                if (!troth_batch_failed(transfer->batch, statement_of(server, step)))
                    continue;
                /* Where both fail, the error is reported before the row count is checked. */
                assert_true(failing_step(transfer, server) == step ||
                            (step == ADD_KEY && model.has_key[server][transfer->key[server]]));
                assert_int_equal(transfer->result, TROTH_ROLLED_BACK);
                count++;
            }
        }
    }
    return count;
}

/* False if no transfer committed with this ticket. */
static bool replay_commit(long ticket)
{
    for (const struct transfer *transfer = transfers; transfer < transfers + TRANSFERS; transfer++) {
        if (transfer->result != TROTH_OK || number_read(transfer, ORDERS, READ_COUNTER) != ticket)
            continue;
        EACH_SERVER (server) {
            int *balance = &model.balances[server][transfer->account[server]];
            assert_int_equal(number_read(transfer, server, READ_COUNTER), ticket);
            assert_int_equal(failing_step(transfer, server), STEP_COUNT);
            assert_int_equal(number_read(transfer, server, READ_BALANCE),
                             *balance += transfer->change[server]);
            model.has_key[server][transfer->key[server]] = true;
        }
        return true;
    }
    return false;
}

static void check_against_the_model(void)
{
    int failed = 0;
    long committed = 0;
    model = (struct model){0};
    for (int account = 1; account <= ACCOUNTS; account++)
        model.balances[ORDERS][account] = model.balances[BILLING][account] = OPENING_BALANCE;
    for (failed += check_failures(1); replay_commit(committed + 1); failed += check_failures(committed + 1))
        committed++;
    assert_int_equal(committed + failed, TRANSFERS);
    assert_in_range(failed, TRANSFERS / 20, TRANSFERS / 2);
    EACH_SERVER (server) {
        assert_int_equal(server_number(server, "SELECT count(*) FROM used_keys"), committed);
        for (int account = 1; account <= ACCOUNTS; account++)
            assert_int_equal(bank_balance(server, account), model.balances[server][account]);
    }
}

static void test_results_and_data_are_those_of_a_serial_order(void **state)
{
    struct bank *bank = *state;
    troth_counters counters;
    EACH_STORE (store) {
        unsigned short random[3] = {(unsigned short)SEED, SEED >> 16, (unsigned short)store};
        store_use(bank, store);
        EACH_SERVER (server) {
            server_run(server, "DROP TABLE IF EXISTS used_keys");
            server_run(server, "CREATE TABLE used_keys (n int PRIMARY KEY)");
            server_run(server, text("UPDATE accounts SET balance = %d", OPENING_BALANCE));
        }
        for (int i = 0; i < TRANSFERS; i++)
            invent(&transfers[i], random);
        bank_open(bank);

        run_all(bank);

        troth_stats(bank->tm, &counters);
        bank_close(bank);
        check_against_the_model();
        assert_true(counters.merged > TRANSFERS / 10);
        for (int i = 0; i < TRANSFERS; i++)
            troth_batch_free(transfers[i].batch);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {stores_test(test_results_and_data_are_those_of_a_serial_order)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
