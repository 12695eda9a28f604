/* The process belongs to the application: the library leaves fork, exit, signals and output to it. */
#include "tests/faults/faults.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <tx.h>
#include <unistd.h>

static PGconn *kept_orders;
static MYSQL *kept_billing;

static void keep_handles(troth_session *session)
{
    kept_orders = troth_pq(session, "orders");
    kept_billing = troth_mysql(session, "billing");
}

static void assert_kept_handles_fail(void)
{
    assert_false(pq_run(kept_orders, "ROLLBACK"));
    assert_false(my_run(kept_billing, credit_sql(1)));
}

static void misuse_inherited_then_open(struct bank *bank)
{
    assert_kept_handles_fail();
    assert_false(session_transfer(bank->session, 1, 10));
    assert_commit(bank, TROTH_EUSAGE);
    troth_session_close(bank->session);
    bank_close(bank);
    bank_open(bank);
    assert_transfer_works(bank, 2);
    exit(0);
}

static void test_a_child_cannot_harm_its_parents_transaction_and_opens_its_own(void **state)
{
    struct bank *bank = *state;
    bank_open(bank);
    begin_transfer(bank, 1, 0);
    keep_handles(bank->session);

    assert_int_equal(run_in_child(bank, misuse_inherited_then_open), 0);

    assert_commit(bank, TROTH_OK);
    assert_moved(1, 10);
}

static void begin_tx_transfer(int account)
{
    assert_int_equal(tx_open(), TX_OK);
    assert_int_equal(tx_begin(), TX_OK);
    assert_true(session_transfer(troth_tx_session(), account, 10));
}

static void misuse_inherited_tx_then_open(struct bank *bank)
{
    (void)bank;
    assert_kept_handles_fail();
    assert_int_equal(tx_commit(), TX_PROTOCOL_ERROR);
    begin_tx_transfer(2);
    assert_int_equal(tx_commit(), TX_OK);
    assert_int_equal(tx_close(), TX_OK);
}

static void test_a_child_cannot_harm_its_parents_tx_transaction_and_opens_its_own(void **state)
{
    begin_tx_transfer(1);
    keep_handles(troth_tx_session());

    assert_int_equal(run_in_child(*state, misuse_inherited_tx_then_open), 0);

    assert_int_equal(tx_commit(), TX_OK);
    assert_moved(1, 10);
    assert_moved(2, 10);
}

static int lifeline[2]; /* The orphan lives until the test closes it. */

static void leave_an_orphan_and_die(enum server unused)
{
    (void)unused;
    if (fork() == 0) {
        close(lifeline[1]);
        _exit((int)read(lifeline[0], &(char){0}, 1));
    }
    raise(SIGKILL);
}

static void fork_and_die_committing(struct bank *bank)
{
    bank_open(bank);
    begin_transfer(bank, 1, 0);
    once_decided(leave_an_orphan_and_die, ORDERS);
    (void)troth_commit(bank->session, NULL);
}

static void test_a_surviving_child_does_not_hide_its_parents_death(void **state)
{
    assert_int_equal(pipe2(lifeline, O_CLOEXEC), 0);

    assert_int_equal(run_in_child(*state, fork_and_die_committing), SIGKILL);

    assert_troth(*state, "recover", 0, "committed");
    assert_moved(1, 10);
    close(lifeline[0]);
    close(lifeline[1]);
}

static void exit_inside_a_transaction(struct bank *bank)
{
    bank_open(bank);
    assert_transfer_works(bank, 1);
    begin_transfer(bank, 2, 0);
    exit(0);
}

static void exit_after_an_early_return(struct bank *bank)
{
    (void)bank;
    begin_tx_transfer(3);
    assert_int_equal(tx_set_commit_return(TX_COMMIT_DECISION_LOGGED), TX_OK);
    exit(tx_commit());
}

static void test_exit_without_close_keeps_what_was_committed_and_nothing_else(void **state)
{
    assert_int_equal(run_in_child(*state, exit_inside_a_transaction), 0);
    assert_heals_to(2, 0);
    assert_int_equal(run_in_child(*state, exit_after_an_early_return), 0);

    assert_troth(*state, "recover", 0, "");

    assert_moved(1, 10);
    assert_moved(3, 10);
}

/* Both the application and Troth write to sockets that are shut. */
static void write_to_dead_connections(struct bank *bank)
{
    begin_transfer(bank, 1, 0);
    keep_handles(bank->session);
    EACH_SERVER (server)
        server_reset(server);
    for (int attempt = 0; attempt < 3; attempt++)
        assert_kept_handles_fail();
    assert_commit(bank, TROTH_ROLLED_BACK);
    begin_transfer(bank, 1, 400);
    keep_handles(bank->session);
    assert_heals_to(1, 0);
    assert_kept_handles_fail();
    assert_commit(bank, TROTH_ROLLED_BACK);
    bank_close(bank);
}

static void handle_sigpipe(int unused)
{
    (void)unused;
}

/* These clients write without suppressing the signal, and rely on its being ignored. */
static bool client_needs_sigpipe_ignored(MYSQL *handle)
{
#ifdef MARIADB_PACKAGE_VERSION
    return mysql_get_ssl_cipher(handle) != NULL;
#else
    (void)handle;
    return true;
#endif
}

static int survive_dead_sockets(void (*chosen)(int))
{
    static struct bank bank;
    sigset_t blocked;
    signal(SIGPIPE, chosen);
    bank_open(&bank);
    bool ignored = chosen == SIG_DFL && client_needs_sigpipe_ignored(troth_mysql(bank.session, "billing"));

    write_to_dead_connections(&bank);

    assert_true(signal(SIGPIPE, SIG_DFL) == (ignored ? SIG_IGN : chosen));
    assert_int_equal(pthread_sigmask(SIG_BLOCK, NULL, &blocked), 0);
    assert_false(sigismember(&blocked, SIGPIPE));
    return 0;
}

/* In a new program, since a client library touches the signal only when it first starts. */
static void test_dead_sockets_do_not_kill_the_process_and_its_sigpipe_is_respected(void **state)
{
    struct bank *bank = *state;
    for (int handled = 0; handled <= 1; handled++) {
        if (shell_run(&bank->shell, "CMOCKA_TEST_ABORT=1 /proc/%d/exe %s", getpid(),
                      handled ? "handler" : "default") != 0)
            fail_msg("status %d: %s", bank->shell.status, bank->shell.output);
    }
}

static void log_to_file(void *file, troth_log_level level, const char *message)
{
    fprintf(file, "%d %s\n", level, message);
    fflush(file);
}

static void suffer_with_output_captured(struct bank *bank)
{
    troth_config *config;
    troth_tm *refused;
    int output = creat(text("%s/output", bank->directory), 0600);
    assert_true(dup2(output, STDOUT_FILENO) >= 0 && dup2(output, STDERR_FILENO) >= 0);
    assert_int_equal(troth_config_load(NULL, &config, NULL), TROTH_OK);
    FILE *log = fopen(text("%s/log", bank->directory), "we");
    troth_config_on_log(config, log_to_file, log);
    assert_int_equal(troth_open_config(config, &bank->tm, NULL), TROTH_OK);
    assert_int_equal(troth_session_open(bank->tm, &bank->session, NULL), TROTH_OK);
    begin_transfer(bank, 2, 0);
    (void)session_run(bank->session, ORDERS, "COMMIT");
    assert_commit(bank, TROTH_MIXED);
    write_to_dead_connections(bank);

    const char *wrong[] = {server_url_at(ORDERS, server_port(ORDERS), "absent"),
                           server_url_at(BILLING, server_port(BILLING), "absent"),
                           text("%s?nonsense", server_url(ORDERS)), text("%s?nonsense", server_url(BILLING))};
    for (size_t i = 0; i < sizeof wrong / sizeof wrong[0]; i++) {
        if (troth_config_set(config, "resource orders", "url", wrong[i], &bank->err) == TROTH_OK)
            assert_int_not_equal(troth_open_config(config, &refused, &bank->err), TROTH_OK);
        log_to_file(log, TROTH_LOG_ERROR, bank->err.message);
    }
    fflush(NULL);
}

static void test_nothing_is_printed_and_no_password_is_logged_or_stored(void **state)
{
    struct bank *bank = *state;

    int status = run_in_child(bank, suffer_with_output_captured);

    shell_run(&bank->shell, "cat '%s/output'", bank->directory);
    assert_string_equal(bank->shell.output, "");
    assert_int_equal(status, 0);
    shell_run(&bank->shell, "cd '%s' && grep -rlF %s .", bank->directory, sandbox_password());
    assert_string_equal(bank->shell.output, "./troth.ini\n");
    assert_int_equal(shell_run(&bank->shell, "grep heuristic '%s/log'", bank->directory), 0);
}

int main(int argc, char **argv)
{
    if (argc > 1)
        return survive_dead_sockets(strcmp(argv[1], "handler") == 0 ? handle_sigpipe : SIG_DFL);
    const struct CMUnitTest tests[] = {
        fault_test(test_a_child_cannot_harm_its_parents_transaction_and_opens_its_own),
        fault_test(test_a_child_cannot_harm_its_parents_tx_transaction_and_opens_its_own),
        fault_test(test_a_surviving_child_does_not_hide_its_parents_death),
        fault_test(test_exit_without_close_keeps_what_was_committed_and_nothing_else),
        fault_test(test_dead_sockets_do_not_kill_the_process_and_its_sigpipe_is_respected),
        fault_test(test_nothing_is_printed_and_no_password_is_logged_or_stored),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
