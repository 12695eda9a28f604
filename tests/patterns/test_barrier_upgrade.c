/* Upgrading the tables of release 1.0 while they are in use, and what the barrier then makes of its rows. */
#include "tests/formats/formats.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static struct bank *bank;
static char held_id[64]; /* Of an action that release 1.0 left prepared. */

struct link {
    enum server server;
    PGconn *pq;
    MYSQL *my;
};

static struct link link_open(enum server server)
{
    return server == ORDERS ? (struct link){server, .pq = server_connect_orders()}
                            : (struct link){server, .my = server_connect_billing()};
}

static bool link_run(const struct link *link, const char *sql)
{
    return link->server == ORDERS ? pq_run(link->pq, sql) : my_run(link->my, sql);
}

static void link_close(struct link *link)
{
    PQfinish(link->pq);
    mysql_close(link->my);
}

static const char *earlier_action(const char *id)
{
    return text("INSERT INTO troth_barrier (id, issued_s, mark) VALUES ('%s', %lld, 0)", id,
                strtoll(id, NULL, 10));
}

static void load(void **state)
{
    bank = *state;
    bank_configure_patterns(bank, "");
    release_directory = SOURCE_DIRECTORY "/tests/formats/samples/1.0";
    sample_load(bank, "barrier");
    /* The clock of the host that made this id is an hour ahead. */
    snprintf(held_id, sizeof held_id, "%lld-held", (long long)time(NULL) + 3600);
}

static struct link prepare(enum server server, const char *const *statements)
{
    struct link link = link_open(server);
    assert_true(link_run(&link, server == ORDERS ? "BEGIN" : "XA START 'held'"));
    for (; *statements != NULL; statements++)
        assert_true(link_run(&link, *statements));
    assert_true(server == ORDERS ? link_run(&link, "PREPARE TRANSACTION 'held'")
                                 : link_run(&link, "XA END 'held'") && link_run(&link, "XA PREPARE 'held'"));
    return link;
}

static void commit_prepared(struct link *link)
{
    assert_true(link_run(link, link->server == ORDERS ? "COMMIT PREPARED 'held'" : "XA COMMIT 'held'"));
    link_close(link);
}

static struct link prepare_on_every_table(enum server server)
{
    return prepare(server, (const char *const[]){
                               earlier_action(held_id),
                               "SELECT version FROM troth_formats",
                               "UPDATE troth_horizons SET keep_days = keep_days + 1 WHERE stripe = 1",
                               "UPDATE troth_outbox_locks SET turns = turns + 1 WHERE stripe = 5",
                               "UPDATE troth_outbox_lanes SET epoch = epoch + 1 WHERE queue = '0'",
                               "DELETE FROM troth_runs",
                               "DELETE FROM troth_inbox",
                               "DELETE FROM troth_outbox",
                               "DELETE FROM troth_staged",
                               NULL,
                           });
}

struct traffic {
    struct link link;
    pthread_t thread;
    _Atomic int count;
    _Atomic bool stops;
    _Atomic bool failed;
};

/* A statement fails if it waits a second for a lock. */
static void *write_without_waiting(void *argument)
{
    struct traffic *traffic = argument;
    const struct link *link = &traffic->link;
    bool worked =
        link_run(link, link->server == ORDERS ? "SET lock_timeout = 1000"
                                              : "SET lock_wait_timeout = 1, innodb_lock_wait_timeout = 1");
    for (; worked && !traffic->stops; traffic->count++)
        worked = link_run(link, earlier_action(text("%lld-%d", (long long)time(NULL), traffic->count))) &&
                 link_run(link, "UPDATE troth_outbox_locks SET turns = turns + 1 WHERE stripe = 9") &&
                 link_run(link, "SELECT version FROM troth_formats");
    traffic->failed = !worked;
    return NULL;
}

static troth_answer work(troth_session *session, void *count)
{
    (void)session;
    ++*(int *)count;
    return TROTH_DONE;
}

/* How many times the work ran, or -1 unless the answer was "done". */
static int serve(enum server server, const char *id, troth_phase phase, const char *service,
                 int64_t timeout_ms)
{
    int count = 0;
    troth_barrier_call call = {.resource = server_name(server), .id = id, .phase = phase, .service = service};
    troth_answer answer = troth_barrier_serve(
        bank->session, &call, &(troth_options){.timeout_ms = timeout_ms}, work, &count, &bank->err);
    return answer == TROTH_DONE ? count : -1;
}

static void upgrade_under_traffic(void (*upgrade)(void))
{
    struct link held[2];
    static struct traffic traffic[2];
    EACH_SERVER (server) {
        server_run(server, "DELETE FROM troth_outbox_locks WHERE stripe = 4000");
        held[server] = prepare_on_every_table(server);
        traffic[server] = (struct traffic){.link = link_open(server)};
        assert_int_equal(
            pthread_create(&traffic[server].thread, NULL, write_without_waiting, &traffic[server]), 0);
        assert_eventually(traffic[server].count > 0, PATIENCE_MS);
    }

    upgrade();

    bank_open(bank);
    EACH_SERVER (server) {
        traffic[server].stops = true;
        pthread_join(traffic[server].thread, NULL);
        link_close(&traffic[server].link);
        assert_false(traffic[server].failed);
        assert_ok(troth_patterns_check(bank->session, server_name(server), &bank->err));

        assert_int_equal(serve(server, held_id, TROTH_PHASE_UNDO, "first", 200), -1);
        commit_prepared(&held[server]);
        assert_int_equal(serve(server, held_id, TROTH_PHASE_ACTION, "second", 0), 0);
        assert_int_equal(serve(server, held_id, TROTH_PHASE_UNDO, "first", 0), 1);
        assert_int_equal(serve(server, held_id, TROTH_PHASE_UNDO, "second", 0), 0);
    }
}

static void run_init(void)
{
    assert_troth(bank, "init", 0, "");
}

/* Twice, because it must be safe to repeat. */
static void run_script(void)
{
    troth_config *config;
    char *script;
    assert_ok(troth_config_load(NULL, &config, &bank->err));
    assert_ok(troth_patterns_init_sql(config, &script, &bank->err));
    char *second = strstr(script + 1, "-- The patterns' tables");
    write_file(text("%s/upgrade-billing", bank->directory), second);
    *second = '\0';
    write_file(text("%s/upgrade-orders", bank->directory), script);
    free(script);
    troth_config_free(config);
    bank_run(bank, "for server in orders billing orders billing; do timeout 20 '" SOURCE_DIRECTORY
                   "/scripts/sandbox' sql $server <upgrade-$server || exit; done");
}

static void test_init_neither_waits_for_running_work_nor_stops_it(void **state)
{
    load(state);
    upgrade_under_traffic(run_init);
}

static void test_the_script_neither_waits_for_running_work_nor_stops_it(void **state)
{
    load(state);
    upgrade_under_traffic(run_script);
}

static void test_init_gives_up_on_a_locked_version_and_can_be_repeated(void **state)
{
    load(state);
    struct link reader = link_open(BILLING);
    assert_true(link_run(&reader, "BEGIN"));
    assert_true(link_run(&reader, "SELECT version FROM troth_formats LOCK IN SHARE MODE"));
    assert_int_not_equal(bank_troth(bank, "init"), 0);
    assert_contains(bank->shell.output, "has locked the version");
    link_close(&reader);
    run_init();
}

/* Those ids have no mark, so their work is recorded under the service that does it. */
static void test_a_message_that_was_staged_before_finds_work_that_is_done_after(void **state)
{
    load(state);
    run_init();
    bank_open(bank);
    EACH_SERVER (server) {
        troth_staging staging = {.outbox = "orders", .resource = server_name(server)};
        char done[TROTH_BARRIER_ID_SIZE];
        char late[TROTH_BARRIER_ID_SIZE];
        bool released;
        assert_ok(troth_barrier_id(done, &bank->err));
        assert_ok(troth_barrier_id(late, &bank->err));
        assert_int_equal(serve(server, done, TROTH_PHASE_ACTION, "first", 0), 1);
        assert_int_equal(serve(server, done, TROTH_PHASE_ACTION, "second", 0), 1);

        assert_ok(troth_outbox_settle(bank->session, &staging, done, &released, &bank->err));
        assert_true(released);
        assert_ok(troth_outbox_settle(bank->session, &staging, late, &released, &bank->err));
        assert_false(released);
        assert_int_equal(serve(server, late, TROTH_PHASE_ACTION, "first", 0), -1);
    }
}

/* 1.0's ids name no caller, so only a person can know that their runs have ended. */
static void test_earlier_rows_outlast_pruning_until_the_changelogs_statement_deletes_them(void **state)
{
    load(state);
    EACH_SERVER (server) {
        server_run(server, "UPDATE troth_horizons SET horizon_s = 0, keep_days = 30");
        server_run(server, earlier_action("1000-ended"));
        server_run(server, earlier_action("1000-parked"));
        server_run(server, earlier_action(held_id));
    }
    run_init();
    bank_open(bank);
    EACH_SERVER (server) {
        assert_int_equal(serve(server, "2000-later", TROTH_PHASE_ACTION, "first", 0), 1);
        assert_ok(troth_barrier_prune(bank->session, server_name(server), 0, NULL, &bank->err));
        assert_int_equal(serve(server, "1000-parked", TROTH_PHASE_ACTION, "first", 0), 0);
        assert_int_equal(serve(server, "1000-parked", TROTH_PHASE_UNDO, "first", 0), 1);

        bank_run(bank,
                 text("sed -n '/DELETE FROM troth_barrier /,/;$/p' '" SOURCE_DIRECTORY "/CHANGELOG.md' |"
                      " '" SOURCE_DIRECTORY "/scripts/sandbox' sql %s",
                      server_name(server)));

        assert_int_equal(server_number(server, "SELECT count(*) FROM troth_barrier WHERE id = '1000-ended'"),
                         0);
        assert_int_equal(serve(server, "1000-ended", TROTH_PHASE_ACTION, "first", 0), -1);
        assert_int_equal(serve(server, "1000-ended", TROTH_PHASE_UNDO, "first", 0), -1);
        assert_int_equal(serve(server, "1000-parked", TROTH_PHASE_UNDO, "first", 0), 0);
        assert_int_equal(serve(server, held_id, TROTH_PHASE_ACTION, "first", 0), 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        sample_test(test_init_neither_waits_for_running_work_nor_stops_it),
        sample_test(test_the_script_neither_waits_for_running_work_nor_stops_it),
        sample_test(test_init_gives_up_on_a_locked_version_and_can_be_repeated),
        sample_test(test_a_message_that_was_staged_before_finds_work_that_is_done_after),
        sample_test(test_earlier_rows_outlast_pruning_until_the_changelogs_statement_deletes_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
