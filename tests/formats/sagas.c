/* sagas.c - runs in each state, and barrier rows of each kind, on both servers. */
#include "tests/formats/formats.h"

#include <stdio.h>

static const char payload[] = "pay\0load '\\\xff";
static const char ticket[] = "res\0ult\xfe";

#define BARRIER_ID(name) "1600000000-" name
#define PRUNED_ID "1500000000-pruned"

static struct bank *bank;
static enum server home;
static bool is_capturing; /* Then each run is cut short, where its key says. */

static bool is_key(const troth_step *step, const char *key)
{
    return strcmp(troth_step_key(step), key) == 0;
}

static troth_answer work(troth_session *session, void *what)
{
    return strcmp(what, "refused") == 0 ? TROTH_REFUSED : take_effect(session, home, what);
}

static troth_answer call_barrier(const char *id, troth_phase phase, const char *what)
{
    troth_session *session;
    char own[64];
    snprintf(own, sizeof own, "%s", what);
    assert_ok(troth_session_open(bank->tm, &session, &bank->err));
    troth_answer answer =
        troth_barrier_run(session, server_name(home), id, phase, NULL, work, own, &bank->err);
    troth_session_close(session);
    return answer;
}

static troth_answer reserve(troth_step *step, troth_session *session, void *unused)
{
    (void)unused;
    troth_step_set_result(step, ticket, sizeof ticket);
    return take_effect(session, home, text("%s:reserve", troth_step_key(step)));
}

static troth_answer release(troth_step *step, troth_session *session, void *unused)
{
    (void)unused;
    return is_capturing ? TROTH_AGAIN : take_effect(session, home, text("%s:release", troth_step_key(step)));
}

static void assert_step_is_whole(const troth_step *step)
{
    size_t size = 0;
    assert_memory_equal(troth_step_payload(step, &size), payload, sizeof payload);
    assert_int_equal(size, sizeof payload);
    assert_memory_equal(troth_step_result(step, "reserve", &size), ticket, sizeof ticket);
    assert_int_equal(size, sizeof ticket);
}

/* A run is cut short after its work, as by a lost reply. Only the same step id keeps that from being redone.
 */
static troth_answer charge(troth_step *step, void *unused)
{
    (void)unused;
    assert_step_is_whole(step);
    if (is_key(step, "undoing"))
        return troth_step_explain(step, TROTH_REFUSED, "no funds");
    troth_answer answer =
        call_barrier(troth_step_id(step), TROTH_PHASE_ACTION, text("%s:charge", troth_step_key(step)));
    bool is_cut = is_capturing && (is_key(step, "acting") || is_key(step, "parked"));
    return is_cut ? troth_step_explain(step, TROTH_AGAIN, "no reply") : answer;
}

static troth_answer confirm(troth_step *step, void *unused)
{
    (void)unused;
    assert_step_is_whole(step);
    return is_capturing ? TROTH_AGAIN
                        : call_barrier(troth_step_id(step), TROTH_PHASE_CONFIRM, "confirming:confirm");
}

static const troth_step_definition saga_steps[] = {
    {"reserve", .action.transact = reserve, .undo.transact = release},
    {"charge", .action.call = charge},
};
static const troth_step_definition tcc_steps[] = {
    {"reserve", .action.transact = reserve, .undo.transact = release},
    {"charge", .action.call = charge, .confirm.call = confirm},
};

/* Their pauses outlast a capture. */
static const troth_saga order = {"order", 3, saga_steps, 2, .retries = {9, 60000, 60000}};
static const troth_saga hasty = {"hasty", 1, saga_steps, 2, .retries.attempts = 1};
static const troth_saga trip = {
    "trip", 1, tcc_steps, 2, .pattern = TROTH_PATTERN_TCC, .retries = {9, 60000, 60000}};

static const struct {
    const char *name;
    const char *key;
    const char *captured; /* As describe() puts it. */
    const char *reason;   /* Part of its error or cause. */
    troth_saga_state end;
} runs[] = {
    {"order", "new", "version 3, state 0, step 0, attempts 0", "", TROTH_SAGA_DONE},
    {"order", "acting", "version 3, state 0, step 1, attempts 1", "no reply", TROTH_SAGA_DONE},
    {"order", "undoing", "version 3, state 2, step 0, attempts 1", "no funds", TROTH_SAGA_UNDONE},
    {"hasty", "parked", "version 1, state 0, step 1, attempts 1, parked", "no reply", TROTH_SAGA_DONE},
    {"trip", "confirming", "version 1, state 1, step 1, attempts 1", "", TROTH_SAGA_DONE},
    /* Last, because it is old enough to be pruned. */
    {"order", "done", "version 3, state 3, step 1, attempts 1", "", TROTH_SAGA_DONE},
};
enum { RUN_COUNT = sizeof runs / sizeof *runs };

static troth_engine *open_engine(void)
{
    troth_engine *engine;
    assert_ok(troth_engine_open(bank->tm, server_name(home),
                                (const troth_saga *[]){&order, &hasty, &trip, NULL}, &engine, &bank->err));
    return engine;
}

static troth_result start(troth_engine *engine, size_t run)
{
    return troth_saga_start(engine, bank->session, runs[run].name, runs[run].key, payload, sizeof payload,
                            &bank->err);
}

static void work_until_idle(troth_engine *engine)
{
    for (bool worked = true; worked;)
        assert_ok(troth_engine_work(engine, bank->session, 0, &worked, &bank->err));
}

static void capture_barrier(void)
{
    assert_int_equal(call_barrier(PRUNED_ID, TROTH_PHASE_ACTION, "pruned"), TROTH_DONE);
    assert_ok(troth_barrier_prune(bank->session, server_name(home), 1, NULL, &bank->err));
    assert_int_equal(call_barrier(BARRIER_ID("done"), TROTH_PHASE_ACTION, "done"), TROTH_DONE);
    assert_int_equal(call_barrier(BARRIER_ID("confirmed"), TROTH_PHASE_ACTION, "tried"), TROTH_DONE);
    assert_int_equal(call_barrier(BARRIER_ID("confirmed"), TROTH_PHASE_CONFIRM, "confirmed"), TROTH_DONE);
    assert_int_equal(call_barrier(BARRIER_ID("undone"), TROTH_PHASE_ACTION, "acted"), TROTH_DONE);
    assert_int_equal(call_barrier(BARRIER_ID("undone"), TROTH_PHASE_UNDO, "undone"), TROTH_DONE);
    assert_int_equal(call_barrier(BARRIER_ID("forestalled"), TROTH_PHASE_UNDO, "wrongly"), TROTH_DONE);
    assert_int_equal(call_barrier(BARRIER_ID("refused"), TROTH_PHASE_ACTION, "refused"), TROTH_REFUSED);
}

static void capture_barriers(void **state)
{
    bank = *state;
    bank_configure_patterns(bank, "");
    patterns_create(bank);
    for (home = ORDERS; home <= BILLING; home++)
        capture_barrier();
    sample_save(bank, "barrier", "");
}

static void capture_runs(void **state)
{
    bank = *state;
    bank_configure_patterns(bank, "");
    patterns_create(bank);
    for (home = ORDERS; home <= BILLING; home++) {
        troth_engine *engine = open_engine();
        for (size_t run = 1; run < RUN_COUNT; run++)
            assert_ok(start(engine, run));
        work_until_idle(engine);
        assert_ok(start(engine, 0));
        troth_engine_close(engine);
    }
    sample_save(bank, "sagas", "");
}

static void load(void **state, const char *name)
{
    bank = *state;
    bank_configure_patterns(bank, "");
    patterns_load(bank, name);
}

struct shown {
    troth_saga_state state;
    char description[64];
    char reasons[256];
};

static void describe(void *context, const troth_saga_info *run)
{
    struct shown *shown = context;
    shown->state = run->state;
    snprintf(shown->description, sizeof shown->description, "version %u, state %d, step %zu, attempts %u%s",
             run->version, (int)run->state, run->step, run->attempts,
             run->parked && run->due_in_ms < 0 ? ", parked" : "");
    snprintf(shown->reasons, sizeof shown->reasons, "%s; %s", run->error, run->cause);
}

static struct shown show(size_t run)
{
    struct shown shown = {0};
    assert_ok(troth_saga_show(bank->session, server_name(home), runs[run].name, runs[run].key, describe,
                              &shown, &bank->err));
    return shown;
}

static void test_each_run_goes_on_from_where_it_stood(void **state)
{
    load(state, "sagas");
    for (home = ORDERS; home <= BILLING; home++) {
        troth_engine *engine = open_engine();
        for (size_t run = 0; run < RUN_COUNT; run++) {
            struct shown shown = show(run);
            assert_string_equal(shown.description, runs[run].captured);
            assert_contains(shown.reasons, runs[run].reason);
            assert_ok(start(engine, run)); /* Its key is known, so this does nothing. */
        }

        assert_ok(troth_saga_steer(bank->session, server_name(home), "hasty", "parked", TROTH_STEER_RETRY,
                                   &bank->err));
        work_until_idle(engine);

        troth_engine_close(engine);
        for (size_t run = 0; run < RUN_COUNT - 1; run++)
            assert_int_equal(show(run).state, runs[run].end);
        assert_effects(home,
                       "acting:charge acting:reserve confirming:charge confirming:confirm confirming:reserve "
                       "done:charge done:reserve new:charge new:reserve parked:charge parked:reserve "
                       "undoing:release undoing:reserve");
    }
}

static void test_the_barrier_remembers_each_call(void **state)
{
    load(state, "barrier");
    for (home = ORDERS; home <= BILLING; home++) {
        assert_int_equal(call_barrier(BARRIER_ID("done"), TROTH_PHASE_ACTION, "twice"), TROTH_DONE);
        assert_int_equal(call_barrier(BARRIER_ID("confirmed"), TROTH_PHASE_CONFIRM, "twice"), TROTH_DONE);
        assert_int_equal(call_barrier(BARRIER_ID("undone"), TROTH_PHASE_UNDO, "twice"), TROTH_DONE);
        assert_int_equal(call_barrier(BARRIER_ID("forestalled"), TROTH_PHASE_ACTION, "late"), TROTH_REFUSED);
        assert_int_equal(call_barrier(BARRIER_ID("refused"), TROTH_PHASE_ACTION, "late"), TROTH_REFUSED);
        assert_int_not_equal(call_barrier(PRUNED_ID, TROTH_PHASE_ACTION, "twice"), TROTH_DONE);
        assert_int_equal(call_barrier(BARRIER_ID("done"), TROTH_PHASE_UNDO, "undone-later"), TROTH_DONE);

        assert_effects(home, "acted confirmed done pruned tried undone undone-later");
    }
}

static void test_a_newer_barrier_lets_nothing_through(void **state)
{
    troth_barrier_verdict verdict;
    load(state, "barrier");
    EACH_SERVER (server) {
        make_newer(server, "barrier");

        assert_too_new(bank, troth_barrier_prune(bank->session, server_name(server), 1, NULL, &bank->err));
        bank_begin(bank, NULL);
        assert_too_new(bank, troth_barrier_enter(bank->session, server_name(server), BARRIER_ID("new"),
                                                 TROTH_PHASE_ACTION, &verdict, &bank->err));

        assert_int_equal(verdict, TROTH_BARRIER_REFUSE);
        assert_int_not_equal(troth_commit(bank->session, NULL), TROTH_OK);
    }
}

static void test_init_adds_nothing_beside_newer_tables(void **state)
{
    static const char *const groups[] = {"formats", "runs", "barrier", "inbox", "outbox"};
    load(state, "barrier");
    for (home = ORDERS; home <= BILLING; home++) {
        server_run(home, "DELETE FROM troth_horizons");
        server_run(home, "DELETE FROM troth_formats");
        for (size_t i = 0; i < sizeof groups / sizeof *groups; i++) {
            server_run(home, text("INSERT INTO troth_formats VALUES ('%s', " NEWER_VERSION ")", groups[i]));

            assert_too_new(bank, troth_patterns_init(troth_tm_config(bank->tm), &bank->err));

            assert_int_equal(server_number(home, "SELECT count(*) FROM troth_horizons"), 0);
            server_run(home, "DELETE FROM troth_formats");
        }
        assert_ok(troth_patterns_init(troth_tm_config(bank->tm), &bank->err));
    }
}

int run_sagas(bool capture)
{
    const struct CMUnitTest captures[] = {sample_test(capture_runs), sample_test(capture_barriers)};
    const struct CMUnitTest tests[] = {
        sample_test(test_each_run_goes_on_from_where_it_stood),
        sample_test(test_the_barrier_remembers_each_call),
        sample_test(test_a_newer_barrier_lets_nothing_through),
        sample_test(test_init_adds_nothing_beside_newer_tables),
    };
    is_capturing = capture;
    return capture ? cmocka_run_group_tests(captures, NULL, NULL) : cmocka_run_group_tests(tests, NULL, NULL);
}
