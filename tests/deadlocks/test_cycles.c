/* One deadlock at a time: who gives way, how soon, and what is left alone. */
#include "tests/support/bank.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <tx.h>
#include <unistd.h>

/* The promise is 500 ms. The rest is for a loaded machine. */
enum { BREAK_MS = 900, LONG_WAIT_MS = 900, MOST_STEPS = 2 };

enum style { NATIVE, TX, BATCH_TAIL };

struct step {
    const char *resource;
    enum server server;
    int account;
};

/* A transaction that takes its first row, meets the others, and then takes its second. */
struct party {
    struct step steps[MOST_STEPS];
    enum style style;
    troth_tm *tm; /* NULL: it runs in a process of its own. */

    pthread_t thread;
    pid_t pid;
    troth_result result;
    troth_error err;
    char id[TROTH_ID_SIZE];
    int64_t ended_ms;
};

/* Threads and processes share it. */
static struct meeting {
    struct party parties[3];
    atomic_int ready_count;
    atomic_bool go;
} * meeting;

static const struct step orders_1 = {"orders", ORDERS, 1};
static const struct step billing_1 = {"billing", BILLING, 1};

static const char *update_of(struct step step)
{
    return text("UPDATE accounts SET balance = balance + 1 WHERE id = %d", step.account);
}

static void take(troth_session *session, struct step step)
{
    if (step.server == ORDERS)
        (void)pq_run(troth_pq(session, step.resource), update_of(step));
    else
        (void)my_run(troth_mysql(session, step.resource), update_of(step));
}

static troth_result finish(struct party *party, troth_session *session)
{
    if (party->style == BATCH_TAIL) {
        troth_batch *batch;
        (void)troth_batch_new(&batch, NULL);
        troth_batch_add(batch, party->steps[1].resource, update_of(party->steps[1]), 1);
        troth_result result = troth_batch_commit(session, batch, NULL, &party->err);
        troth_batch_free(batch);
        return result;
    }
    take(session, party->steps[1]); /* It ignores the error, as a careless program would. */
    if (party->style == NATIVE)
        return troth_commit(session, &party->err);
    bool committed = tx_commit() == TX_OK;
    party->err = *troth_tx_error();
    return committed ? TROTH_OK : party->err.code;
}

static void *play(void *argument)
{
    struct party *party = argument;
    troth_tm *tm = party->tm;
    troth_session *session = NULL;
    if (party->style == TX && tx_open() == TX_OK && tx_begin() == TX_OK)
        session = troth_tx_session();
    else if ((tm != NULL || troth_open(NULL, &tm, NULL) == TROTH_OK) &&
             troth_session_open(tm, &session, NULL) == TROTH_OK)
        (void)troth_begin(session, &(troth_options){.timeout_ms = 8000}, NULL);
    memcpy(party->id, troth_id(session), sizeof party->id);
    take(session, party->steps[0]);
    meeting->ready_count++;
    while (!meeting->go)
        test_sleep_ms(1);
    party->result = finish(party, session);
    party->ended_ms = test_now_ms();
    if (party->style == TX)
        tx_close();
    return NULL;
}

static void start(int count)
{
    meeting->ready_count = 0;
    meeting->go = false;
    for (struct party *party = meeting->parties; party < meeting->parties + count; party++) {
        pid_t pid = party->tm == NULL ? fork() : -1;
        if (pid == 0) {
            play(party);
            _exit(0);
        }
        party->pid = pid;
        if (party->tm != NULL)
            assert_int_equal(pthread_create(&party->thread, NULL, play, party), 0);
    }
    assert_eventually(meeting->ready_count == count, 10000);
}

/* Returns how many committed. */
static int await_all(int count)
{
    int committed = 0;
    for (struct party *party = meeting->parties; party < meeting->parties + count; party++) {
        assert_int_equal(party->tm == NULL ? waitpid(party->pid, NULL, 0) - party->pid
                                           : pthread_join(party->thread, NULL),
                         0);
        committed += party->result == TROTH_OK;
    }
    return committed;
}

static const struct party *assert_one_gives_way(int count, int64_t since_ms)
{
    assert_int_equal(await_all(count), count - 1);
    const struct party *victim = meeting->parties;
    while (victim->result == TROTH_OK)
        victim++;
    assert_result(victim->result, TROTH_ROLLED_BACK, &victim->err);
    assert_contains(victim->err.message, "deadlock across databases");
    assert_int_equal(victim->err.retry, TROTH_RETRY_NOW);
    assert_in_range(victim->ended_ms - since_ms, 0, BREAK_MS);
    for (const struct party *other = meeting->parties; other < meeting->parties + count; other++) {
        assert_contains(victim->err.message, text("on \"%s", server_name(other->steps[1].server)));
        if (other != victim)
            assert_contains(victim->err.message, other->id);
    }
    return victim;
}

static void assert_cycle_is_broken(int count)
{
    start(count);
    meeting->go = true;
    assert_one_gives_way(count, test_now_ms());
}

static void cross(struct step first, struct step second, enum style style, troth_tm *tm)
{
    meeting->parties[0] = (struct party){.steps = {first, second}, .style = style, .tm = tm};
    meeting->parties[1] = (struct party){.steps = {second, first}, .style = style, .tm = tm};
}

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

static void test_a_cycle_between_processes_is_broken(void **state)
{
    (void)state;
    cross(orders_1, billing_1, NATIVE, NULL);
    assert_cycle_is_broken(2);
}

static void use_plain_user(struct bank *bank)
{
    server_run(BILLING, "CREATE USER IF NOT EXISTS plain IDENTIFIED BY 'plain'");
    server_run(BILLING, "GRANT SELECT, UPDATE ON billing.* TO plain");
    if (!billing_is_mariadb())
        server_run(BILLING, "GRANT XA_RECOVER_ADMIN ON *.* TO plain");
    const char *url = text("mysql://plain:plain@127.0.0.1:%d/billing", server_port(BILLING));
    bank_configure(
        bank, "",
        text("%s%s", resource_section("orders", server_url(ORDERS)), resource_section("billing", url)));
}

static void test_a_cycle_is_broken_where_the_server_hides_its_waits_and_doctor_says_so(void **state)
{
    struct bank *bank = *state;
    assert_troth(bank, "doctor", 0, "it shows who waits for locks");
    use_plain_user(bank);
    assert_troth(bank, "doctor", 0, "it does not show this user who waits for locks");

    cross(orders_1, billing_1, NATIVE, NULL);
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
    cross(orders_1, (struct step){"orders_twin", ORDERS, 2}, NATIVE, NULL);
    assert_cycle_is_broken(2);
    cross(billing_1, (struct step){"billing_twin", BILLING, 2}, NATIVE, NULL);
    assert_cycle_is_broken(2);
}

static void test_a_cycle_of_three_processes_has_one_victim(void **state)
{
    (void)state;
    const struct step orders_2 = {"orders", ORDERS, 2};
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
    meeting->parties[1] = (struct party){.steps = {billing_1, {"orders", ORDERS, 2}}};
    start(2);
    assert_true(PQsendQuery(stranger, "UPDATE accounts SET balance = 0 WHERE id = 1; ROLLBACK"));
    meeting->go = true;

    const struct party *victim = assert_one_gives_way(2, test_now_ms());

    assert_contains(victim->err.message, text("server session %d", PQbackendPID(stranger)));
    PQfinish(stranger);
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
    assert_long_wait_is_left_alone((struct step){"billing", BILLING, 2});
    use_plain_user(*state); /* Then it is sure only of those that keep one order. */
    assert_long_wait_is_left_alone((struct step){"orders", ORDERS, 2});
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

int main(void)
{
    meeting = mmap(NULL, sizeof *meeting, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    const struct CMUnitTest tests[] = {
        bank_test(test_a_cycle_between_threads_is_broken_through_each_interface),
        bank_test(test_a_cycle_between_processes_is_broken),
        bank_test(test_a_cycle_is_broken_where_the_server_hides_its_waits_and_doctor_says_so),
        bank_test(test_a_cycle_between_two_resources_on_one_server_is_broken),
        bank_test(test_a_cycle_of_three_processes_has_one_victim),
        bank_test(test_a_cycle_through_another_applications_session_is_broken),
        bank_test(test_a_long_wait_that_is_no_deadlock_is_left_alone),
        bank_test(test_a_cycle_is_broken_while_another_program_keeps_innodbs_cache_stale),
        bank_test(test_an_open_transaction_that_waits_for_nothing_costs_no_connection),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
