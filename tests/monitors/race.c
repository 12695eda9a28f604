/*
 * race COUNT - commit from a second process while the first lets go of the branch, COUNT times in each of
 * three ways, on the sandbox's billing server. Every XA_OK must come with a visible row, and every commit
 * that the server lost must be reported, and must succeed once the server has been restarted.
 */
#include "tests/monitors/peer.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { LOST_LIMIT = 4096, PATIENCE_MS = 20000, LOST_AFTER_TRIES = 20 };

static long round_count;
static volatile sig_atomic_t interrupted;

static struct tally {
    MYSQL *observer;
    int account; /* Each round credits a new one, since a lost commit keeps its row locked. */
    int committed, never_prepared, lost_count;
    int lost[LOST_LIMIT];
} tally;

static XID xid_of(int account)
{
    XID xid = {.formatID = 42, .gtrid_length = 12, .bqual_length = 1};
    snprintf(xid.data, sizeof xid.data, "race%08db", account);
    return xid;
}

static bool is_credited(int account)
{
    assert_int_equal(
        mysql_query(tally.observer, text("SELECT 1 FROM accounts WHERE id = %d AND balance > 0", account)),
        0);
    MYSQL_RES *result = mysql_store_result(tally.observer);
    bool found = mysql_num_rows(result) == 1;
    mysql_free_result(result);
    return found;
}

/* Commit as eagerly as any monitor could. A lost commit is one that stays XAER_RMFAIL. */
static void commit_and_check(XID *xid, bool is_prepared)
{
    int64_t give_up_ms = test_now_ms() + PATIENCE_MS;
    int failures = 0;
    int code;
    while ((code = subject->xa->xa_commit_entry(xid, RMID, TMNOFLAGS)) == XA_RETRY ||
           (code == XAER_RMFAIL && ++failures < LOST_AFTER_TRIES)) {
        assert_true(test_now_ms() < give_up_ms);
        if (code == XAER_RMFAIL)
            test_sleep_ms(5);
    }
    if (is_credited(tally.account) != (code == XA_OK))
        fail_msg("round %d: xa_commit gave %d, but the row says otherwise", tally.account, code);
    if (code == XAER_RMFAIL) {
        assert_contains(subject->error(), "still holds its locks");
        assert_true(tally.lost_count < LOST_LIMIT);
        tally.lost[tally.lost_count++] = tally.account;
    } else if (code == XAER_NOTA && !is_prepared) {
        tally.never_prepared++;
    } else {
        assert_xa(code, XA_OK);
        tally.committed++;
    }
}

static void race_end(struct peer **worker, XID *xid)
{
    peer_send(*worker, END, xid, TMSUCCESS);
    commit_and_check(xid, true);
    assert_int_equal(peer_await(*worker), XA_OK);
}

static void race_kill(struct peer **worker, XID *xid)
{
    peer_send(*worker, END, xid, TMSUCCESS);
    usleep((useconds_t)(tally.account * 37 % 600)); /* Before, during and after its prepare. */
    kill((*worker)->pid, SIGKILL);
    commit_and_check(xid, false);
    peer_stop(*worker);
    *worker = peer_start(PROCESS);
}

static void race_disconnect(struct peer **worker, XID *xid)
{
    assert_peer(*worker, END, xid, TMSUCCESS, XA_OK);
    assert_peer(*worker, PREPARE, xid, TMNOFLAGS, XA_OK);
    peer_send(*worker, CLOSE, NULL, TMNOFLAGS);
    commit_and_check(xid, true);
    assert_int_equal(peer_await(*worker), XA_OK);
    assert_peer(*worker, OPEN, NULL, TMNOFLAGS, XA_OK);
}

static void create_empty_accounts(void)
{
    assert_true(my_run(tally.observer, "TRUNCATE accounts") && my_run(tally.observer, "BEGIN"));
    for (int id = 1; id <= round_count; id++)
        assert_true(my_run(tally.observer, text("INSERT INTO accounts VALUES (%d, 0)", id)));
    assert_true(my_run(tally.observer, "COMMIT"));
}

static void commit_the_lost(void)
{
    server_kill(BILLING);
    server_start(BILLING);
    for (int i = 0; i < tally.lost_count; i++) {
        XID xid = xid_of(tally.lost[i]);
        assert_call(commit, &xid, TMNOFLAGS, XA_OK);
    }
}

static void race(const char *name, enum switch_style style, void (*round)(struct peer **, XID *))
{
    assert_xa(monitor_close(RMID), XA_OK);
    choose_switch(BILLING, style);
    assert_xa(monitor_open(server_url(BILLING), RMID), XA_OK);
    tally = (struct tally){.observer = server_connect_billing()};
    create_empty_accounts();
    struct peer *worker = peer_start(PROCESS);

    for (tally.account = 1; tally.account <= round_count && !interrupted; tally.account++) {
        XID xid = xid_of(tally.account);
        peer_begin(worker, &xid, TMNOFLAGS, tally.account);
        round(&worker, &xid);
    }
    mysql_close(tally.observer);
    if (tally.lost_count > 0)
        commit_the_lost();

    assert_int_equal(server_number(BILLING, "SELECT SUM(balance) FROM accounts"),
                     (tally.committed + tally.lost_count) * AMOUNT);
    assert_int_equal(server_prepared_count(BILLING), 0);
    printf("%s: %d rounds, %d committed, %d never prepared, %d lost and committed after a restart\n", name,
           tally.account - 1, tally.committed, tally.never_prepared, tally.lost_count);
    fflush(stdout);
}

static void test_a_commit_that_races_xa_end_is_truthful(void **state)
{
    (void)state;
    race("xa_end", TMS, race_end);
    assert_int_equal(tally.lost_count, 0);
}

static void test_a_commit_that_races_a_killed_worker_is_truthful(void **state)
{
    (void)state;
    race("killed worker", TMS, race_kill);
}

static void test_a_commit_that_races_a_plain_disconnect_is_truthful(void **state)
{
    (void)state;
    race("plain disconnect", PLAIN, race_disconnect);
}

/* A long run that is cut short still checks and reports what it did. */
static void interrupt(int signal_number)
{
    (void)signal_number;
    interrupted = 1;
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        peer_test(test_a_commit_that_races_a_plain_disconnect_is_truthful),
        peer_test(test_a_commit_that_races_xa_end_is_truthful),
        peer_test(test_a_commit_that_races_a_killed_worker_is_truthful),
    };
    if (argc < 2 || argc > 3 || (round_count = strtol(argv[1], NULL, 10)) <= 0) {
        fputs("usage: race COUNT ['*plain*' | '*xa_end*' | '*killed*']\n", stderr);
        return 2;
    }
    sigaction(SIGTERM, &(struct sigaction){.sa_handler = interrupt, .sa_flags = SA_RESTART}, NULL);
    cmocka_set_test_filter(argc == 3 ? argv[2] : "*");
    setenv("TROTH_XA_TRACE", "none", 1);
    choose_switch(BILLING, TMS);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
