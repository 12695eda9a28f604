#include "tests/patterns/saga_fixture.h"

#include <stdio.h>

enum server home;
struct bank *bank;
troth_engine *engine;
troth_saga saga;
char trace[512];
const char *failing;
troth_answer failure;

troth_answer note(troth_step *step, void *label)
{
    const char *approval = troth_step_result(step, "approval", NULL);
    size_t used = strlen(trace);
    snprintf(trace + used, sizeof trace - used, "%s%s ", (const char *)label,
             approval == NULL ? "" : text("[%s]", approval));
    bool fails = failing != NULL && strcmp(failing, label) == 0;
    return fails ? troth_step_explain(step, failure, "no luck") : TROTH_DONE;
}

troth_result try_to_use(const troth_step_definition *steps, size_t count)
{
    saga.steps = steps;
    saga.step_count = count;
    troth_engine_close(engine);
    return troth_engine_open(bank->tm, server_name(home), (const troth_saga *[]){&saga, NULL}, &engine,
                             &bank->err);
}

void use(const troth_step_definition *steps, size_t count)
{
    assert_ok(try_to_use(steps, count));
}

void start(const char *key)
{
    assert_ok(troth_saga_start(engine, bank->session, "trip", key, key, strlen(key), &bank->err));
}

troth_saga_state run(const char *key)
{
    troth_saga_state state;
    assert_ok(troth_saga_run(engine, bank->session, "trip", key, key, strlen(key), &state, &bank->err));
    return state;
}

bool work(void)
{
    bool worked;
    assert_ok(troth_engine_work(engine, bank->session, 0, &worked, &bank->err));
    return worked;
}

static void keep_info(void *context, const troth_saga_info *info)
{
    troth_saga_info *copy = context;
    *copy = *info;
    copy->error = text("%s", info->error);
    copy->cause = text("%s", info->cause);
}

troth_saga_info shown(const char *key)
{
    troth_saga_info info = {0};
    assert_ok(troth_saga_show(bank->session, server_name(home), "trip", key, keep_info, &info, &bank->err));
    assert_non_null(info.error);
    return info;
}

size_t count_runs(troth_saga_filter filter)
{
    size_t total;
    assert_ok(troth_saga_list(bank->session, server_name(home), filter, 0, NULL, NULL, &total, &bank->err));
    return total;
}

troth_result steer(const char *key, troth_steering steering)
{
    return troth_saga_steer(bank->session, server_name(home), "trip", key, steering, &bank->err);
}

troth_session *another_session(void)
{
    troth_session *session;
    assert_ok(troth_session_open(bank->tm, &session, &bank->err));
    return session;
}

troth_signal_outcome approve(const char *key, const char *payload)
{
    troth_signal_outcome outcome;
    assert_ok(troth_saga_signal(bank->session, server_name(home), "trip", key, "approval", payload,
                                strlen(payload), &outcome, &bank->err));
    return outcome;
}

void let_pass(int64_t time_ms)
{
    long long ms = time_ms;
    assert_true(session_run(
        bank->session, home,
        text("UPDATE troth_runs SET due_at = due_at - %lld, deadline_at = deadline_at - %lld", ms, ms)));
    assert_true(session_run(bank->session, home,
                            text("UPDATE troth_waits SET ends_at = ends_at - %lld WHERE ends_at < %lld", ms,
                                 (long long)INT64_MAX)));
}

long long rows_in(const char *table)
{
    return server_number(home, text("SELECT count(*) FROM %s", table));
}

int saga_set_up(void **state)
{
    (void)state;
    static const char *const tables[] = {"troth_runs", "troth_waits", "troth_signals", "troth_skips"};
    saga = (troth_saga){.name = "trip", .version = 1, .retries.attempts = 1};
    trace[0] = '\0';
    failing = NULL;
    failure = TROTH_AGAIN;
    bank_open(bank);
    for (size_t i = 0; i < sizeof tables / sizeof *tables; i++)
        assert_true(session_run(bank->session, home, text("DELETE FROM %s", tables[i])));
    return 0;
}

int saga_tear_down(void **state)
{
    (void)state;
    troth_engine_close(engine);
    engine = NULL;
    bank_close(bank);
    return 0;
}

int saga_set_up_group(void **state)
{
    bank_set_up(state);
    bank = *state;
    bank_drop_store_tables();
    bank_configure(bank, "",
                   text("[resource orders]\nurl = %s\npatterns = %d\n"
                        "[resource billing]\nurl = %s\npatterns = %d\n",
                        server_url(ORDERS), home == ORDERS, billing_url_in_clear(), home == BILLING));
    assert_troth(bank, "init", 0, "");
    return 0;
}
