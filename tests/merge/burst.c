#include "tests/merge/burst.h"

#include <poll.h>

struct burst burst;
static PGconn *pq_holder;
static MYSQL *my_holder;

int burst_set_up(void **state)
{
    bank_set_up(state);
    struct bank *bank = *state;
    bank_open(bank);
    burst = (struct burst){0};
    assert_ok(troth_queue_open(bank->tm, BURST, &burst.queue, &bank->err));
    for (int i = 1; i <= BURST; i++) {
        assert_ok(troth_batch_new(&burst.batches[i], &bank->err));
        batch_add_transfer(burst.batches[i], i, AMOUNT);
        troth_batch_allow_merge(burst.batches[i]);
    }
    return 0;
}

int burst_tear_down(void **state)
{
    unlock_accounts();
    troth_queue_close(burst.queue, NULL, NULL);
    for (int i = 1; i <= BURST; i++)
        troth_batch_free(burst.batches[i]);
    return bank_tear_down(state);
}

void burst_submit(struct bank *bank, int first, int last)
{
    for (int i = first; i <= last; i++) {
        burst.is_complete[i] = false;
        assert_ok(troth_queue_submit(burst.queue, burst.batches[i], &burst.options[i], &burst.completions[i],
                                     &bank->err));
    }
}

void burst_note(void *context, const troth_completion *completion)
{
    (void)context;
    ptrdiff_t number = (troth_completion *)completion->context - burst.completions;
    assert_false(burst.is_complete[number]);
    burst.completions[number] = *completion;
    burst.is_complete[number] = true;
}

void burst_await(int count)
{
    for (troth_completion completion; count > 0; count--) {
        assert_int_equal(
            poll(&(struct pollfd){.fd = troth_queue_fd(burst.queue), .events = POLLIN}, 1, 20000), 1);
        assert_true(troth_queue_next(burst.queue, &completion));
        burst_note(NULL, &completion);
    }
}

void burst_run(struct bank *bank)
{
    burst_submit(bank, 1, BURST);
    burst_await(BURST);
}

void assert_burst_committed(int first, int last, int exception)
{
    for (int i = first; i <= last; i++) {
        assert_true(i == exception || burst.is_complete[i]);
        if (i != exception)
            assert_result(burst.completions[i].result, TROTH_OK, &burst.completions[i].error);
    }
    EACH_SERVER (server) {
        const char *sql =
            text("SELECT count(*) FROM accounts WHERE id BETWEEN %d AND %d AND id <> %d AND balance <> %d",
                 first, last, exception, OPENING_BALANCE + (server == ORDERS ? -AMOUNT : AMOUNT));
        assert_int_equal(server_number(server, sql), 0);
    }
}

int burst_company(int number)
{
    int count = 0;
    for (int i = 1; i <= BURST; i++)
        count += burst.is_complete[i] && strcmp(burst.completions[i].id, burst.completions[number].id) == 0;
    return count;
}

void lock_accounts(enum server server, const char *condition)
{
    const char *sql = text("SELECT id FROM accounts WHERE %s FOR UPDATE", condition);
    if (server == ORDERS) {
        pq_holder = server_connect_orders();
        assert_true(pq_run(pq_holder, "BEGIN") && pq_run(pq_holder, sql));
    } else {
        my_holder = server_connect_billing();
        assert_true(my_run(my_holder, "SET TRANSACTION ISOLATION LEVEL READ COMMITTED") &&
                    my_run(my_holder, "BEGIN") && my_run(my_holder, sql));
    }
}

void unlock_accounts(void)
{
    PQfinish(pq_holder);
    mysql_close(my_holder);
    pq_holder = NULL;
    my_holder = NULL;
}
