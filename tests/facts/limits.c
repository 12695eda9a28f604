/* What happens at a limit of the servers or their clients. */
#include "tests/facts/facts.h"

#include <stdio.h>
#include <stdlib.h>
#include <troth/batch.h>

static const char *query_with_parameters(enum server server, size_t count)
{
    static char sql[TROTH_MAX_PARAMETERS * 8 + 64];
    char *end = stpcpy(sql, "SELECT count(*) FROM accounts WHERE id IN (0");
    for (size_t i = 1; i <= count; i++)
        end += server == ORDERS ? sprintf(end, ",$%zu", i) : sprintf(end, ",?");
    stpcpy(end, ")");
    return sql;
}

/* Older libpq takes the description of more than 7,498 parameters for a broken connection. */
static void test_a_statement_with_the_most_parameters_can_be_run_again(void **state)
{
    struct bank *bank = *state;
    troth_batch *batch;
    bank_open(bank);
    assert_int_equal(troth_batch_new(&batch, NULL), TROTH_OK);
    troth_batch_keep_order(batch);
    EACH_SERVER (server) {
        size_t statement = troth_batch_add(batch, server_name(server),
                                           query_with_parameters(server, TROTH_MAX_PARAMETERS), 1);
        for (size_t i = 1; i <= TROTH_MAX_PARAMETERS; i++)
            troth_batch_int(batch, statement, i, (int64_t)i);
    }

    for (int run = 0; run < 3; run++) {
        assert_result(troth_batch_commit(bank->session, batch, NULL, &bank->err), TROTH_OK, &bank->err);
        assert_string_equal(troth_batch_value(batch, ORDERS, 0, 0, NULL), text("%d", ACCOUNT_COUNT));
        assert_string_equal(troth_batch_value(batch, BILLING, 0, 0, NULL), text("%d", ACCOUNT_COUNT));
    }
    troth_batch_free(batch);
}

static void test_a_value_too_large_for_a_mysql_packet_is_named_and_not_worth_retrying(void **state)
{
    enum { PACKET_SIZE = 1 << 20 };
    struct bank *bank = *state;
    troth_batch *batch;
    char *bytes = calloc(16, PACKET_SIZE);
    set_for_test(BILLING, "max_allowed_packet", text("%d", PACKET_SIZE));
    bank_open(bank);
    assert_int_equal(troth_batch_new(&batch, NULL), TROTH_OK);
    batch_add_transfer(batch, 1, AMOUNT);
    size_t large = troth_batch_add(batch, "billing", "SELECT length(?)", 1);

    for (size_t size = PACKET_SIZE / 2; size <= (size_t)16 * PACKET_SIZE; size *= 32) {
        troth_batch_binary(batch, large, 1, bytes, size);
        assert_result(troth_batch_commit(bank->session, batch, NULL, &bank->err), TROTH_ROLLED_BACK,
                      &bank->err);
        assert_contains(bank->err.message, "max_allowed_packet");
        assert_int_equal(bank->err.retry, TROTH_RETRY_NEVER);
        assert_true(troth_batch_failed(batch, large));
    }

    troth_batch_binary(batch, large, 1, bytes, PACKET_SIZE / 2 - 100);
    assert_result(troth_batch_commit(bank->session, batch, NULL, &bank->err), TROTH_OK, &bank->err);
    assert_moved(1, AMOUNT);
    troth_batch_free(batch);
    free(bytes);
}

static void test_running_out_of_connections_is_a_passing_failure(void **state)
{
    struct bank *bank = *state;
    static const char *const limits[] = {[ORDERS] = "ALTER USER clerk CONNECTION LIMIT 2",
                                         [BILLING] = "ALTER USER clerk WITH MAX_USER_CONNECTIONS 2"};
    troth_session *sessions[3];
    EACH_SERVER (server) {
        const char *url = create_clerk(server);
        server_run(server, limits[server]);
        assert_result(open_url(bank, server, url), TROTH_OK, &bank->err);
        for (size_t i = 0; i < 3; i++) {
            assert_int_equal(troth_session_open(bank->tm, &sessions[i], NULL), TROTH_OK);
            (void)session_run(sessions[i], server, "SELECT 1");
        }
        bank_begin(bank, NULL);
        assert_false(session_run(bank->session, server, "SELECT 1"));

        assert_commit(bank, TROTH_ROLLED_BACK);

        assert_int_equal(bank->err.retry, TROTH_RETRY_LATER);
        for (size_t i = 0; i < 3; i++)
            troth_session_close(sessions[i]);
    }
}

int run_limits(void)
{
    const struct CMUnitTest tests[] = {
        fact_test(test_a_statement_with_the_most_parameters_can_be_run_again),
        fact_test(test_a_value_too_large_for_a_mysql_packet_is_named_and_not_worth_retrying),
        fact_test(test_running_out_of_connections_is_a_passing_failure),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
