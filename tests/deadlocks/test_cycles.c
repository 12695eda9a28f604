/* One deadlock at a time: who gives way, how soon, and what is left alone. */
#include "tests/deadlocks/parties.h"

enum { LONG_WAIT_MS = 900 };

static void test_a_cycle_between_threads_is_broken_through_each_interface(void **state)
{
    struct bank *bank = *state;
    bank_open(bank);
    for (enum style style = NATIVE; style <= BATCH_TAIL; style++) {
        cross(orders_1, billing_1, style, bank->tm);
        assert_cycle_is_broken(2);
    }
    EACH_SERVER (server)
        assert_int_equal(bank_balance(server, 1), OPENING_BALANCE + 3);
}

static bool is_broken_in_time(void)
{
    cross(orders_1, billing_1, NATIVE, NULL);
    start(2);
    meeting->go = true;
    int64_t closed_ms = test_now_ms();
    return assert_one_gives_way(2, closed_ms)->ended_ms - closed_ms <= PROMISED_MS;
}

static void test_a_cycle_between_processes_is_broken_within_the_promise(void **state)
{
    (void)state;
    assert_eventually(is_broken_in_time(), 20000);
}

/* Returns its URL. */
static const char *create_plain_user(void)
{
    server_run(BILLING, "DROP USER IF EXISTS plain");
    server_run(BILLING, "CREATE USER plain IDENTIFIED BY 'plain'");
    server_run(BILLING, "GRANT SELECT, UPDATE ON billing.* TO plain");
    if (!billing_is_mariadb())
        server_run(BILLING, "GRANT XA_RECOVER_ADMIN ON *.* TO plain");
    return text("mysql://plain:plain@127.0.0.1:%d/billing", server_port(BILLING));
}

static void use_plain_user(struct bank *bank)
{
    const char *url = create_plain_user();
    bank_configure(bank, "",
                   text("%s%s%s", resource_section("orders", server_url(ORDERS)),
                        resource_section("billing", url), resource_section("billing_twin", url)));
}

static void test_a_cycle_is_broken_where_the_server_hides_its_waits_and_doctor_says_so(void **state)
{
    struct bank *bank = *state;
    assert_troth(bank, "doctor", 0, "it shows who waits for locks");
    use_plain_user(bank);
    assert_troth(bank, "doctor", 0, "it does not show this user who waits for locks");
    assert_troth(bank, "doctor", 0, "`GRANT PROCESS ON *.* TO 'plain'@'%'`");

    cross(orders_1, billing_1, NATIVE, NULL);
    assert_contains(assert_cycle_is_broken(2)->err.message, "presumably");
    cross(billing_1, (struct step){"billing_twin", BILLING, .account = 2}, NATIVE, NULL);
    assert_cycle_is_broken(2);
}

static void add_twins(struct bank *bank)
{
    bank_configure(bank, "",
                   text("%s%s%s%s", resource_section("orders", server_url(ORDERS)),
                        resource_section("billing", server_url(BILLING)),
                        resource_section("orders_twin", server_url(ORDERS)),
                        resource_section("billing_twin", server_url(BILLING))));
}

static void test_a_cycle_between_two_resources_on_one_server_is_broken(void **state)
{
    add_twins(*state);
    cross(orders_1, (struct step){"orders_twin", ORDERS, .account = 2}, NATIVE, NULL);
    assert_cycle_is_broken(2);
    cross(billing_1, (struct step){"billing_twin", BILLING, .account = 2}, NATIVE, NULL);
    assert_cycle_is_broken(2);
}

static void test_a_cycle_of_three_processes_has_one_victim(void **state)
{
    (void)state;
    const struct step orders_2 = {"orders", ORDERS, .account = 2};
    meeting->parties[0] = (struct party){.steps = {orders_1, billing_1}};
    meeting->parties[1] = (struct party){.steps = {billing_1, orders_2}};
    meeting->parties[2] = (struct party){.steps = {orders_2, orders_1}};
    start(3);
    meeting->go = true;
    assert_int_equal(await_all(3), 2);
    assert_int_equal(meeting->parties[2].result,
                     TROTH_OK); /* It uses one server, so ending it would be needless. */
}

static void test_a_cycle_through_another_applications_session_is_broken(void **state)
{
    (void)state;
    PGconn *stranger = server_connect_orders();
    assert_true(pq_run(stranger, "BEGIN; UPDATE accounts SET balance = 0 WHERE id = 2"));
    meeting->parties[0] = (struct party){.steps = {orders_1, billing_1}};
    meeting->parties[1] = (struct party){.steps = {billing_1, {"orders", ORDERS, .account = 2}}};
    start(2);
    assert_true(PQsendQuery(stranger, "UPDATE accounts SET balance = 0 WHERE id = 1; ROLLBACK"));
    meeting->go = true;

    const struct party *victim = assert_one_gives_way(2, test_now_ms());

    assert_contains(victim->err.message, text("server session %d", PQbackendPID(stranger)));
    PQfinish(stranger);
}

/* The second is prepared on billing while its prepare on orders waits to check a deferred constraint. */
static void test_a_cycle_through_a_prepared_branch_is_broken(void **state)
{
    (void)state;
    const struct step ticket = {"orders", ORDERS, .sql = "INSERT INTO tickets VALUES (1)"};
    server_run(
        ORDERS,
        "DROP TABLE IF EXISTS tickets; CREATE TABLE tickets (id int UNIQUE DEFERRABLE INITIALLY DEFERRED)");
    cross(ticket, billing_1, NATIVE, NULL);
    assert_cycle_is_broken(2);
    assert_int_equal(server_number(ORDERS, "SELECT count(*) FROM tickets"), 1);
    assert_int_equal(prepared_count(), 0);
    server_run(ORDERS, "DROP TABLE tickets");
}

/* Both have their connections, so the limit refuses only the detector's. */
static void assert_cycle_is_broken_with_no_connection_to_spare(struct bank *bank, bool in_one_process)
{
    server_run(ORDERS, "DROP ROLE IF EXISTS limited; CREATE ROLE limited LOGIN PASSWORD 'limited' IN ROLE "
                       "pg_read_all_data, pg_write_all_data");
    const char *billing_url = create_plain_user();
    bank_configure(bank, "",
                   text("%s%s",
                        resource_section("orders", text("postgresql://limited:limited@127.0.0.1:%d/orders",
                                                        server_port(ORDERS))),
                        resource_section("billing", billing_url)));
    if (in_one_process)
        bank_open(bank);
    cross(orders_1, billing_1, NATIVE, bank->tm);
    meeting->parties[0].start = meeting->parties[1].start = (const char *const[]){"orders", "billing", NULL};
    start(2);
    server_run(ORDERS, "ALTER ROLE limited CONNECTION LIMIT 0");
    server_run(BILLING, "ALTER USER plain WITH MAX_USER_CONNECTIONS 1");
    meeting->go = true;

    assert_one_gives_way(2, test_now_ms());

    EACH_SERVER (server)
        assert_int_equal(bank_balance(server, 1), OPENING_BALANCE + 1);
}

static void test_a_cycle_is_broken_when_the_servers_have_no_connection_to_spare(void **state)
{
    assert_cycle_is_broken_with_no_connection_to_spare(*state, true);
}

static void test_a_cycle_between_processes_is_broken_with_no_connection_to_spare(void **state)
{
    assert_cycle_is_broken_with_no_connection_to_spare(*state, false);
}

/* The first waits for a stranger on billing, and the second for the first on orders. */
static void assert_long_wait_is_left_alone(struct step second_holds)
{
    meeting->parties[0] = (struct party){.steps = {orders_1, billing_1}};
    meeting->parties[1] = (struct party){.steps = {second_holds, orders_1}};
    start(2);
    MYSQL *stranger = server_connect_billing();
    assert_true(my_run(stranger, "BEGIN") && my_run(stranger, update_of(billing_1)));
    meeting->go = true;
    test_sleep_ms(LONG_WAIT_MS);
    mysql_close(stranger);
    assert_int_equal(await_all(2), 2);
}

static void test_a_long_wait_that_is_no_deadlock_is_left_alone(void **state)
{
    assert_long_wait_is_left_alone((struct step){"billing", BILLING, .account = 2});
    use_plain_user(*state); /* Then it is sure only of those that keep one order. */
    assert_long_wait_is_left_alone((struct step){"orders", ORDERS, .account = 2});
}

static void test_a_cycle_is_broken_while_another_program_keeps_innodbs_cache_stale(void **state)
{
    (void)state;
    MYSQL *monitor = server_connect_billing();
    cross(orders_1, billing_1, NATIVE, NULL);
    start(2);
    assert_true(my_run(monitor, "SELECT count(*) FROM information_schema.innodb_trx"));
    meeting->go = true;
    assert_eventually(my_run(monitor, "SELECT count(*) FROM information_schema.innodb_trx") &&
                          meeting->parties[0].ended_ms != 0,
                      3000);
    assert_int_equal(await_all(2), 1);
    mysql_close(monitor);
}

static void test_an_open_transaction_that_waits_for_nothing_costs_no_connection(void **state)
{
    struct bank *bank = *state;
    static const char count_sql[] =
        "SELECT variable_value FROM %s.global_status WHERE variable_name = 'CONNECTIONS'";
    const char *schema = billing_is_mariadb() ? "information_schema" : "performance_schema";
    bank_begin_transfer(bank, 1);
    long long before = server_number(BILLING, text(count_sql, schema));

    test_sleep_ms(400);

    assert_int_equal(server_number(BILLING, text(count_sql, schema)), before + 1);
    assert_commit(bank, TROTH_OK);
}

/* MySQL shows its waits only through the performance schema, which the sandbox leaves off. */
static int show_waits(void **state)
{
    (void)state;
    if (!billing_is_mariadb()) {
        server_kill(BILLING);
        sandbox_run("start billing --performance-schema=1");
    }
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        bank_test(test_a_cycle_between_threads_is_broken_through_each_interface),
        bank_test(test_a_cycle_between_processes_is_broken_within_the_promise),
        bank_test(test_a_cycle_is_broken_where_the_server_hides_its_waits_and_doctor_says_so),
        bank_test(test_a_cycle_between_two_resources_on_one_server_is_broken),
        bank_test(test_a_cycle_of_three_processes_has_one_victim),
        bank_test(test_a_cycle_through_another_applications_session_is_broken),
        bank_test(test_a_cycle_through_a_prepared_branch_is_broken),
        bank_test(test_a_cycle_is_broken_when_the_servers_have_no_connection_to_spare),
        bank_test(test_a_cycle_between_processes_is_broken_with_no_connection_to_spare),
        bank_test(test_a_long_wait_that_is_no_deadlock_is_left_alone),
        bank_test(test_a_cycle_is_broken_while_another_program_keeps_innodbs_cache_stale),
        bank_test(test_an_open_transaction_that_waits_for_nothing_costs_no_connection),
    };
    return cmocka_run_group_tests(tests, show_waits, NULL);
}
