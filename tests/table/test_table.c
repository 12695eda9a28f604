/* The registry's contract, on the tables of both servers. */
#include "sql/db.h"
#include "tests/faults/relay.h"
#include "tests/support/child.h"
#include "tests/table/fixture.h"

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

enum { SOON_MS = 10000 };

static const enum rm_isolation isolations[] = {RM_READ_COMMITTED, RM_REPEATABLE_READ, RM_SERIALIZABLE};

static void test_each_change_does_what_it_says_and_can_be_repeated(void **state)
{
    struct host *us = &((struct fixture *)*state)->us;
    assert_holds(us, "");
    for (int round = 0; round < 3; round++) {
        assert_write(WRITE_DURABLE, us, 0, PUT('D', ALICE, 2, "two"), GRANT_LEASE(ALICE),
                     PUT('D', ALICE, 1, "one"), PUT('D', BOB, 1, "it's ?"), PUT('I', ALICE, 1, ""),
                     PUT('D', ALICE, LAST_SERIAL, "last"));
        assert_holds(us, "Da1=one Da2=two Da9223372036854775807=last Db1=it's ? Ia1= La0=");
    }
    for (int round = 0; round < 3; round++) {
        assert_write(WRITE_DURABLE, us, ALICE, PUT('D', ALICE, 1, "new"), REPLACE('D', BOB, 1, "other"),
                     REPLACE('D', BOB, 2, "absent"), ERASE('D', ALICE, 2, LAST_SERIAL));
        assert_holds(us, "Da1=new Db1=other Ia1= La0=");
    }
    for (int round = 0; round < 3; round++) {
        assert_write(WRITE_DURABLE, us, 0, ERASE('D', ALICE, 1, 1), ERASE('D', BOB, 2, 9),
                     REVOKE_LEASE(ALICE));
        assert_holds(us, "Db1=other Ia1=");
    }
}

static void test_a_read_of_one_key_gives_that_entry_alone(void **state)
{
    struct fixture *f = *state;
    assert_write(WRITE_DURABLE, &f->us, 0, GRANT_LEASE(ALICE), PUT('D', ALICE, 1, "one"),
                 PUT('D', ALICE, 2, "two"), PUT('M', BOB, UINT64_MAX, "hashed"));
    for (enum certainty certainty = READ_GLANCE; certainty <= READ_DURABLE; certainty++) {
        assert_string_equal(listing(&f->them, &(struct entry_key){'D', ALICE, 2}, certainty), "Da2=two");
        assert_string_equal(listing(&f->them, &(struct entry_key){'D', BOB, 2}, certainty), "");
        assert_string_equal(listing(&f->them, &(struct entry_key){'L', ALICE, 0}, certainty), "La0=");
        assert_string_equal(listing(&f->them, &(struct entry_key){'L', BOB, 0}, certainty), "");
        assert_string_equal(listing(&f->them, NULL, certainty),
                            "Da1=one Da2=two La0= Mb18446744073709551615=hashed");
    }
    assert_int_equal(server_number(f->server, "SELECT count(*) FROM troth_entries"),
                     4); /* With the format. */
}

enum { BIG_BODY_SIZE = 70000 };

static bool check_slice(void *bodies, struct entry_key key, const char *body, size_t size)
{
    assert_int_equal(size, key.serial == 0 ? BIG_BODY_SIZE : 256);
    assert_memory_equal(body, (const char *)bodies + key.serial, size);
    return true;
}

static void test_the_largest_write_keeps_every_byte(void **state)
{
    struct fixture *f = *state;
    static char bodies[BIG_BODY_SIZE];
    struct change changes[MOST_CHANGES];
    for (size_t i = 0; i < sizeof bodies; i++)
        bodies[i] = (char)i;
    for (size_t i = 0; i < MOST_CHANGES; i++)
        changes[i] = (struct change){CHANGE_PUT, {'D', ALICE, i}, 0, i, i == 0 ? BIG_BODY_SIZE : 256};
    assert_int_equal(
        f->us.registry->ops->write(ready(&f->us), &(struct write){0, changes, MOST_CHANGES, bodies}),
        WRITE_DURABLE);
    assert_done(&f->us, read, ready(&f->us), NULL, READ_GLANCE, check_slice, bodies);
    assert_int_equal(server_number(f->server, "SELECT count(*) FROM troth_entries WHERE kind = 68"),
                     MOST_CHANGES);
}

static void test_a_write_whose_condition_fails_writes_nothing(void **state)
{
    struct host *us = &((struct fixture *)*state)->us;
    assert_write(WRITE_DURABLE, us, 0, GRANT_LEASE(ALICE), PUT('I', ALICE, 1, ""));
    assert_write(WRITE_NO_LEASE, us, BOB, PUT('D', BOB, 1, "no"), TAKE('I', ALICE, 1));
    assert_write(WRITE_NOTHING_TO_TAKE, us, ALICE, PUT('D', ALICE, 2, "no"), TAKE('I', ALICE, 2));
    assert_write(WRITE_NOTHING_TO_TAKE, us, 0, PUT('D', BOB, 2, "no"), TAKE('L', BOB, 0));
    assert_holds(us, "Ia1= La0=");
    assert_write(WRITE_DURABLE, us, ALICE, PUT('D', ALICE, 1, "yes"), TAKE('I', ALICE, 1),
                 TAKE('L', ALICE, 0));
    assert_write(WRITE_NO_LEASE, us, ALICE, PUT('D', ALICE, 2, "no"));
    assert_holds(us, "Da1=yes");
}

static void test_a_draft_commits_with_its_branch_wherever_the_application_has_gone(void **state)
{
    struct fixture *f = *state;
    assert_write(WRITE_DURABLE, &f->us, 0, GRANT_LEASE(ALICE));
    for (uint64_t serial = 1; serial <= 4; serial++) {
        branch_begin(&f->us, ALICE, RM_ISOLATION_DEFAULT);
        if (f->server == ORDERS)
            assert_int_equal(branch_run(&f->us, "SET search_path = pg_catalog"), XA_OK);
        else
            assert_int_equal(mysql_select_db(rm_handle(f->us.rm), "information_schema"), 0);
        assert_int_equal(branch_decide(&f->us, serial == 4 ? LAST_SERIAL : serial), 1);
        assert_int_equal(serial == 2 ? branch_end(&f->us, RM_ROLLBACK, TMNOFLAGS) : branch_commit(&f->us),
                         XA_OK);
    }
    assert_holds(&f->us, "Da1=drafted Da3=drafted Da9223372036854775807=drafted La0=");
    assert_false(f->us.registry->ops->draft(f->us.registry, rm_server(f->us.rm) + 1,
                                            (struct entry_key){'D', ALICE, 5}, &(struct buffer){0},
                                            &f->us.batch));
}

static void test_a_draft_fails_after_revocation_at_every_isolation_level(void **state)
{
    struct fixture *f = *state;
    for (size_t i = 0; i < COUNT_OF(isolations); i++) {
        assert_write(WRITE_DURABLE, &f->us, 0, GRANT_LEASE(ALICE));
        branch_begin(&f->us, BOB, isolations[i]); /* Not her fence, so that revoking does not end it. */
        assert_int_equal(branch_run(&f->us, "SELECT count(*) FROM troth_entries"),
                         XA_OK); /* Takes a snapshot. */
        assert_write(WRITE_DURABLE, &f->them, 0, REVOKE_LEASE(ALICE));
        assert_true(branch_decide(&f->us, 1) <= 0);
        (void)branch_commit(&f->us);
        rm_close(f->us.rm);
        assert_holds(&f->us, "");
    }
}

static void test_drafts_in_flight_hold_up_neither_each_other_nor_forgetting(void **state)
{
    struct fixture *f = *state;
    (void)identity_of(&f->them);
    for (size_t i = 0; i < COUNT_OF(isolations); i++) {
        struct edit old[64] = {GRANT_LEASE(ALICE), GRANT_LEASE(BOB)}; /* Most of the table. */
        for (uint64_t serial = 2; serial < 2 + i * 30; serial++)
            old[serial] = (struct edit)PUT('D', ALICE, serial, "old");
        assert_int_equal(write_edits(&f->us, 0, old), WRITE_DURABLE);
        branch_begin(&f->us, ALICE, isolations[i]);
        branch_begin(&f->them, ALICE, isolations[i]);
        assert_int_equal(branch_decide(&f->us, 64), 1);
        assert_int_equal(branch_decide(&f->them, 128), 1); /* The same lease row. */
        assert_write(WRITE_DURABLE, &f->us, ALICE, ERASE('D', ALICE, 0, 63), REVOKE_LEASE(BOB));
        assert_int_equal(branch_commit(&f->us), XA_OK);
        assert_int_equal(branch_commit(&f->them), XA_OK);
        assert_holds(&f->us, "Da128=drafted Da64=drafted La0=");
        assert_write(WRITE_DURABLE, &f->us, ALICE, ERASE('D', ALICE, 0, LAST_SERIAL));
    }
}

static void test_revocation_ends_the_owners_draft_in_flight(void **state)
{
    struct fixture *f = *state;
    assert_write(WRITE_DURABLE, &f->us, 0, GRANT_LEASE(ALICE));
    branch_begin(&f->us, ALICE, RM_ISOLATION_DEFAULT);
    assert_int_equal(branch_decide(&f->us, 37), 1);
    assert_write(WRITE_DURABLE, &f->them, 0, REVOKE_LEASE(ALICE));
    assert_int_not_equal(branch_commit(&f->us), XA_OK);
    assert_holds(&f->them, "");
}

struct errand {
    struct host *host;
    struct os_thread thread;
    _Atomic bool finished;
    bool succeeded;
};

static void *revoke_alice(void *argument)
{
    struct errand *errand = argument;
    errand->succeeded = WRITE(errand->host, 0, REVOKE_LEASE(ALICE)) == WRITE_DURABLE;
    errand->finished = true;
    return NULL;
}

static bool a_delete_is_running(enum server server)
{
    return server_number(server, server == ORDERS
                                     ? "SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'Lock'"
                                     : "SELECT count(*) FROM information_schema.processlist"
                                       " WHERE info LIKE 'DELETE%' OR info LIKE 'EXECUTE%'") > 0;
}

/* Its own sessions are ones that a registry does not end. */
static void test_revocation_waits_for_a_draft_that_it_does_not_end(void **state)
{
    struct fixture *f = *state;
    struct errand errand = {.host = &f->them};
    f->them.registry->present_owner = ALICE;
    assert_write(WRITE_DURABLE, &f->them, 0, GRANT_LEASE(ALICE));
    branch_begin(&f->us, ALICE, RM_ISOLATION_DEFAULT);
    assert_int_equal(branch_decide(&f->us, 37), 1);
    assert_write(WRITE_FAILED, &f->them, 0, REVOKE_LEASE(ALICE));
    assert_int_equal(f->them.registry->fault.kind, FAULT_TRANSIENT);
    assert_holds(&f->them, "La0=");

    assert_int_equal(os_thread_start(&errand.thread, revoke_alice, &errand), 0);
    assert_eventually(errand.finished || a_delete_is_running(f->server), SOON_MS);
    int code = branch_commit(&f->us);
    os_thread_join(&errand.thread);
    assert_int_equal(code, XA_OK);
    if (!errand.succeeded) /* On a machine so slow that the wait ran out again. */
        assert_write(WRITE_DURABLE, &f->them, 0, REVOKE_LEASE(ALICE));
    assert_holds(&f->them, "Da37=drafted");
}

/* The child joins as ALICE, and stops. */
static pid_t start_present_owner(struct host *host)
{
    pid_t pid = child_fork();
    if (pid == 0) {
        host->registry->present_owner = ALICE;
        if (WRITE(host, 0, GRANT_LEASE(ALICE), PUT('A', ALICE, 0, "member")) == WRITE_DURABLE)
            (void)raise(SIGSTOP);
        _exit(1);
    }
    child_await_signal(pid, SIGSTOP);
    return pid;
}

static void test_a_killed_owner_is_absent_at_once(void **state)
{
    struct fixture *f = *state;
    assert_int_equal(roll_of(&f->us, ALICE).owner, 0);
    pid_t pid = start_present_owner(&f->them);
    struct member before = roll_of(&f->us, ALICE);
    child_kill(pid);
    assert_true(before.present && before.leased);
    assert_eventually(!roll_of(&f->us, ALICE).present, (PRESENCE_S - 2) * INT64_C(1000));
    assert_true(roll_of(&f->us, ALICE).leased);
    assert_write(WRITE_DURABLE, &f->us, 0, REVOKE_LEASE(ALICE));
    assert_true(roll_of(&f->us, ALICE).owner == ALICE && !roll_of(&f->us, ALICE).leased);
}

/* Both servers at once, to wait only once. */
static void test_a_silent_owner_becomes_absent_and_one_that_sends_heartbeats_does_not(void **state)
{
    void *other_state;
    fixture_on_billing(&other_state);
    struct fixture *both[] = {*state, other_state};
    int64_t started_ms = test_now_ms();
    for (size_t i = 0; i < COUNT_OF(both); i++) {
        both[i]->us.registry->present_owner = BOB;
        both[i]->them.registry->present_owner = ALICE;
        assert_write(WRITE_DURABLE, &both[i]->us, 0, PUT('A', BOB, 0, ""));
        assert_write(WRITE_DURABLE, &both[i]->them, 0, PUT('A', ALICE, 0, ""));
    }
    for (int present = 2; present > 0; test_sleep_ms(100)) {
        present = roll_of(&both[0]->us, ALICE).present + roll_of(&both[1]->us, ALICE).present;
        int64_t elapsed_ms = test_now_ms() - started_ms;
        assert_in_range(elapsed_ms, present == 2 ? 0 : PRESENCE_S * 1000 - 100, PRESENCE_S * 1000 + SOON_MS);
    }
    for (size_t i = 0; i < COUNT_OF(both); i++) {
        assert_true(roll_of(&both[i]->them, ALICE).present); /* It has come back. */
        assert_true(roll_of(&both[i]->us, ALICE).present);
        host_open(&both[i]->them, server_url(both[i]->server));
        assert_true(roll_of(&both[i]->them, BOB).present);
    }
    fixture_tear_down(&other_state);
}

static void test_a_dead_connection_is_replaced_and_presence_is_unknown_for_a_moment(void **state)
{
    struct fixture *f = *state;
    assert_write(WRITE_DURABLE, &f->us, 0, PUT('A', ALICE, 0, ""), PUT('A', BOB, 0, ""));
    f->us.registry->present_owner = BOB;
    assert_false(roll_of(&f->us, ALICE).present);
    server_reset(f->server);
    assert_true(roll_of(&f->us, ALICE).present);
    assert_true(roll_of(&f->them, BOB).present);
    assert_eventually(!roll_of(&f->us, ALICE).present, SOON_MS);

    f->us.registry->present_owner = 0;
    assert_false(roll_of(&f->us, ALICE).present);
    assert_eventually(!roll_of(&f->them, BOB).present, SOON_MS);

    server_reset(f->server);
    assert_write(WRITE_DURABLE, &f->us, 0, PUT('D', BOB, 1, "x"));
}

static void test_only_a_write_lost_in_its_commit_is_unknown(void **state)
{
    struct fixture *f = *state;
    relay_start(f->server);
    host_open(&f->them, relay_url(f->server));
    struct registry *registry = f->them.registry;
    registry->present_owner = ALICE;
    assert_write(WRITE_DURABLE, &f->them, 0, GRANT_LEASE(ALICE));

    struct change change = {.action = CHANGE_PUT, .key = {'D', ALICE, 1}};
    relay_set_at(f->server, f->server == ORDERS ? "BEGIN" : "XA START", RELAY_HOLD_REPLIES);
    registry->deadline_ms = os_now_ms() + 100;
    assert_int_equal(registry->ops->write(registry, &(struct write){ALICE, &change, 1, ""}), WRITE_FAILED);
    relay_set(f->server, RELAY_PASS);
    assert_string_equal(listing(&f->them, NULL, READ_DURABLE), "La0=");

    relay_set_at(f->server, "COMMIT", RELAY_CUT);
    assert_write(WRITE_UNKNOWN, &f->them, ALICE, PUT('D', ALICE, 2, ""));
}

static void *put_two(void *argument)
{
    struct errand *errand = argument;
    errand->succeeded =
        WRITE(errand->host, 0, PUT('D', ALICE, 1, "new"), PUT('D', ALICE, 2, "new")) == WRITE_DURABLE;
    return NULL;
}

/* InnoDB undoes the transaction that has done less. PostgreSQL would take a second to find the deadlock. */
static void test_a_write_is_run_again_after_a_deadlock(void **state)
{
    struct fixture *f = *state;
    struct errand errand = {.host = &f->them};
    assert_write(WRITE_DURABLE, &f->us, 0, PUT('D', ALICE, 1, "old"), PUT('D', ALICE, 2, "old"));
    branch_begin(&f->us, BOB, RM_READ_COMMITTED);
    for (int serial = 20; serial >= 2; serial--)
        assert_int_equal(branch_run(&f->us, text("REPLACE troth_entries VALUES (68, %lld, %d, '')",
                                                 (long long)ALICE, serial)),
                         XA_OK);
    assert_int_equal(os_thread_start(&errand.thread, put_two, &errand), 0);
    assert_eventually(!server_try(BILLING, text("SELECT 1 FROM troth_entries WHERE kind = 68 AND owner = %lld"
                                                " AND serial = 1 FOR UPDATE NOWAIT",
                                                (long long)ALICE)),
                      SOON_MS);
    int code = branch_run(&f->us, text("REPLACE troth_entries VALUES (68, %lld, 1, '')", (long long)ALICE));
    (void)branch_end(&f->us, RM_ROLLBACK, TMNOFLAGS);
    os_thread_join(&errand.thread);
    assert_int_equal(code, XA_OK);
    assert_true(errand.succeeded);
    assert_holds(&f->us, "Da1=new Da2=new");
}

static void test_missing_tables_name_the_command(void **state)
{
    struct fixture *f = *state;
    struct registry *registry = ready(&f->us);
    uint64_t identity;
    const char *const damage[] = {"DELETE FROM troth_entries", "DROP TABLE troth_leases",
                                  "DROP TABLE troth_entries"};
    for (size_t i = 0; i < COUNT_OF(damage); i++) {
        assert_done(&f->us, set_up, registry);
        server_run(f->server, damage[i]);
        assert_false(registry->ops->locate(registry, &identity));
        assert_contains(registry->fault.text, "run `troth init`");
    }
    assert_write(WRITE_FAILED, &f->them, 0, GRANT_LEASE(ALICE), PUT('D', ALICE, 1, ""));
    assert_contains(f->them.registry->fault.text, "run `troth init`");
    assert_int_equal(server_number(f->server, "SELECT count(*) FROM troth_leases"), 0);
}

static void test_a_registry_made_again_or_restored_has_another_identity(void **state)
{
    struct fixture *f = *state;
    uint64_t first = identity_of(&f->us);
    assert_done(&f->them, set_up, ready(&f->them));
    assert_int_equal(identity_of(&f->them), first);
    drop_tables(f->server);
    assert_done(&f->us, set_up, ready(&f->us));
    uint64_t second = identity_of(&f->us);
    assert_int_not_equal(second, first);

    test_sleep_ms(f->server == BILLING ? 1100 : 0); /* Creation times are in seconds. */
    server_run(f->server, "CREATE TABLE troth_copy AS SELECT * FROM troth_entries");
    server_run(f->server, "DROP TABLE troth_entries");
    server_run(f->server, "ALTER TABLE troth_copy RENAME TO troth_entries");
    assert_int_not_equal(identity_of(&f->us), second);
}

static void test_a_newer_format_or_a_table_that_a_crash_would_lose_is_refused(void **state)
{
    struct fixture *f = *state;
    struct registry *registry = ready(&f->us);
    server_run(f->server, f->server == ORDERS ? "ALTER TABLE troth_leases SET UNLOGGED"
                                              : "ALTER TABLE troth_leases ENGINE = MyISAM");
    assert_false(registry->ops->locate(registry, &(uint64_t){0}));
    assert_contains(registry->fault.text, "a crash could lose");

    server_run(f->server, "UPDATE troth_entries SET body = '9 later'");
    assert_false(registry->ops->locate(registry, &(uint64_t){0}));
    assert_contains(registry->fault.text, "newer format");
    assert_false(registry->ops->set_up(registry));
    assert_contains(registry->fault.text, "newer format");
}

static void *set_up_tables(void *argument)
{
    struct errand *errand = argument;
    errand->succeeded = errand->host->registry->ops->set_up(ready(errand->host));
    return NULL;
}

static void test_setting_up_twice_at_once_makes_one_registry(void **state)
{
    struct fixture *f = *state;
    (void)identity_of(&f->them);
    for (int round = 0; round < 5; round++) {
        struct errand errand = {.host = &f->them};
        drop_tables(f->server);
        assert_int_equal(os_thread_start(&errand.thread, set_up_tables, &errand), 0);
        bool succeeded = f->us.registry->ops->set_up(ready(&f->us));
        os_thread_join(&errand.thread);
        if (!succeeded || !errand.succeeded)
            fail_msg("%s", (succeeded ? f->them : f->us).registry->fault.text);
        assert_int_equal(identity_of(&f->us), identity_of(&f->them));
    }
}

static void run_description(struct fixture *f)
{
    struct buffer script = {0};
    char *rest = NULL;
    table_describe(f->us.tm->resources, &script);
    for (char *sql = strtok_r(script.data, ";", &rest); *rest != '\0'; sql = strtok_r(NULL, ";", &rest))
        server_run(f->server, sql);
    buffer_release(&script);
}

static void test_the_described_tables_and_grants_are_enough(void **state)
{
    struct fixture *f = *state;
    bool on_orders = f->server == ORDERS;
    drop_tables(f->server);
    server_run(f->server, "DROP USER IF EXISTS application_user");
    server_run(f->server, text("CREATE USER application_user %s '%s'",
                               on_orders ? "PASSWORD" : "IDENTIFIED BY", sandbox_password()));
    if (!on_orders && !billing_is_mariadb()) /* As every resource's user needs. */
        server_run(BILLING, "GRANT XA_RECOVER_ADMIN ON *.* TO application_user");
    run_description(f);

    uint64_t identity = identity_of(&f->us);
    const char *url = text("%s://application_user:%s@127.0.0.1:%d/%s", on_orders ? "postgresql" : "mysql",
                           sandbox_password(), server_port(f->server), server_name(f->server));
    host_open(&f->us, url);
    host_open(&f->them, url);
    f->us.registry->present_owner = ALICE;
    assert_done(&f->us, set_up, ready(&f->us));
    assert_int_equal(identity_of(&f->us), identity);
    assert_write(WRITE_DURABLE, &f->us, 0, GRANT_LEASE(ALICE), PUT('A', ALICE, 0, ""),
                 PUT('D', ALICE, 1, ""));
    assert_write(WRITE_DURABLE, &f->us, ALICE, REPLACE('A', ALICE, 0, "new"), ERASE('D', ALICE, 0, 9));
    assert_true(roll_of(&f->them, ALICE).present);
    branch_begin(&f->us, ALICE, RM_ISOLATION_DEFAULT);
    assert_int_equal(branch_decide(&f->us, 10), 1);
    assert_write(WRITE_DURABLE, &f->them, 0, REVOKE_LEASE(ALICE));
    assert_string_equal(listing(&f->them, NULL, READ_DURABLE), "Aa0=new");

    server_run(f->server, "REVOKE INSERT ON troth_entries FROM application_user");
    assert_write(WRITE_FAILED, &f->them, 0, PUT('D', ALICE, 1, ""));
    assert_contains(f->them.registry->fault.text, "`troth init --sql`");
    drop_tables(f->server);
    server_run(f->server, "DROP USER application_user");
}

static void test_an_unfit_resource_is_refused(void **state)
{
    struct fixture *f = *state;
    struct fault fault;
    troth_tm *tm = manager_for(server_url(f->server), "read_only", "true");
    assert_null(table_registry_create(tm->resources, &fault));
    assert_contains(fault.text, "read_only");
    manager_destroy(tm);

    struct resource resource = {
        .config = &(struct resource_config){.name = "other", .url = (char[]){"odbc:DSN=x"}}};
    assert_null(table_registry_create(&resource, &fault));
    assert_contains(fault.text, "ODBC");
    resource.config = &(struct resource_config){.name = "other"};
    assert_null(table_registry_create(&resource, &fault));
    assert_contains(fault.text, "vendor");
}

/* With a synchronous standby that never answers, a commit that waits for it ends only by being cancelled. */
static struct errand canceller;

static void *cancel_waits_for_the_standby(void *unused)
{
    PGconn *conn = server_connect_orders();
    for (; !canceller.finished; test_sleep_ms(5))
        PQclear(
            PQexec(conn, "SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'"));
    PQfinish(conn);
    return unused;
}

static int lose_the_standby(void **state)
{
    fixture_on_orders(state);
    canceller.finished = false;
    server_run(ORDERS, "ALTER SYSTEM SET synchronous_standby_names = 'nobody'");
    server_run(ORDERS, "SELECT pg_reload_conf()");
    return os_thread_start(&canceller.thread, cancel_waits_for_the_standby, NULL);
}

static int do_without_the_standby(void **state)
{
    server_run(ORDERS, "ALTER SYSTEM RESET synchronous_standby_names");
    server_run(ORDERS, "SELECT pg_reload_conf()");
    canceller.finished = true;
    os_thread_join(&canceller.thread);
    return fixture_tear_down(state);
}

static void test_nothing_that_the_standby_lacks_is_called_durable(void **state)
{
    struct host *us = &((struct fixture *)*state)->us;
    assert_eventually(WRITE(us, 0, GRANT_LEASE(ALICE)) == WRITE_UNKNOWN, SOON_MS);
    assert_write(WRITE_UNKNOWN, us, 0, GRANT_LEASE(ALICE));
    assert_write(WRITE_UNKNOWN, us, 0, REVOKE_LEASE(BOB)); /* It finds nothing to do. */
    assert_holds(us, "La0=");
    assert_false(us->registry->ops->read(ready(us), NULL, READ_DURABLE, NULL, NULL));
    assert_contains(us->registry->fault.text, "has not acknowledged");

    const char *const lowerings[] = {"SET synchronous_commit = off", "SET LOCAL synchronous_commit = local",
                                     "SELECT set_config('synchronous_commit', 'off', true)"};
    for (uint64_t i = 0; i < COUNT_OF(lowerings) * 2; i++) {
        branch_begin(us, ALICE, RM_ISOLATION_DEFAULT);
        PQclear(PQexec(rm_handle(us->rm), lowerings[i / 2]));
        assert_int_equal(branch_decide(us, i), 1);
        assert_int_equal(i % 2 == 0 ? branch_commit(us) : branch_end(us, RM_PREPARE, TMNOFLAGS), XAER_RMFAIL);
        assert_contains(rm_fault(us->rm)->text, "has not acknowledged");
    }
}

static void test_macros_nest_and_take_arguments(void **state)
{
    (void)state;
    struct buffer sql = {0};
    const char *upsert = "a || b {or_update id|body = {proposed body}}{latest};";
    sql_expand(&sql, &postgresql_dialect, upsert);
    sql_expand(&sql, &mysql_dialect, upsert);
    assert_string_equal(sql.data, "a || b ON CONFLICT (id) DO UPDATE SET body = excluded.body;"
                                  "a || b ON DUPLICATE KEY UPDATE body = VALUES(body)LOCK IN SHARE MODE;");
    buffer_release(&sql);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_macros_nest_and_take_arguments),
        on_both(test_each_change_does_what_it_says_and_can_be_repeated),
        on_both(test_a_read_of_one_key_gives_that_entry_alone),
        on_both(test_the_largest_write_keeps_every_byte),
        on_both(test_a_write_whose_condition_fails_writes_nothing),
        on_both(test_a_draft_commits_with_its_branch_wherever_the_application_has_gone),
        on_both(test_a_draft_fails_after_revocation_at_every_isolation_level),
        on_both(test_drafts_in_flight_hold_up_neither_each_other_nor_forgetting),
        on_both(test_revocation_ends_the_owners_draft_in_flight),
        on_both(test_revocation_waits_for_a_draft_that_it_does_not_end),
        on_both(test_a_killed_owner_is_absent_at_once),
        on_orders(test_a_silent_owner_becomes_absent_and_one_that_sends_heartbeats_does_not),
        on_both(test_a_dead_connection_is_replaced_and_presence_is_unknown_for_a_moment),
        on_both(test_only_a_write_lost_in_its_commit_is_unknown),
        on_billing(test_a_write_is_run_again_after_a_deadlock),
        on_both(test_missing_tables_name_the_command),
        on_both(test_a_registry_made_again_or_restored_has_another_identity),
        on_both(test_a_newer_format_or_a_table_that_a_crash_would_lose_is_refused),
        on_both(test_setting_up_twice_at_once_makes_one_registry),
        on_both(test_the_described_tables_and_grants_are_enough),
        on_orders(test_an_unfit_resource_is_refused),
        cmocka_unit_test_setup_teardown(test_nothing_that_the_standby_lacks_is_called_durable,
                                        lose_the_standby, do_without_the_standby),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
