/* The bank soak. Usage: test_soak [KILLS [SEED [STORE]]] */
#include "tests/soak/soak.h"
#include "tests/support/child.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

enum { SETTLE_LIMIT_MS = 30000 };

static long kills = 90; /* One deck. */
static unsigned long seed = 1;
static enum store store;

static int set_up(void **state)
{
    static struct soak soak;
    void *bank = NULL;
    int status = bank_set_up(&bank);
    soak = (struct soak){
        .bank = bank, .store = store, .random = {0, (unsigned short)seed, (unsigned short)(seed >> 16)}};
    *state = &soak;
    store_use(soak.bank, store);
    /* Shorter than the longest stop, so that some transactions expire while their process is stopped. */
    bank_configure(soak.bank, "timeout = 1s", NULL);
    audit_create_tables();
    soak.journal = shared_memory(sizeof *soak.journal);
    soak.log_fd = open(text("%s/log", soak.bank->directory), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    assert_true(soak.log_fd >= 0);
    return status;
}

static int tear_down(void **state)
{
    struct soak *soak = *state;
    const char *keep = getenv("TROTH_SOAK_KEEP");
    (void)nemesis_dismiss(soak);
    if (keep != NULL)
        shell_run(&soak->bank->shell, "cp -a '%s' '%s'", soak->bank->directory, keep);
    close(soak->log_fd);
    return bank_tear_down(&(void *){soak->bank});
}

/* Every worker is dead, but one whose etcd member has just died too passes for running until its lease ends.
 */
static bool is_settled(const struct shell *recovery)
{
    return recovery->status == 0 && strstr(recovery->output, "in progress") == NULL;
}

static void recover(struct soak *soak)
{
    struct bank *bank = soak->bank;
    int64_t give_up_ms = test_now_ms() + SETTLE_LIMIT_MS;
    do {
        bank_troth(bank, "recover");
        dprintf(soak->log_fd, "%s", bank->shell.output);
    } while (!is_settled(&bank->shell) && test_now_ms() < give_up_ms);
    if (!is_settled(&bank->shell))
        fail_msg("troth recover: %s", bank->shell.output);
}

/* The log's lines that report a settled branch, as "ID RESOURCE", go through `filter` and are counted. */
static long count_settled(struct soak *soak, const char *how, const char *filter)
{
    struct shell *shell = &soak->bank->shell;
    shell_run(shell,
              "sed -nE -e 's/^recovery: transaction ([^ ]+): resource \"([a-z]+)\": .*%s.*/\\1 \\2/p'"
              " -e 's/^%s +([^ ]+) on ([a-z]+):.*/\\1 \\2/p' '%s/log' | %s | wc -l",
              how, how, soak->bank->directory, filter);
    return strtol(shell->output, NULL, 10);
}

static void report(const struct audit *audit)
{
    static const char *const names[ANSWER_COUNT] = {
        [UNANSWERED] = "unanswered", [ACKNOWLEDGED] = "acknowledged",
        [REFUSED] = "refused",       [IN_DOUBT] = "in doubt",
        [MIXED] = "mixed",
    };
    for (enum answer answer = 0; answer < ANSWER_COUNT; answer++)
        print_message("%9ld transfers %s, of which %ld are on both servers\n", audit->answers[answer],
                      names[answer], audit->present[answer]);
    for (unsigned way = 0; way < way_count; way++)
        print_message("%9ld acknowledged by %s\n", audit->acknowledged_by_way[way], ways[way].name);
    print_message("%9ld transfers on one server only\n", audit->half_done);
}

static void assert_promises_kept(const struct audit *audit)
{
    assert_int_equal(audit->half_done, 0);
    assert_int_equal(audit->present[ACKNOWLEDGED], audit->answers[ACKNOWLEDGED]);
    assert_int_equal(audit->present[REFUSED], 0);
    assert_int_equal(audit->answers[MIXED], 0);
    assert_balances_match_transfers();
    assert_int_equal(server_prepared_count(ORDERS), 0);
    assert_int_equal(server_prepared_count(BILLING), 0);
}

/* A soak in which nothing happened would keep every promise too. */
static void assert_it_was_a_trial(const struct soak *soak, const struct audit *audit)
{
    assert_true(nemesis_dealt_every_fault(soak));
    for (unsigned way = 0; way < way_count; way++)
        assert_true(audit->acknowledged_by_way[way] > 0);
    assert_true(audit->answers[ACKNOWLEDGED] > kills);
    assert_true(audit->answers[REFUSED] > 0);
    assert_in_range(audit->present[UNANSWERED], 1, audit->answers[UNANSWERED] - 1);
}

static void test_money_is_neither_made_nor_lost_whatever_is_killed(void **state)
{
    struct soak *soak = *state;
    int64_t started_ms = test_now_ms();
    print_message("seed %lu, decisions in %s\n", seed, store_name(store));

    nemesis_run(soak, kills);
    assert_true(nemesis_dismiss(soak));
    recover(soak);
    /* A commit that MariaDB acknowledged but lost comes back, prepared, only when it restarts. */
    long hidden = audit_transfers(soak->journal).half_done;
    EACH_SERVER (server) {
        server_kill(server);
        server_start(server);
    }
    recover(soak);

    struct audit audit = audit_transfers(soak->journal);
    long committed = count_settled(soak, "committed", "cat");
    long rolled_back = count_settled(soak, "rolled back", "cat");
    print_message("%9ld seconds\n", (long)(test_now_ms() - started_ms) / 1000);
    nemesis_report(soak);
    report(&audit);
    print_message("%9ld branches committed by recovery, and %ld rolled back\n", committed, rolled_back);
    print_message("%9ld commits that billing acknowledged, lost, and needed again; %ld at the last restart\n",
                  count_settled(soak, "committed", "grep billing | sort | uniq -d"), hidden);
    assert_promises_kept(&audit);
    assert_true(hidden == 0 || billing_is_mariadb());
    assert_it_was_a_trial(soak, &audit);
    assert_true(committed > 0 && rolled_back > 0);
}

int main(int argc, char **argv)
{
    if (argc > 1)
        kills = strtol(argv[1], NULL, 10);
    if (argc > 2)
        seed = strtoul(argv[2], NULL, 10);
    (void)setvbuf(stdout, NULL, _IOLBF, 0);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(test_money_is_neither_made_nor_lost_whatever_is_killed, set_up,
                                        tear_down),
    };
    if (argc > 3) {
        store = store_named(argv[3]);
        return store == STORE_COUNT ? EXIT_FAILURE : cmocka_run_group_tests(tests, NULL, NULL);
    }
    int failed_count = 0;
    for (store = IN_DIRECTORY; store < STORE_COUNT; store++) /* One of each kind. */
        failed_count += store == IN_BILLING ? 0 : cmocka_run_group_tests(tests, NULL, NULL);
    return failed_count;
}
