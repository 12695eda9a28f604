/* The participants' barrier, on both servers and at every isolation level. */
#include "tests/support/bank.h"
#include "tests/support/intercept.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <troth/patterns.h>

enum { DAY_S = 24 * 3600, DAY_MS = DAY_S * 1000 };

#define EACH_LEVEL(level) \
    for (troth_isolation level = TROTH_READ_COMMITTED; (level) <= TROTH_SERIALIZABLE; (level)++)

static int set_up(void **state)
{
    bank_set_up(state);
    struct bank *bank = *state;
    bank_drop_store_tables();
    bank_configure_patterns(bank, "");
    bank_open(bank);
    return (int)troth_patterns_init(troth_tm_config(bank->tm), NULL);
}

struct errand {
    troth_session *session;
    enum server server;
    troth_isolation level;
    char id[TROTH_BARRIER_ID_SIZE];
    troth_phase phase;
    bool refuses;
    int worked;
    troth_answer answer;
    troth_error err;
};

static struct errand call_aged(struct bank *bank, enum server server, int days)
{
    static int serial;
    struct errand call = {.session = bank->session, .server = server};
    snprintf(call.id, sizeof call.id, "%lld-'%d", (long long)time(NULL) - (long long)days * DAY_S, serial++);
    return call;
}

/* Account 1 counts actions, 2 confirms and 3 undos. */
static troth_answer work(troth_session *session, void *context)
{
    struct errand *call = context;
    call->worked++;
    if (!session_run(session, call->server,
                     text("UPDATE accounts SET balance = balance + 1 WHERE id = %d", 1 + (int)call->phase)))
        return TROTH_AGAIN;
    return call->refuses ? TROTH_REFUSED : TROTH_DONE;
}

static long long effects(enum server server, troth_phase phase)
{
    return bank_balance(server, 1 + (int)phase);
}

static troth_answer make(struct errand *call, troth_phase phase)
{
    call->phase = phase;
    call->worked = 0;
    return call->answer =
               troth_barrier_run(call->session, server_name(call->server), call->id, phase,
                                 &(troth_options){.isolation = call->level}, work, call, &call->err);
}

static troth_result enter(struct errand *call, troth_phase phase, troth_barrier_verdict *verdict)
{
    return troth_barrier_enter(call->session, server_name(call->server), call->id, phase, verdict,
                               &call->err);
}

static void test_every_order_of_calls_gets_its_verdicts(void **state)
{
    /* Action, confirm, undo; and refuse, go, duplicate, nothing to undo. */
    static const char *const stories[][2] = {
        {"aaccau", "GDGDDR"}, {"auuac", "GGDRR"}, {"uauc", "NRNR"}, {"cac", "RGG"}};
    struct bank *bank = *state;
    EACH_SERVER (server) {
        for (size_t i = 0; i < sizeof stories / sizeof stories[0]; i++) {
            struct errand call = {.session = bank->session, .server = server};
            char verdicts[8] = "";
            assert_int_equal(troth_barrier_id(call.id, NULL), TROTH_OK);
            for (size_t at = 0; stories[i][0][at] != '\0'; at++) {
                troth_barrier_verdict verdict;
                bank_begin(bank, NULL);
                troth_phase phase = (troth_phase)strcspn("acu", text("%c", stories[i][0][at]));
                assert_result(enter(&call, phase, &verdict), TROTH_OK, &call.err);
                assert_commit(bank, verdict == TROTH_BARRIER_REFUSE ? TROTH_ROLLED_BACK : TROTH_OK);
                verdicts[at] = "RGDN"[verdict];
            }
            assert_string_equal(verdicts, stories[i][1]);
        }
    }
}

static void test_a_refused_action_stays_refused(void **state)
{
    EACH_SERVER (server) {
        struct errand call = call_aged(*state, server, 0);
        long long before = effects(server, TROTH_PHASE_ACTION);
        call.refuses = true;
        assert_int_equal(make(&call, TROTH_PHASE_ACTION), TROTH_REFUSED);
        call.refuses = false;
        assert_int_equal(make(&call, TROTH_PHASE_ACTION), TROTH_REFUSED);
        assert_int_equal(make(&call, TROTH_PHASE_UNDO), TROTH_DONE);
        assert_int_equal(call.worked, 0);
        assert_int_equal(effects(server, TROTH_PHASE_ACTION), before);
    }
}

static void *make_in_thread(void *context)
{
    struct errand *call = context;
    make(call, call->phase);
    return NULL;
}

enum { RACERS = 6 };

static void race(troth_session *const *sessions, struct errand call)
{
    struct errand calls[RACERS];
    pthread_t threads[RACERS];
    long long before[3];
    for (troth_phase phase = 0; phase <= TROTH_PHASE_UNDO; phase++)
        before[phase] = effects(call.server, phase);
    for (size_t i = 0; i < RACERS; i++) {
        calls[i] = call;
        calls[i].session = sessions[i];
        calls[i].phase = (troth_phase)((i + call.phase) % 3);
        assert_int_equal(pthread_create(&threads[i], NULL, make_in_thread, &calls[i]), 0);
    }
    for (size_t i = 0; i < RACERS; i++)
        pthread_join(threads[i], NULL);
    long long acted = effects(call.server, TROTH_PHASE_ACTION) - before[TROTH_PHASE_ACTION];
    long long confirmed = effects(call.server, TROTH_PHASE_CONFIRM) - before[TROTH_PHASE_CONFIRM];
    assert_in_range(acted, 0, 1);
    assert_int_equal(confirmed + effects(call.server, TROTH_PHASE_UNDO) - before[TROTH_PHASE_UNDO], acted);
    for (size_t i = 0; i < RACERS; i++) {
        if (calls[i].answer == TROTH_AGAIN)
            fail_msg("%s", calls[i].err.message);
        if (calls[i].phase == TROTH_PHASE_UNDO)
            assert_int_equal(calls[i].answer, confirmed ? TROTH_REFUSED : TROTH_DONE);
    }
}

static void test_racing_calls_take_effect_once(void **state)
{
    struct bank *bank = *state;
    troth_session *sessions[RACERS];
    for (size_t i = 0; i < RACERS; i++)
        assert_int_equal(troth_session_open(bank->tm, &sessions[i], NULL), TROTH_OK);
    EACH_SERVER (server) {
        EACH_LEVEL(level)
        {
            for (troth_phase first = 0; first <= TROTH_PHASE_UNDO; first++) {
                struct errand call = call_aged(bank, server, 0);
                call.level = level;
                call.phase = first;
                race(sessions, call);
            }
        }
    }
}

static long long rows_of(const struct errand *call)
{
    return server_number(call->server, text("SELECT count(*) FROM troth_barrier_calls WHERE id = '%.11s''%s'",
                                            call->id, call->id + 12));
}

/* The late call's snapshot is older than both the undo and the pruning. */
static void test_pruning_lets_no_late_call_in(void **state)
{
    struct bank *bank = *state;
    troth_session *late;
    assert_int_equal(troth_session_open(bank->tm, &late, NULL), TROTH_OK);
    EACH_SERVER (server) {
        EACH_LEVEL(level)
        {
            struct errand call = call_aged(bank, server, 20 - (int)level);
            troth_barrier_verdict verdict;
            assert_int_equal(troth_begin(late, &(troth_options){.isolation = level}, NULL), TROTH_OK);
            assert_true(session_run(late, server, "SELECT balance FROM accounts WHERE id = 9"));
            assert_int_equal(make(&call, TROTH_PHASE_UNDO), TROTH_DONE);
            assert_int_equal(rows_of(&call), 1);
            assert_result(troth_barrier_prune(bank->session, server_name(server), DAY_MS, NULL, &bank->err),
                          TROTH_OK, &bank->err);
            call.session = late;
            if (enter(&call, TROTH_PHASE_ACTION, &verdict) != TROTH_OK)
                assert_int_equal(call.err.retry, TROTH_RETRY_NOW);
            assert_int_equal(verdict, TROTH_BARRIER_REFUSE);
            assert_int_not_equal(troth_commit(late, NULL), TROTH_OK);

            assert_int_equal(make(&call, TROTH_PHASE_ACTION), TROTH_REFUSED);
            assert_int_equal(make(&call, TROTH_PHASE_CONFIRM), TROTH_AGAIN);
            assert_int_equal(make(&call, TROTH_PHASE_UNDO), TROTH_AGAIN);
            assert_contains(call.err.message, "older than the barrier");
            assert_int_equal(rows_of(&call), 0);
        }
    }
}

static void test_old_rows_go_without_being_asked(void **state)
{
    struct bank *bank = *state;
    EACH_SERVER (server) {
        server_run(server, "UPDATE troth_horizons SET horizon_s = 0");
        struct errand old = call_aged(bank, server, 31);
        struct errand young = call_aged(bank, server, 29);
        assert_int_equal(make(&old, TROTH_PHASE_ACTION), TROTH_DONE);
        assert_int_equal(make(&young, TROTH_PHASE_ACTION), TROTH_DONE);
        for (int round = 0; round < 100 && rows_of(&old) > 0; round++) {
            for (int i = 0; i < 100; i++) {
                struct errand call = call_aged(bank, server, 0);
                troth_barrier_verdict verdict;
                bank_begin(bank, NULL);
                assert_result(enter(&call, TROTH_PHASE_ACTION, &verdict), TROTH_OK, &call.err);
                assert_int_equal(troth_rollback(bank->session, NULL), TROTH_OK);
            }
        }
        assert_int_equal(rows_of(&old), 0);
        assert_int_equal(rows_of(&young), 1);
    }
}

static void prune_beside(struct bank *bank, enum server server, const char *locking_sql)
{
    troth_session *other;
    assert_int_equal(troth_session_open(bank->tm, &other, NULL), TROTH_OK);
    assert_int_equal(troth_begin(other, NULL, NULL), TROTH_OK);
    assert_true(session_run(other, server, locking_sql));
    assert_ok(troth_barrier_prune(bank->session, server_name(server), DAY_MS, NULL, &bank->err));
    assert_int_equal(troth_rollback(other, NULL), TROTH_OK);
    troth_session_close(other);
}

static void test_pruning_skips_what_is_locked_and_stays_below_the_lowest_horizon(void **state)
{
    struct bank *bank = *state;
    EACH_SERVER (server) {
        server_run(server, "UPDATE troth_horizons SET horizon_s = 0");
        server_run(server, "INSERT INTO troth_barrier_calls (id, service, caller, issued_s, mark)"
                           " VALUES ('5-a', 's', '-', 5, 0), ('6-b', 's', '-', 6, 0)");

        prune_beside(bank, server, "SELECT stripe FROM troth_horizons WHERE stripe = 7 FOR UPDATE");
        assert_int_equal(server_number(server, "SELECT count(*) FROM troth_horizons WHERE horizon_s > 6"),
                         63);
        assert_int_equal(server_number(server, "SELECT count(*) FROM troth_barrier_calls WHERE issued_s < 7"),
                         2);

        prune_beside(bank, server,
                     "SELECT mark FROM troth_barrier_calls WHERE id = '5-a' AND service = 's' FOR UPDATE");
        assert_int_equal(
            server_number(server, "SELECT sum(issued_s) FROM troth_barrier_calls WHERE issued_s < 7"), 5);
    }
}

static void test_deleted_horizons_come_back_as_high_as_they_were(void **state)
{
    struct bank *bank = *state;
    EACH_SERVER (server) {
        struct errand call = call_aged(bank, server, 10);
        assert_int_equal(make(&call, TROTH_PHASE_ACTION), TROTH_DONE);
        assert_int_equal(troth_barrier_prune(bank->session, server_name(server), DAY_MS, NULL, NULL),
                         TROTH_OK);
        server_run(server, "UPDATE troth_horizons SET keep_days = 90");
        server_run(server, "DELETE FROM troth_horizons WHERE stripe > 1");

        assert_result(troth_patterns_init(troth_tm_config(bank->tm), &bank->err), TROTH_OK, &bank->err);

        assert_int_equal(make(&call, TROTH_PHASE_ACTION), TROTH_REFUSED);
        assert_int_equal(server_number(server, "SELECT count(*) FROM troth_horizons WHERE keep_days = 90"),
                         64);
        server_run(server, "DELETE FROM troth_horizons");
        assert_int_equal(make(&call, TROTH_PHASE_ACTION), TROTH_AGAIN);
        assert_contains(call.err.message, "troth_horizons; run `troth init`");
        assert_result(troth_patterns_init(troth_tm_config(bank->tm), &bank->err), TROTH_OK, &bank->err);
    }
}

/* The barrier is on billing. The action adds an account on orders, and the undo removes it. */
static troth_answer reserve_elsewhere(troth_session *session, void *sql)
{
    return session_run(session, ORDERS, sql) ? TROTH_DONE : TROTH_AGAIN;
}

static int hold_back_orders(const struct call *call)
{
    bool is_commit = call->kind == CALL_SEND && call->moment == BEFORE_CALL &&
                     memmem(call->data, call->size, "COMMIT PREPARED", 15) != NULL;
    return is_commit ? ECONNRESET : 0;
}

static troth_answer make_elsewhere(struct errand *call, troth_phase phase)
{
    char action[] = "INSERT INTO accounts (id, balance) VALUES (1000, 0)";
    char undo[] = "DELETE FROM accounts WHERE id = 1000";
    return troth_barrier_run(call->session, "billing", call->id, phase, NULL, reserve_elsewhere,
                             phase == TROTH_PHASE_ACTION ? action : undo, &call->err);
}

static void test_an_undo_waits_until_its_action_shows_on_every_resource(void **state)
{
    bank_close(*state);
    bank_configure_patterns(*state, "server_timeout = 2s\n"); /* For so long a commit keeps trying. */
    bank_open(*state);
    struct errand call = call_aged(*state, BILLING, 0);
    intercept_set(hold_back_orders);
    troth_answer action = make_elsewhere(&call, TROTH_PHASE_ACTION);
    troth_answer undo = make_elsewhere(&call, TROTH_PHASE_UNDO);
    intercept_set(NULL);

    assert_int_equal(action, TROTH_DONE);
    assert_int_equal(undo, TROTH_AGAIN);
    assert_contains(call.err.message, "may not show on \"orders\"");
    assert_eventually(make_elsewhere(&call, TROTH_PHASE_UNDO) == TROTH_DONE, 30000);
    assert_int_equal(server_number(ORDERS, "SELECT count(*) FROM accounts WHERE id = 1000"), 0);

    call = call_aged(*state, BILLING, 0);
    assert_int_equal(make_elsewhere(&call, TROTH_PHASE_ACTION), TROTH_DONE);
    assert_int_equal(
        server_number(BILLING,
                      text("SELECT count(last_commit) FROM troth_barrier_calls WHERE id = '%.11s''%s'",
                           call.id, call.id + 12)),
        0);
}

static void test_a_bad_id_makes_the_transaction_rollback_only(void **state)
{
    static const char *const ids[] = {"", "order-1", "1800000000", "1800000000-", "1800000000000-a", "1-a b"};
    struct bank *bank = *state;
    troth_barrier_verdict verdict;
    for (size_t i = 0; i < sizeof ids / sizeof ids[0]; i++) {
        bank_begin(bank, NULL);
        assert_int_equal(
            troth_barrier_enter(bank->session, "orders", ids[i], TROTH_PHASE_ACTION, &verdict, &bank->err),
            TROTH_EUSAGE);
        assert_commit(bank, TROTH_ROLLED_BACK);
    }
    struct errand call = call_aged(bank, ORDERS, 0);
    assert_int_equal(enter(&call, TROTH_PHASE_ACTION, &verdict), TROTH_EUSAGE);
    assert_contains(call.err.message, "no transaction is open");
}

/* Another application, which has each database as two resources. */
static troth_tm *open_shipping(struct bank *bank)
{
    troth_config *config;
    troth_tm *tm;
    assert_ok(troth_config_new(&config, &bank->err));
    assert_ok(troth_config_set(config, "troth", "name", "shipping", &bank->err));
    assert_ok(
        troth_config_set(config, "troth", "decisions", text("%s/shipping", bank->directory), &bank->err));
    assert_ok(troth_config_set(config, "troth", "volatile_decisions", "true", &bank->err));
    EACH_SERVER (server) {
        for (int twin = 0; twin < 2; twin++) {
            const char *section = text("resource %s%s", server_name(server), twin ? "2" : "");
            assert_ok(troth_config_set(config, section, "url", server_url(server), &bank->err));
            assert_ok(troth_config_set(config, section, "patterns", "true", &bank->err));
        }
    }
    assert_ok(troth_open_config(config, &tm, &bank->err));
    troth_config_free(config);
    return tm;
}

static troth_barrier_verdict admit(troth_session *session, troth_barrier_call call)
{
    troth_error err;
    troth_barrier_verdict verdict;
    assert_result(troth_barrier_admit(session, &call, &verdict, &err), TROTH_OK, &err);
    return verdict;
}

/* The first transaction stays open, as when one service calls another in the middle of its work. */
static void test_services_on_one_database_neither_skip_nor_wait_for_each_other(void **state)
{
    struct bank *bank = *state;
    troth_tm *shipping = open_shipping(bank);
    troth_session *other;
    assert_ok(troth_session_open(shipping, &other, &bank->err));
    EACH_SERVER (server) {
        struct errand errand = call_aged(bank, server, 0);
        troth_barrier_call call = {.resource = server_name(server), .id = errand.id};
        troth_barrier_call by_handler = {.resource = call.resource, .id = call.id, .handler = "label"};
        troth_barrier_call by_twin = {.resource = server == ORDERS ? "orders2" : "billing2", .id = call.id};
        for (troth_barrier_verdict verdict = TROTH_BARRIER_GO; verdict <= TROTH_BARRIER_DUPLICATE;
             verdict++) {
            bank_begin(bank, NULL);
            assert_int_equal(admit(bank->session, call), verdict);
            assert_ok(troth_begin(other, NULL, &bank->err));
            assert_int_equal(admit(other, call), verdict);
            assert_int_equal(admit(other, by_handler), verdict);
            assert_int_equal(admit(other, by_twin), verdict);
            assert_ok(troth_commit(other, &bank->err));
            assert_commit(bank, TROTH_OK);
        }
        bank_begin(bank, NULL);
        call.service = text("shipping/%s", by_twin.resource);
        assert_int_equal(admit(bank->session, call), TROTH_BARRIER_DUPLICATE);
        assert_commit(bank, TROTH_OK);
    }
    troth_close(shipping);
}

/* Act on a new id as the service of that name. */
static struct errand acted_as(struct bank *bank, enum server server, int caller, const char *service)
{
    static int serial;
    struct errand errand = {.session = bank->session, .server = server};
    snprintf(errand.id, sizeof errand.id, "%lld-r%08x%023d-0", (long long)time(NULL), caller, serial++);
    troth_barrier_call call = {.resource = server_name(server), .id = errand.id, .service = service};
    bank_begin(bank, NULL);
    assert_int_equal(admit(bank->session, call), TROTH_BARRIER_GO);
    assert_commit(bank, TROTH_OK);
    return errand;
}

static void test_a_confirm_or_undo_finds_its_action_after_the_resource_is_renamed(void **state)
{
    struct bank *bank = *state;
    char former[64];
    snprintf(former, sizeof former, "%s/former", troth_config_name(troth_tm_config(bank->tm)));
    EACH_SERVER (server) {
        for (troth_phase phase = TROTH_PHASE_CONFIRM; phase <= TROTH_PHASE_UNDO; phase++) {
            struct errand call = acted_as(bank, server, 20 + (int)phase, former);
            for (int worked = 1; worked >= 0; worked--) {
                assert_int_equal(make(&call, phase), TROTH_DONE);
                assert_int_equal(call.worked, worked);
            }
            assert_int_equal(make(&call, TROTH_PHASE_ACTION),
                             phase == TROTH_PHASE_UNDO ? TROTH_REFUSED : TROTH_DONE);
            assert_int_equal(call.worked, 0);
            troth_barrier_call as_before = {
                .resource = server_name(server), .id = call.id, .phase = phase, .service = former};
            assert_int_equal(troth_barrier_serve(bank->session, &as_before, NULL, work, &call, NULL),
                             TROTH_DONE);
            assert_int_equal(call.worked, 0);
        }
    }
}

/* Each undo leaves a row under the new name too, which must not make the two names look like two services. */
static void test_every_run_that_was_under_way_at_a_rename_is_undone(void **state)
{
    struct bank *bank = *state;
    struct errand calls[5];
    char former[64];
    snprintf(former, sizeof former, "%s/former", troth_config_name(troth_tm_config(bank->tm)));
    EACH_SERVER (server) {
        for (size_t i = 0; i < sizeof calls / sizeof *calls; i++)
            calls[i] = acted_as(bank, server, 25, former);
        for (size_t i = 0; i < sizeof calls / sizeof *calls; i++) {
            for (int worked = 1; worked >= 0; worked--) {
                assert_int_equal(make(&calls[i], TROTH_PHASE_UNDO), TROTH_DONE);
                assert_int_equal(calls[i].worked, worked);
            }
        }
    }
}

static void test_an_undo_is_not_done_while_its_action_may_stand_under_a_former_application(void **state)
{
    struct bank *bank = *state;
    EACH_SERVER (server) {
        struct errand call = acted_as(bank, server, 30, "former/db");
        assert_int_equal(make(&call, TROTH_PHASE_UNDO), TROTH_AGAIN);
        assert_contains(call.err.message, "an action of service \"former/db\"");
        troth_barrier_call as_before = {.resource = server_name(server),
                                        .id = call.id,
                                        .phase = TROTH_PHASE_UNDO,
                                        .service = "former/db"};
        assert_int_equal(troth_barrier_serve(bank->session, &as_before, NULL, work, &call, NULL), TROTH_DONE);
        assert_int_equal(call.worked, 1);
        assert_int_equal(make(&call, TROTH_PHASE_UNDO), TROTH_DONE);
        assert_int_equal(call.worked, 0);
    }
}

static void test_an_undo_may_overtake_its_action_beside_a_service_that_shares_its_ids(void **state)
{
    struct bank *bank = *state;
    EACH_SERVER (server) {
        struct errand call = acted_as(bank, server, 31, "partner/db");
        assert_int_equal(make(&call, TROTH_PHASE_ACTION), TROTH_DONE);
        call = acted_as(bank, server, 31, "partner/db");
        assert_int_equal(make(&call, TROTH_PHASE_UNDO), TROTH_DONE);
        assert_int_equal(call.worked, 0);
        assert_int_equal(make(&call, TROTH_PHASE_ACTION), TROTH_REFUSED);
    }
}

static void test_any_application_settles_a_staged_message(void **state)
{
    struct bank *bank = *state;
    troth_tm *shipping = open_shipping(bank);
    troth_session *relay;
    assert_ok(troth_session_open(shipping, &relay, &bank->err));
    EACH_SERVER (server) {
        troth_staging staging = {.outbox = server_name(other_server(server)),
                                 .resource = server_name(server)};
        for (int works_in_time = 0; works_in_time < 2; works_in_time++) {
            struct errand call = {.session = bank->session, .server = server};
            bool released;
            assert_ok(troth_outbox_stage(bank->session, &staging, &(troth_message){0}, call.id, &bank->err));
            if (works_in_time)
                assert_int_equal(make(&call, TROTH_PHASE_ACTION), TROTH_DONE);
            assert_ok(troth_outbox_settle(relay, &staging, call.id, &released, &bank->err));
            assert_int_equal(released, works_in_time);
            assert_int_equal(make(&call, TROTH_PHASE_ACTION), works_in_time ? TROTH_DONE : TROTH_REFUSED);
        }
    }
    troth_close(shipping);
}

static const char ticket[] = "17\0'\\\xff";

static troth_answer issue_ticket(troth_session *session, void *call)
{
    return troth_barrier_set_result(session, call, ticket, sizeof ticket, NULL) == TROTH_OK ? TROTH_DONE
                                                                                            : TROTH_AGAIN;
}

static troth_answer issue_and_refuse(troth_session *session, void *call)
{
    return issue_ticket(session, call) == TROTH_DONE ? TROTH_REFUSED : TROTH_AGAIN;
}

static troth_answer need_ticket(troth_session *session, void *context)
{
    (void)session;
    const troth_barrier_call *call = context;
    return call->phase == TROTH_PHASE_UNDO && call->result_size == sizeof ticket ? TROTH_DONE : TROTH_AGAIN;
}

static void test_a_duplicate_and_an_undo_get_the_first_result(void **state)
{
    struct bank *bank = *state;
    EACH_SERVER (server) {
        struct errand errand = call_aged(bank, server, 0);
        for (int turn = 0; turn < 3; turn++) {
            troth_barrier_call call = {.resource = server_name(server),
                                       .id = errand.id,
                                       .phase = turn < 2 ? TROTH_PHASE_ACTION : TROTH_PHASE_UNDO};
            troth_task_fn *task = turn == 0 ? issue_ticket : need_ticket;
            assert_int_equal(troth_barrier_serve(bank->session, &call, NULL, task, &call, NULL), TROTH_DONE);
            assert_int_equal(call.result_size, sizeof ticket);
            assert_memory_equal(call.result, ticket, sizeof ticket);
            free(call.result);
        }
        errand = call_aged(bank, server, 0);
        troth_barrier_call call = {.resource = server_name(server), .id = errand.id};
        assert_int_equal(troth_barrier_serve(bank->session, &call, NULL, issue_and_refuse, &call, NULL),
                         TROTH_REFUSED);
        assert_null(call.result);
    }
}

/* A step of a run that started `days` ago, when all runs of `ended_days` ago or more had ended. */
static struct errand step_aged(struct bank *bank, enum server server, int caller, int days, int ended_days)
{
    static int serial;
    struct errand call = {.session = bank->session, .server = server};
    long long now = time(NULL);
    snprintf(call.id, sizeof call.id, "%lld-r%08x%05lld%018x-0", now - (long long)days * DAY_S, caller,
             ended_days == 0 ? 0 : now / DAY_S - ended_days, serial++);
    return call;
}

static long long rows_of_step(const struct errand *call)
{
    return server_number(call->server,
                         text("SELECT count(*) FROM troth_barrier_calls WHERE id = '%s'", call->id));
}

static void test_the_rows_of_a_run_stay_until_it_has_ended(void **state)
{
    struct bank *bank = *state;
    EACH_SERVER (server) {
        struct errand ended = step_aged(bank, server, 1, 90, 0);
        struct errand parked = step_aged(bank, server, 1, 60, 0);
        struct errand never_arrived = step_aged(bank, server, 1, 60, 0);
        struct errand after_a_wait = step_aged(bank, server, 1, 60, 0);
        struct errand of_another = step_aged(bank, server, 2, 90, 0);
        struct errand plain = call_aged(bank, server, 5);
        struct errand telling = step_aged(bank, server, 1, 0, 61);
        server_run(server, "UPDATE troth_horizons SET horizon_s = 0");
        struct errand *actions[] = {&ended, &parked, &of_another, &plain, &telling};
        for (size_t i = 0; i < sizeof actions / sizeof actions[0]; i++)
            assert_int_equal(make(actions[i], TROTH_PHASE_ACTION), TROTH_DONE);
        assert_ok(troth_barrier_prune(bank->session, server_name(server), DAY_MS, NULL, &bank->err));
        assert_int_equal(rows_of_step(&ended), 0);
        assert_int_equal(rows_of(&plain), 0);

        assert_int_equal(make(&ended, TROTH_PHASE_ACTION), TROTH_REFUSED);
        assert_int_equal(make(&ended, TROTH_PHASE_UNDO), TROTH_AGAIN);
        assert_int_equal(make(&parked, TROTH_PHASE_UNDO), TROTH_DONE);
        assert_int_equal(make(&of_another, TROTH_PHASE_UNDO), TROTH_DONE);
        assert_int_equal(make(&after_a_wait, TROTH_PHASE_ACTION), TROTH_DONE);
        assert_int_equal(parked.worked + of_another.worked + after_a_wait.worked, 3);
        assert_int_equal(make(&never_arrived, TROTH_PHASE_UNDO), TROTH_DONE);
        assert_int_equal(never_arrived.worked, 0);
        assert_int_equal(make(&never_arrived, TROTH_PHASE_ACTION), TROTH_REFUSED);
    }
}

/* The horizon does not move, and the late call's snapshot is older than any record of its caller. */
static void test_pruning_an_ended_run_lets_no_late_call_in(void **state)
{
    struct bank *bank = *state;
    troth_session *late;
    assert_ok(troth_session_open(bank->tm, &late, &bank->err));
    EACH_SERVER (server) {
        server_run(server, text("UPDATE troth_horizons SET horizon_s = %lld", (long long)time(NULL) - DAY_S));
        EACH_LEVEL(level)
        {
            struct errand call = step_aged(bank, server, 10 + (int)level, 90, 0);
            struct errand telling = step_aged(bank, server, 10 + (int)level, 0, 2);
            troth_barrier_verdict verdict;
            assert_ok(troth_begin(late, &(troth_options){.isolation = level}, &bank->err));
            assert_true(session_run(late, server, "SELECT balance FROM accounts WHERE id = 9"));
            assert_int_equal(make(&call, TROTH_PHASE_UNDO), TROTH_DONE);
            assert_int_equal(make(&telling, TROTH_PHASE_ACTION), TROTH_DONE);
            assert_int_equal(rows_of_step(&call), 0);
            call.session = late;
            if (enter(&call, TROTH_PHASE_ACTION, &verdict) != TROTH_OK)
                assert_int_equal(call.err.retry, TROTH_RETRY_NOW);
            assert_int_equal(verdict, TROTH_BARRIER_REFUSE);
            assert_int_not_equal(troth_commit(late, NULL), TROTH_OK);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_order_of_calls_gets_its_verdicts),
        cmocka_unit_test(test_a_refused_action_stays_refused),
        cmocka_unit_test(test_racing_calls_take_effect_once),
        cmocka_unit_test(test_pruning_lets_no_late_call_in),
        cmocka_unit_test(test_old_rows_go_without_being_asked),
        cmocka_unit_test(test_pruning_skips_what_is_locked_and_stays_below_the_lowest_horizon),
        cmocka_unit_test(test_deleted_horizons_come_back_as_high_as_they_were),
        cmocka_unit_test(test_an_undo_waits_until_its_action_shows_on_every_resource),
        cmocka_unit_test(test_services_on_one_database_neither_skip_nor_wait_for_each_other),
        cmocka_unit_test(test_a_confirm_or_undo_finds_its_action_after_the_resource_is_renamed),
        cmocka_unit_test(test_every_run_that_was_under_way_at_a_rename_is_undone),
        cmocka_unit_test(test_an_undo_is_not_done_while_its_action_may_stand_under_a_former_application),
        cmocka_unit_test(test_an_undo_may_overtake_its_action_beside_a_service_that_shares_its_ids),
        cmocka_unit_test(test_any_application_settles_a_staged_message),
        cmocka_unit_test(test_a_duplicate_and_an_undo_get_the_first_result),
        cmocka_unit_test(test_the_rows_of_a_run_stay_until_it_has_ended),
        cmocka_unit_test(test_pruning_an_ended_run_lets_no_late_call_in),
        cmocka_unit_test(test_a_bad_id_makes_the_transaction_rollback_only),
    };
    return cmocka_run_group_tests(tests, set_up, bank_tear_down);
}
