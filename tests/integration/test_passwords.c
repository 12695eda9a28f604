/* Passwords from a file or a callback, which change while the manager is open. */
#include "tests/integration/monitor.h"
#include "tests/integration/opening.h"

#include <stdatomic.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define FIRST SECRET "-1"
#define SECOND SECRET " is longer now, and has }; @&%41#"

static void set_password(enum server server, const char *password)
{
    server_run(server,
               text("ALTER USER cashier %s '%s'", server == ORDERS ? "PASSWORD" : "IDENTIFIED BY", password));
}

static void create_cashier(enum server server)
{
    server_run(server, "DROP USER IF EXISTS cashier");
    server_run(server, server == ORDERS ? "CREATE USER cashier SUPERUSER" : "CREATE USER cashier");
    if (server == BILLING)
        server_run(server, "GRANT ALL ON *.* TO cashier");
    set_password(server, FIRST);
}

static const char *cashier_url(enum server server, const char *query)
{
    return url_of(server, "cashier", "127.0.0.1", text("%s?%s", server_name(server), query));
}

static const char *file_url(enum server server)
{
    return cashier_url(server, text("password_file=%s", home_path("password")));
}

/* As Kubernetes does it: the file is a link through a link to a directory, and the latter is replaced. */
static void mount_secret(struct bank *bank, const char *password)
{
    bank_run(bank, text("cd %s && new=$(mktemp -d ..XXXXXX) && printf '%%s\\n' '%s' >$new/password && "
                        "ln -s $new ..next && mv -T ..next ..data && ln -sf ..data/password password",
                        home_path(""), password));
}

static void rotate(void)
{
    EACH_SERVER (server) {
        set_password(server, SECOND);
        server_reset(server);
    }
}

static bool transfers(struct bank *bank, int account)
{
    if (troth_begin(bank->session, NULL, &bank->err) != TROTH_OK)
        return false;
    (void)session_transfer(bank->session, account, 10);
    return troth_commit(bank->session, &bank->err) == TROTH_OK;
}

static void configure_cashiers(struct bank *bank, const char *orders_url, const char *billing_url)
{
    bank_configure(
        bank, "",
        text("%s%s", resource_section("orders", orders_url), resource_section("billing", billing_url)));
    EACH_SERVER (server)
        create_cashier(server);
}

static void test_a_file_rotates_under_kept_handles_and_a_table_store(void **state)
{
    struct bank *bank = *state;
    bank_use_store(bank, "resource:orders");
    configure_cashiers(bank, file_url(ORDERS), file_url(BILLING));
    mount_secret(bank, FIRST);
    bank_open(bank);
    assert_transfer_works(bank, 1);
    PGconn *orders = troth_pq(bank->session, "orders");
    MYSQL *billing = troth_mysql(bank->session, "billing");

    rotate();
    troth_session *early; /* The servers have the new password, and the file does not yet. */
    assert_result(troth_session_open(bank->tm, &early, &bank->err), TROTH_OK, &bank->err);
    EACH_SERVER (server) {
        assert_result(troth_begin(early, NULL, &bank->err), TROTH_OK, &bank->err);
        assert_false(session_run(early, server, "SELECT 1"));
        assert_result(troth_commit(early, &bank->err), TROTH_ROLLED_BACK, &bank->err);
        assert_int_equal(bank->err.retry, TROTH_RETRY_LATER);
    }
    troth_session_close(early);
    mount_secret(bank, SECOND);

    assert_eventually(transfers(bank, 2), 10000);
    assert_moved(2, 10);
    assert_ptr_equal(troth_pq(bank->session, "orders"), orders);
    assert_ptr_equal(troth_mysql(bank->session, "billing"), billing);
    assert_true(pq_run(orders, "SELECT 1"));
    assert_troth(bank, "status", 0, "");
}

static void write_client_files(const char *password)
{
    write_file(home_path("pgpass"), text("*:*:orders:cashier:%s\n", password));
    assert_int_equal(chmod(home_path("pgpass"), S_IRUSR | S_IWUSR), 0);
    write_file(home_path("my.cnf"), text("[client]\npassword = \"%s\"\n", password));
}

static void test_the_client_libraries_files_rotate_too(void **state)
{
    struct bank *bank = *state;
    configure_cashiers(bank,
                       text("postgresql://cashier@127.0.0.1:%d,localhost:%d/orders?passfile=%s",
                            server_port(ORDERS), server_port(ORDERS), home_path("pgpass")),
                       cashier_url(BILLING, text("option-file=%s", home_path("my.cnf"))));
    write_client_files(FIRST);
    bank_open(bank);
    assert_transfer_works(bank, 1);

    write_client_files(SECOND);
    rotate();

    assert_eventually(transfers(bank, 2), 10000);
    assert_moved(2, 10);
}

static void test_pgpass_can_differ_between_hosts(void **state)
{
    int port = server_port(ORDERS);
    create_cashier(ORDERS);
    write_file(home_path("pgpass"), "/nowhere:*:*:*:other\n127.0.0.1:*:*:*:" FIRST "\n");
    assert_int_equal(chmod(home_path("pgpass"), S_IRUSR | S_IWUSR), 0);
    assert_connects(*state, ORDERS,
                    text("postgresql://cashier@/orders?host=/nowhere,127.0.0.1&port=%d&passfile=%s", port,
                         home_path("pgpass")));
}

static _Atomic(const char *) token; /* NULL makes the callback fail. */

static bool give_token(void *context, const char *name, char *password, size_t size)
{
    const char *now = token;
    if (now != NULL && strcmp(name, context) == 0)
        (void)snprintf(password, size, "%s", now);
    return now != NULL;
}

static void test_a_callback_comes_first_and_may_fail_for_a_while(void **state)
{
    struct bank *bank = *state;
    static char orders[] = "orders";
    troth_config *config;
    configure_cashiers(bank, url_of(ORDERS, "cashier:stale", "127.0.0.1", "orders"), file_url(BILLING));
    mount_secret(bank, FIRST);
    token = FIRST;
    assert_ok(troth_config_load(NULL, &config, &bank->err));
    troth_config_on_password(config, give_token, orders);
    assert_ok(troth_open_config(config, &bank->tm, &bank->err));
    troth_config_free(config);
    assert_ok(troth_session_open(bank->tm, &bank->session, &bank->err));
    assert_transfer_works(bank, 1);

    token = NULL;
    mount_secret(bank, SECOND);
    rotate();
    assert_eventually(!transfers(bank, 2) && strstr(bank->err.message, "password callback failed") != NULL,
                      10000);
    assert_int_equal(bank->err.retry, TROTH_RETRY_LATER);

    token = SECOND;
    assert_eventually(transfers(bank, 2), 10000);
    assert_moved(2, 10);
}

static void test_an_open_string_can_name_a_file(void **state)
{
    mount_secret(*state, FIRST);
    EACH_SERVER (server) {
        create_cashier(server);
        monitor_choose(server);
        assert_xa(monitor_open(file_url(server), RMID), XA_OK);
        XID xid = xid_numbered(1);
        assert_xa(monitor_work(&xid, 1, TMSUCCESS), XA_OK);
        assert_call(commit, &xid, TMONEPHASE, XA_OK);
        assert_xa(monitor_close(RMID), XA_OK);
        assert_credited(1, 1);
    }
}

static void test_a_file_is_read_as_editors_save_it(void **state)
{
    const char *const forms[] = {FIRST, FIRST "\r\n", "\xef\xbb\xbf" FIRST "\r\n", "\n" FIRST "\n\n"};
    create_cashier(BILLING);
    (void)unlink(home_path("password"));
    for (size_t i = 0; i < sizeof forms / sizeof *forms; i++) {
        write_file(home_path("password"), forms[i]);
        assert_connects(*state, BILLING, file_url(BILLING));
    }
}

static void test_a_refused_login_has_its_codes_and_tells_of_spaces_in_the_file(void **state)
{
    struct bank *bank = *state;
    (void)unlink(home_path("password"));
    EACH_SERVER (server) {
        create_cashier(server);
        write_file(home_path("password"), SECOND "\n");
        assert_open_fails(bank, server, file_url(server), TROTH_ERESOURCE, "cashier");
        assert_null(strstr(bank->err.message, "space"));

        write_file(home_path("password"), FIRST " \n");
        assert_open_fails(bank, server, file_url(server), TROTH_ERESOURCE, "ends with a space");
        assert_string_equal(bank->err.sqlstate, server == ORDERS ? "28P01" : "28000");
        assert_int_equal(bank->err.number, server == ORDERS ? 0 : 1045);

        set_password(server, FIRST " ");
        assert_connects(bank, server, file_url(server));
    }
}

static void test_a_path_may_hold_spaces_and_other_alphabets(void **state)
{
    static const char name[] = "mot de passe cach\xc3\xa9";
    write_file(home_path(name), FIRST);
    EACH_SERVER (server) {
        create_cashier(server);
        assert_connects(*state, server, cashier_url(server, text("password_file=%s", home_path(name))));
    }
}

static void test_a_file_that_holds_no_password_is_named(void **state)
{
    static const struct {
        const char *command;
        const char *words;
    } cases[] = {
        {"true", "No such file"},
        {"echo >password", "is empty"},
        {"mkfifo password", "is empty"},
        {"mkdir password", "Is a directory"},
        {"printf 'cashier\\n" SECRET "\\n' >password", "more than one line"},
        {"echo " SECRET " | iconv -t UTF-16 >password", "UTF-16"},
        {"head -c 16384 /dev/zero | tr '\\0' x >password", "16 KiB"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        bank_run(*state, text("cd %s && rm -rf password && %s", home_path(""), cases[i].command));
        assert_open_fails(*state, ORDERS, file_url(ORDERS), TROTH_ERESOURCE, cases[i].words);
        assert_contains(((struct bank *)*state)->err.message, home_path("password"));
    }
    EACH_SERVER (server)
        assert_open_fails(*state, server, cashier_url(server, "password_file=" SECRET), TROTH_ECONFIG,
                          "absolute path");
}

/* Other programs use these servers afterwards, and create a role of the same name. */
static int drop_cashiers(void **state)
{
    EACH_SERVER (server)
        server_run(server, "DROP USER IF EXISTS cashier");
    return home_tear_down(state);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        bank_test(test_a_file_rotates_under_kept_handles_and_a_table_store),
        bank_test(test_the_client_libraries_files_rotate_too),
        bank_test(test_pgpass_can_differ_between_hosts),
        bank_test(test_a_callback_comes_first_and_may_fail_for_a_while),
        bank_test(test_an_open_string_can_name_a_file),
        bank_test(test_a_file_is_read_as_editors_save_it),
        bank_test(test_a_refused_login_has_its_codes_and_tells_of_spaces_in_the_file),
        bank_test(test_a_path_may_hold_spaces_and_other_alphabets),
        bank_test(test_a_file_that_holds_no_password_is_named),
    };
    return cmocka_run_group_tests(tests, home_set_up, drop_cashiers);
}
