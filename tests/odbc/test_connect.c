/* Connecting through ODBC: URLs, refusals, passwords, and finding the socket. */
#include "tests/odbc/through_odbc.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#define ODD_PASSWORD "hunter2;}{@/+ =x"

static char odbc_directory[SCRATCH_PATH_SIZE];

static const char *data_source(const char *name, enum server server, const char *more)
{
    return text(
        "[%s]\nDriver=%s\nServername=127.0.0.1\nServer=127.0.0.1\nPort=%d\nDatabase=%s\nCommLog=0\n%s\n",
        name, odbc_driver_name(server), server_port(server), server_name(server), more);
}

/* Once for all tests, since unixODBC remembers the file's name. */
static int write_data_sources(void **state)
{
    (void)state;
    scratch_create(odbc_directory);
    const char *path = text("%s/odbc.ini", odbc_directory);
    const char *login =
        text("UID=troth\nPWD=%s\nUsername=troth\nPassword=%s", sandbox_password(), sandbox_password());
    write_file(path,
               text("%s%s%s", data_source("orders", ORDERS, login), data_source("billing", BILLING, login),
                    data_source("careless", ORDERS, text("%s\nProtocol=7.4-1", login))));
    return setenv("ODBCINI", path, 1);
}

static int remove_data_sources(void **state)
{
    (void)state;
    scratch_remove(odbc_directory);
    return 0;
}

static void assert_refused(const char *url, const char *reason)
{
    monitor_choose(ORDERS);
    assert_int_not_equal(monitor_open(url, RMID), XA_OK);
    assert_contains(subject->error(), reason);
    assert_null(strstr(subject->error(), "hunter2"));
    assert_null(strstr(subject->error(), sandbox_password()));
    assert_false(subject->run(RMID, "SELECT 1"));
}

static void test_a_data_source_name_is_enough(void **state)
{
    struct bank *bank = *state;
    bank_configure(bank, "",
                   "[resource orders]\nurl = odbc://orders\n[resource billing]\nurl = ODBC://billing\n");
    bank_open(bank);
    assert_transfer_works(bank, 1);
}

static void test_a_password_may_hold_any_punctuation(void **state)
{
    struct bank *bank = *state;
    server_run(ORDERS,
               "DROP ROLE IF EXISTS odd; CREATE ROLE odd SUPERUSER LOGIN PASSWORD '" ODD_PASSWORD "'");
    server_run(BILLING, "GRANT ALL ON billing.* TO odd@'%' IDENTIFIED BY '" ODD_PASSWORD "'");
    setenv("ODD_PASSWORD", ODD_PASSWORD, 1);
    bank_configure(bank, "",
                   "[resource orders]\nurl = odbc://odd:${ODD_PASSWORD}@orders\n"
                   "[resource billing]\nurl = odbc://odd:${ODD_PASSWORD}@billing\n");
    bank_open(bank);
    assert_transfer_works(bank, 1);
}

static void test_a_password_file_is_read_for_each_login(void **state)
{
    struct bank *bank = *state;
    const char *const passwords[] = {"first", ODD_PASSWORD};
    server_run(ORDERS, "DROP ROLE IF EXISTS odd; CREATE ROLE odd SUPERUSER LOGIN");
    bank_configure(
        bank, "",
        text("[resource orders]\nurl = odbc://odd@orders?password_file=%s/password\n"
             "[resource billing]\nurl = odbc:DSN=billing;PWD=stale;password_file=%s/password;UID=odd\n",
             bank->directory, bank->directory));
    for (int i = 0; i < 2; i++) {
        server_run(ORDERS, text("ALTER ROLE odd PASSWORD '%s'", passwords[i]));
        server_run(BILLING, text("GRANT ALL ON billing.* TO odd@'%%' IDENTIFIED BY '%s'", passwords[i]));
        write_file(text("%s/password", bank->directory), passwords[i]);
        EACH_SERVER (server)
            server_reset(server);
        if (i == 0)
            bank_open(bank);
        assert_transfer_works(bank, 1 + i);
    }
}

static void test_one_transaction_spans_odbc_and_a_native_driver(void **state)
{
    struct bank *bank = *state;
    bank_configure(
        bank, "",
        text("[resource orders]\nurl = %s\n[resource billing]\nurl = odbc://billing\n", server_url(ORDERS)));
    bank_open(bank);
    bank_begin(bank, NULL);
    assert_true(
        pq_run(troth_pq(bank->session, "orders"), "UPDATE accounts SET balance = balance - 5 WHERE id = 1"));
    assert_true(
        session_run(bank->session, BILLING, "UPDATE accounts SET balance = balance + 5 WHERE id = 1"));

    assert_commit(bank, TROTH_OK);

    assert_moved(1, 5);
}

static void test_a_bad_url_or_login_is_explained_without_the_password(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"odbc:", "URL is not valid"},
        {"odbc://", "URL is not valid"},
        {"odbc://troth:hunter2", "URL is not valid"},
        {"odbc://troth:hunter2@", "URL is not valid"},
        {"odbc://troth:hunter2@orders%00", "URL is not valid"},
        {"odbc://orders;PWD=hunter2", "URL is not valid"},
        {"odbc://orders%2", "URL is not valid"},
        {"odbc:DSN=orders;PWD={hunter2", "URL is not valid"},
        {"odbc:DSN=orders;PWD=x;hunter2", "URL is not valid"},
        {"odbc://troth:hunter2@absent", "Data source name not found"},
        {"odbc://troth:hunter2@orders", "authentication failed"},
        {"odbc://hunter2:hunter2@billing", "Access denied"},
        {"odbc:DRIVER=/absent/hunter2.so;PWD=hunter2", "Can't open lib"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        assert_refused(cases[i][0], cases[i][1]);
}

static void test_a_refused_login_has_its_codes(void **state)
{
    struct bank *bank = *state;
    EACH_SERVER (server) {
        const char *name = server_name(server);
        bank_configure(bank, "", resource_section(name, text("odbc://troth:hunter2@%s", name)));
        assert_result(troth_open(NULL, &bank->tm, &bank->err), TROTH_ERESOURCE, &bank->err);
        assert_string_equal(bank->err.sqlstate, server == ORDERS ? "08001" : "28000");
        assert_int_equal(bank->err.number, server == ORDERS ? 0 : 1045);
    }
}

static void test_a_data_source_cannot_have_errors_rolled_back_unasked(void **state)
{
    struct bank *bank = *state;
    bank_configure(bank, "", resource_section("orders", "odbc://careless"));
    bank_open(bank);
    bank_begin(bank, NULL);
    assert_false(session_run(bank->session, ORDERS, "SELECT 1 / 0"));

    assert_false(session_run(bank->session, ORDERS, "UPDATE accounts SET balance = 0"));

    assert_commit(bank, TROTH_ROLLED_BACK);
    assert_moved(1, 0);
}

static void test_an_unknown_database_is_refused_by_name(void **state)
{
    (void)state;
    assert_refused("odbc:DRIVER=" BUILD_DIRECTORY "/tests/odbc/.libs/stranger.so",
                   "the database is \"Stranger\"");
}

static void test_the_library_links_no_database_client(void **state)
{
    struct bank *bank = *state;
    assert_int_equal(shell_run(&bank->shell, "ldd '%s/.libs/libtroth-odbc.so'", BUILD_DIRECTORY), 0);
    assert_contains(bank->shell.output, "libodbc");
    assert_null(strstr(bank->shell.output, "libpq"));
    assert_null(strstr(bank->shell.output, "libmariadb"));
    assert_null(strstr(bank->shell.output, "libmysql"));
}

static atomic_bool stop_chattering;

/* Returns NULL unless its sockets were disturbed. */
static void *chatter(void *argument)
{
    const int *pair = argument;
    char byte = 0;
    while (!stop_chattering) {
        if (send(pair[0], &byte, 1, MSG_NOSIGNAL) != 1 || recv(pair[1], &byte, 1, 0) != 1)
            return argument;
    }
    return NULL;
}

static void test_a_busy_socket_of_the_applications_is_not_taken_for_the_connections(void **state)
{
    (void)state;
    int pair[2];
    pthread_t thread;
    void *disturbed;
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, pair), 0);
    assert_int_equal(pthread_create(&thread, NULL, chatter, pair), 0);
    monitor_choose(ORDERS);

    for (int round = 0; round < 20; round++) {
        assert_xa(monitor_open(odbc_url(round % 2 == 0 ? ORDERS : BILLING), RMID), XA_OK);
        assert_xa(monitor_close(RMID), XA_OK); /* This cuts whichever socket was found. */
    }

    stop_chattering = true;
    assert_int_equal(pthread_join(thread, &disturbed), 0);
    assert_null(disturbed);
    close(pair[0]);
    close(pair[1]);
}

enum { TELLER_COUNT = 32, TELLER_ROUNDS = 10 };

struct teller {
    pthread_t thread;
    troth_tm *tm;
    int account;
};

static void *tell(void *argument)
{
    const struct teller *teller = argument;
    troth_session *session;
    bool ok = troth_session_open(teller->tm, &session, NULL) == TROTH_OK;
    for (int round = 0; ok && round < TELLER_ROUNDS; round++)
        ok = troth_begin(session, NULL, NULL) == TROTH_OK && session_transfer(session, teller->account, 1) &&
             troth_commit(session, NULL) == TROTH_OK;
    troth_session_close(session);
    return NULL;
}

static void test_many_threads_connect_and_commit_at_once(void **state)
{
    struct bank *bank = *state;
    struct teller tellers[TELLER_COUNT];
    bank_open(bank);
    for (int i = 0; i < TELLER_COUNT; i++) {
        tellers[i] = (struct teller){.tm = bank->tm, .account = i + 1};
        assert_int_equal(pthread_create(&tellers[i].thread, NULL, tell, &tellers[i]), 0);
    }
    for (int i = 0; i < TELLER_COUNT; i++)
        assert_int_equal(pthread_join(tellers[i].thread, NULL), 0);

    for (int i = 0; i < TELLER_COUNT; i++)
        assert_moved(i + 1, TELLER_ROUNDS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        bank_test(test_a_data_source_name_is_enough),
        bank_test(test_a_password_may_hold_any_punctuation),
        bank_test(test_a_password_file_is_read_for_each_login),
        bank_test(test_one_transaction_spans_odbc_and_a_native_driver),
        bank_test(test_a_bad_url_or_login_is_explained_without_the_password),
        bank_test(test_a_refused_login_has_its_codes),
        bank_test(test_a_data_source_cannot_have_errors_rolled_back_unasked),
        bank_test(test_an_unknown_database_is_refused_by_name),
        bank_test(test_the_library_links_no_database_client),
        bank_test(test_a_busy_socket_of_the_applications_is_not_taken_for_the_connections),
        bank_test(test_many_threads_connect_and_commit_at_once),
    };
    return cmocka_run_group_tests(tests, write_data_sources, remove_data_sources);
}
