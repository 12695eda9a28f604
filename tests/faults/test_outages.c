/* Servers, networks and neighbours fail under a process that keeps running. */
#include "tests/faults/faults.h"
#include "tests/support/victim.h"

#include <signal.h>
#include <sys/wait.h>
#include <tx.h>

enum {
    REPLY_MS = 500,              /* The server timeout. */
    CONNECT_MS = 2000,           /* The least that an older libpq will wait. */
    PASS_MS = CONNECT_MS + 1000, /* Recovery tries each server in turn. */
    TAKEOVER_MS = 2000,
};

#define assert_bounded(bound_ms, statement)                                    \
    do {                                                                       \
        int64_t started_ms = test_now_ms();                                    \
        statement;                                                             \
        assert_in_range(test_now_ms() - started_ms, 0, (bound_ms) + SLACK_MS); \
    } while (0)

static void open_impatient(struct bank *bank)
{
    configure_through_relays(bank, text("server_timeout = %dms", REPLY_MS));
    bank_open(bank);
}

static void test_a_database_killed_in_the_second_phase_is_finished_when_it_returns(void **state)
{
    struct bank *bank = *state;
    bank_open(bank);
    EACH_SERVER (server) {
        int account = 1 + (int)server;
        begin_transfer(bank, account, 0);
        once_decided(server_kill, server);

        assert_commit(bank, TROTH_OK);

        assert_string_equal(troth_pending(bank->session, 0), server_name(server));
        assert_null(troth_pending(bank->session, 1));
        server_start(server);
        assert_heals_to(account, 10);
    }
    assert_transfer_works(bank, 3);
}

static void test_tx_calls_a_lost_second_phase_a_hazard_and_finishes_it(void **state)
{
    configure_through_relays(*state, "");
    assert_int_equal(tx_open(), TX_OK);
    EACH_SERVER (server) {
        assert_int_equal(tx_begin(), TX_OK);
        assert_true(session_transfer(troth_tx_session(), 1 + (int)server, 10));
        relay_set_at(server, "COMMIT", RELAY_CUT);

        assert_int_equal(tx_commit(), TX_HAZARD);

        relay_set(server, RELAY_PASS);
        assert_heals_to(1 + (int)server, 10);
    }
}

static void test_an_idle_connection_that_died_is_replaced_at_begin(void **state)
{
    struct bank *bank = *state;
    bank_open(bank);
    assert_transfer_works(bank, 1);

    EACH_SERVER (server)
        server_reset(server);

    assert_transfer_works(bank, 2);
}

static void test_a_lost_reply_to_a_one_phase_commit_is_in_doubt(void **state)
{
    struct bank *bank = *state;
    open_impatient(bank);
    EACH_SERVER (server) {
        bank_begin(bank, NULL);
        assert_true(session_run(bank->session, server, credit_sql(1)));
        relay_set_at(server, "COMMIT", RELAY_HOLD_REPLIES);

        assert_bounded(REPLY_MS, assert_commit(bank, TROTH_IN_DOUBT));

        assert_int_equal(bank->err.retry, TROTH_RETRY_NEVER);
        assert_int_equal(bank_balance(server, 1), OPENING_BALANCE + 10);
        relay_set(server, RELAY_PASS);
    }
    assert_transfer_works(bank, 2);
}

static void test_a_black_hole_at_begin_and_at_the_reconnect_is_bounded(void **state)
{
    struct bank *bank = *state;
    open_impatient(bank);
    EACH_SERVER (server) {
        assert_transfer_works(bank, 1 + (int)server);
        relay_set(server, RELAY_BLACK_HOLE);

        assert_bounded(REPLY_MS + CONNECT_MS, {
            bank_begin(bank, NULL);
            assert_false(session_transfer(bank->session, 3, 10));
            assert_commit(bank, TROTH_ROLLED_BACK);
        });

        assert_string_equal(bank->err.resource, server_name(server));
        assert_int_equal(bank->err.retry, TROTH_RETRY_LATER);
        relay_set(server, RELAY_PASS);
    }
    assert_transfer_works(bank, 3);
}

static void test_a_black_hole_at_each_ending_is_bounded_and_heals(void **state)
{
    static const struct {
        const char *word;
        troth_result (*call)(troth_session *, troth_error *);
        troth_result result;
        int moved;
    } endings[] = {
        {"PREPARE", troth_commit, TROTH_ROLLED_BACK, 0},
        {"COMMIT", troth_commit, TROTH_OK, 10},
        {"ROLLBACK", troth_rollback, TROTH_OK, 0},
    };
    struct bank *bank = *state;
    int account = 0;
    open_impatient(bank);
    for (size_t i = 0; i < sizeof endings / sizeof endings[0]; i++) {
        EACH_SERVER (server) {
            begin_transfer(bank, ++account, 0);
            relay_set_at(server, endings[i].word, RELAY_BLACK_HOLE);

            assert_bounded(REPLY_MS, assert_result(endings[i].call(bank->session, &bank->err),
                                                   endings[i].result, &bank->err));

            assert_true(is_unlocked(other_server(server), account));
            assert_false(is_unlocked(server, account));
            relay_set(server, RELAY_PASS);
            assert_heals_to(account, endings[i].moved);
        }
    }
}

/* Nobody reads the replies of such a commit, so only the watchdog can notice that one never arrived. */
static void test_an_early_returning_commit_is_taken_over_while_the_application_is_idle(void **state)
{
    configure_through_relays(*state, "");
    assert_int_equal(tx_open(), TX_OK);
    assert_int_equal(tx_set_commit_return(TX_COMMIT_DECISION_LOGGED), TX_OK);
    EACH_SERVER (server) {
        assert_int_equal(tx_begin(), TX_OK);
        assert_true(session_transfer(troth_tx_session(), 1 + (int)server, 10));
        relay_set_at(server, "COMMIT", RELAY_CUT);

        assert_int_equal(tx_commit(), TX_OK);

        assert_eventually(relay_mode(server) == RELAY_CUT, HEALING_MS);
        assert_int_equal(server_prepared_count(server), 1);
        relay_set(server, RELAY_PASS);
        assert_heals_to(1 + (int)server, 10);
    }
}

static void test_a_black_hole_at_close_and_at_open_is_bounded(void **state)
{
    struct bank *bank = *state;
    open_impatient(bank);
    begin_transfer(bank, 1, 0);
    EACH_SERVER (server)
        relay_set(server, RELAY_BLACK_HOLE);

    assert_bounded(REPLY_MS + 2 * PASS_MS, bank_close(bank)); /* The pass under way, and a last one. */
    assert_bounded(PASS_MS, bank_open(bank));

    EACH_SERVER (server)
        relay_set(server, RELAY_PASS);
    assert_transfer_works(bank, 1);
}

static void test_a_live_process_settles_a_dead_neighbour_within_two_seconds(void **state)
{
    struct victim decided = {.account = 1, .step = STEP_DECIDED};
    struct victim undecided = {.account = 2, .step = STEP_PREPARED};
    victim_stop(&decided);
    victim_stop(&undecided);
    bank_open(*state);

    victim_kill_stopped(&decided);
    assert_eventually(prepared_count() == 2, TAKEOVER_MS + SLACK_MS);
    victim_kill_stopped(&undecided);
    assert_eventually(prepared_count() == 0, TAKEOVER_MS + SLACK_MS);

    assert_moved(1, VICTIM_AMOUNT);
    assert_moved(2, 0);
}

static void test_an_idle_process_sends_the_servers_nothing(void **state)
{
    struct bank *bank = *state;
    configure_through_relays(bank, "");
    bank_open(bank);
    assert_transfer_works(bank, 1);
    int before = relay_traffic(ORDERS) + relay_traffic(BILLING);

    test_sleep_ms(2500);

    assert_true(before > 0);
    assert_int_equal(relay_traffic(ORDERS) + relay_traffic(BILLING), before);
}

static void roll_back_by_hand(enum server server)
{
    struct shell shell;
    shell_run(&shell,
              "s='%s/scripts/sandbox'; \"$s\" sql %s \"ROLLBACK PREPARED '$(\"$s\" sql %s 'TABLE "
              "pg_prepared_xacts' | cut -d'|' -f2)'\"",
              SOURCE_DIRECTORY, server_name(server), server_name(server));
}

static void assert_mixed_until_forgotten(struct bank *bank)
{
    char id[TROTH_ID_SIZE];
    troth_outcome outcome;
    memcpy(id, troth_id(bank->session), sizeof id);
    bank_close(bank);
    bank_open(bank);
    assert_result(troth_lookup(bank->tm, id, &outcome, &bank->err), TROTH_OK, &bank->err);
    assert_int_equal(outcome, TROTH_OUTCOME_MIXED);
    assert_troth(bank, "recover", 1, text("troth forget %s", id));
    assert_transfer_works(bank, 2);

    assert_troth(bank, text("forget %s", id), 0, "");

    assert_troth(bank, "status", 0, "");
    bank_close(bank);
    assert_troth(bank, "recover", 0, "");
}

static void test_a_branch_rolled_back_by_hand_is_reported_until_forgotten(void **state)
{
    struct bank *bank = *state;
    bank_open(bank);
    begin_transfer(bank, 1, 0);
    once_decided(roll_back_by_hand, ORDERS);

    assert_commit(bank, TROTH_MIXED);

    assert_mixed_until_forgotten(bank);
}

static void test_a_stray_commit_is_reported_until_forgotten(void **state)
{
    struct bank *bank = *state;
    bank_open(bank);
    begin_transfer(bank, 1, 0);
    (void)session_run(bank->session, ORDERS, "COMMIT");

    assert_commit(bank, TROTH_MIXED);

    assert_mixed_until_forgotten(bank);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        fault_test(test_a_database_killed_in_the_second_phase_is_finished_when_it_returns),
        fault_test(test_tx_calls_a_lost_second_phase_a_hazard_and_finishes_it),
        fault_test(test_an_idle_connection_that_died_is_replaced_at_begin),
        fault_test(test_a_lost_reply_to_a_one_phase_commit_is_in_doubt),
        fault_test(test_a_black_hole_at_begin_and_at_the_reconnect_is_bounded),
        fault_test(test_a_black_hole_at_each_ending_is_bounded_and_heals),
        fault_test(test_an_early_returning_commit_is_taken_over_while_the_application_is_idle),
        fault_test(test_a_black_hole_at_close_and_at_open_is_bounded),
        fault_test(test_a_live_process_settles_a_dead_neighbour_within_two_seconds),
        fault_test(test_an_idle_process_sends_the_servers_nothing),
        fault_test(test_a_branch_rolled_back_by_hand_is_reported_until_forgotten),
        fault_test(test_a_stray_commit_is_reported_until_forgotten),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
