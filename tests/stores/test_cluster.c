/* Decisions in etcd, while its members fail. */
#include "tests/stores/stores.h"
#include "tests/stores/traffic.h"

enum { PROGRESS = 100, ELECTION_LIMIT_MS = 30000 };

static int set_up(void **state)
{
    int status = bank_set_up(state);
    store_use(*state, IN_ETCD);
    return status;
}

static int tear_down(void **state)
{
    cluster_up();
    return stores_tear_down(state);
}

#define cluster_test(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

static void await_progress(void)
{
    int goal = traffic_committed() + PROGRESS;
    assert_eventually(traffic_committed() >= goal, ELECTION_LIMIT_MS);
}

static void assert_books_are_clean(struct bank *bank)
{
    traffic_audit();
    bank_close(bank);
    assert_eventually(bank_troth(bank, "recover") == 0, HEALING_MS);
}

static void test_traffic_goes_on_when_the_leader_is_lost(void **state)
{
    struct bank *bank = *state;
    bank_open(bank);
    traffic_start(bank->tm, ENDLESSLY);
    await_progress();

    /* Twice, so that the member which the process talks to is likely to be among them. */
    for (int round = 0; round < 2; round++) {
        int leader = cluster_leader();
        cluster_kill(leader);
        int64_t killed_ms = test_now_ms();
        await_progress();
        print_message("%d more commits %d ms after member %d was killed; %d rolled back so far\n", PROGRESS,
                      (int)(test_now_ms() - killed_ms), leader, traffic_failed());
        cluster_start(leader);
    }

    assert_books_are_clean(bank);
}

static void test_nothing_commits_without_a_quorum_and_all_is_settled_once_it_is_back(void **state)
{
    struct bank *bank = *state;
    bank_configure(bank, "server_timeout = 1s", NULL);
    bank_open(bank);
    traffic_start(bank->tm, ENDLESSLY);
    await_progress();

    cluster_kill(2);
    cluster_kill(3);
    int committed = traffic_committed();

    /* Each thread may have had one decision that was durable already. */
    assert_troth(bank, "recover", 3, "decision store");
    test_sleep_ms(1000);
    assert_in_range(traffic_committed() - committed, 0, TRAFFIC_THREADS);
    cluster_up();
    await_progress();
    assert_books_are_clean(bank);
}

/* Fails if a thread had to reconnect, as after a slow pipeline, since it then waits before it prepares. */
static bool hold_every_thread_at_its_decision(void)
{
    relay_set(SPARE_RELAY, RELAY_BLACK_HOLE);
    for (int64_t until_ms = test_now_ms() + 2000; test_now_ms() < until_ms; test_sleep_ms(10)) {
        if (prepared_count() == 2 * TRAFFIC_THREADS)
            return true;
    }
    relay_set(SPARE_RELAY, RELAY_PASS);
    await_progress();
    return false;
}

static void test_concurrent_decisions_share_a_request(void **state)
{
    struct bank *bank = *state;
    int port;
    relay_start_on(SPARE_RELAY, loopback_listen(&port), etcd_member_port(1));
    bank_use_store(bank, etcd_url_at(bank, "127.0.0.1", port));
    bank_open(bank);
    traffic_start(bank->tm, ENDLESSLY);
    /* A thread asks the store before it prepares on new connections, so each must have committed once. */
    assert_eventually(server_number(ORDERS, text("SELECT count(*) FROM accounts WHERE balance <> %d",
                                                 OPENING_BALANCE)) == TRAFFIC_THREADS,
                      HEALING_MS);

    assert_eventually(hold_every_thread_at_its_decision(), 4L * HEALING_MS);
    long long revision = etcd_number("any", "Revision"); /* Each request that writes adds one. */
    int committed = traffic_committed();
    traffic_wind_down();
    relay_set(SPARE_RELAY, RELAY_PASS);
    traffic_stop();

    long long write_count = etcd_number("any", "Revision") - revision;
    print_message("%d decisions took %lld writes, forgetting included\n", TRAFFIC_THREADS, write_count);
    assert_in_range(write_count, 1, TRAFFIC_THREADS / 2);
    assert_int_equal(traffic_committed() - committed, TRAFFIC_THREADS);
    traffic_audit();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cluster_test(test_concurrent_decisions_share_a_request),
        cluster_test(test_traffic_goes_on_when_the_leader_is_lost),
        cluster_test(test_nothing_commits_without_a_quorum_and_all_is_settled_once_it_is_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
