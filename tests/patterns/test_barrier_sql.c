/* The manual's SQL for a participant in another language, against the C barrier on the same rows. */
#include "tests/support/bank.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <troth/patterns.h>

enum { DAY_S = 24 * 3600, SQL_SIZE = 2048, VERDICT_SIZE = 64 };
enum block { TAKE_ON_POSTGRESQL, TAKE_ON_MYSQL, READ_VERDICT, RECORD, PRUNE, BLOCK_COUNT };

static struct bank *bank;
static char blocks[BLOCK_COUNT][SQL_SIZE];
static const char *const phases[] = {"action", "confirm", "undo"};

static int set_up(void **state)
{
    bank_set_up(state);
    bank = *state;
    bank_drop_store_tables();
    bank_configure_patterns(bank, "");
    bank_open(bank);
    bank_run(bank,
             "sed -n '/^### The barrier in another language/,/^## /p' '" SOURCE_DIRECTORY "/docs/sagas.md'");
    const char *at = bank->shell.output;
    for (size_t i = 0; i < BLOCK_COUNT; i++) {
        assert_non_null(at = strstr(at, "```sql\n"));
        at += strlen("```sql\n");
        snprintf(blocks[i], SQL_SIZE, "%.*s", (int)strcspn(at, "`"), at);
    }
    return (int)troth_patterns_init(troth_tm_config(bank->tm), NULL);
}

struct call {
    enum server server;
    long long issued;
    const char *caller;
    char id[64];
    troth_phase phase;
};

static struct call call_aged(enum server server, const char *caller, int days, int ended_days)
{
    static int serial;
    struct call call = {server, (long long)time(NULL) - (long long)days * DAY_S, caller, "",
                        TROTH_PHASE_ACTION};
    if (strcmp(caller, "-") == 0)
        snprintf(call.id, sizeof call.id, "%lld-%d", call.issued, serial++);
    else
        snprintf(call.id, sizeof call.id, "%lld-r%s%05lld%018d-0", call.issued, caller,
                 ended_days == 0 ? 0 : call.issued / DAY_S - ended_days, serial++);
    return call;
}

static void bind_parameter(troth_batch *batch, size_t number, const char *name, const struct call *call)
{
    if (strcmp(name, "issued") == 0 || strcmp(name, "before") == 0)
        troth_batch_int(batch, 0, number, name[0] == 'i' ? call->issued : time(NULL) - 30LL * DAY_S);
    else if (strcmp(name, "result") == 0)
        troth_batch_binary(batch, 0, number, "seat", 4);
    else if (strcmp(name, "service") == 0)
        troth_batch_text(batch, 0, number, "seats");
    else if (strcmp(name, "phase") == 0)
        troth_batch_text(batch, 0, number, phases[call->phase]);
    else
        troth_batch_text(batch, 0, number, strcmp(name, "id") == 0 ? call->id : call->caller);
}

/* Run the first statement of `sql`, as a driver with named parameters would. Free the batch. */
static troth_batch *run_statement(const char *sql, const struct call *call)
{
    char spelled[SQL_SIZE];
    char names[32][16];
    size_t size = 0;
    size_t count = 0;
    for (; *sql != ';'; sql++) {
        if (sscanf(sql, ":%15[a-z]", names[count]) == 1) {
            sql += strlen(names[count++]);
            size +=
                (size_t)snprintf(spelled + size, 8, "%s", call->server == ORDERS ? text("$%zu", count) : "?");
        } else {
            spelled[size++] = *sql;
        }
    }
    spelled[size] = '\0';
    troth_batch *batch;
    assert_ok(troth_batch_new(&batch, &bank->err));
    troth_batch_add(batch, server_name(call->server), spelled, TROTH_ANY_ROWS);
    for (size_t i = 0; i < count; i++)
        bind_parameter(batch, i + 1, names[i], call);
    assert_ok(troth_batch_run(bank->session, batch, &bank->err));
    return batch;
}

static void begin(void)
{
    bank_begin(bank, &(troth_options){.isolation = TROTH_READ_COMMITTED});
}

/* End the transaction as the verdict says, or roll back if it was only a trial. */
static void end(const char *verdict, bool is_trial)
{
    if (is_trial || strcmp(verdict, "refuse") == 0 || strcmp(verdict, "again") == 0)
        (void)troth_rollback(bank->session, NULL);
    else
        assert_commit(bank, TROTH_OK);
}

static void ask_sql(const struct call *call, bool is_trial, char verdict[VERDICT_SIZE])
{
    begin();
    troth_batch_free(
        run_statement(blocks[call->server == ORDERS ? TAKE_ON_POSTGRESQL : TAKE_ON_MYSQL], call));
    troth_batch *read = run_statement(blocks[READ_VERDICT], call);
    const char *word = troth_batch_value(read, 0, 0, 0, NULL);
    const char *result = troth_batch_value(read, 0, 0, 1, NULL);
    snprintf(verdict, VERDICT_SIZE, "%s%s", word,
             strcmp(word, "duplicate") == 0 && result != NULL ? result : "");
    troth_batch_free(read);
    if (strcmp(verdict, "go") == 0)
        troth_batch_free(run_statement(blocks[RECORD], call));
    end(verdict, is_trial);
}

static void ask_c(const struct call *call, bool is_trial, char verdict[VERDICT_SIZE])
{
    static const char *const words[] = {"refuse", "go", "duplicate", "nothing to undo"};
    troth_barrier_call own = {
        .resource = server_name(call->server), .id = call->id, .phase = call->phase, .service = "seats"};
    troth_barrier_verdict found;
    begin();
    bool worked = troth_barrier_admit(bank->session, &own, &found, NULL) == TROTH_OK;
    snprintf(verdict, VERDICT_SIZE, "%s%s", worked ? words[found] : "again",
             found == TROTH_BARRIER_DUPLICATE && own.result != NULL ? own.result : "");
    bool acts = found == TROTH_BARRIER_GO && call->phase == TROTH_PHASE_ACTION;
    if (acts)
        assert_ok(troth_barrier_set_result(bank->session, &own, "seat", 4, &bank->err));
    if (acts) /* As in a configuration with one resource. */
        assert_true(
            session_run(bank->session, call->server,
                        text("UPDATE troth_barrier_calls SET last_commit = NULL WHERE id = '%s'", call->id)));
    free(own.result);
    end(verdict, is_trial);
}

/* Both judge the call on the same rows, and one of them commits. Returns their verdict. */
static const char *agree(struct call *call, troth_phase phase, bool sql_commits)
{
    char trial[VERDICT_SIZE];
    char real[VERDICT_SIZE];
    call->phase = phase;
    (sql_commits ? ask_c : ask_sql)(call, true, trial);
    (sql_commits ? ask_sql : ask_c)(call, false, real);
    assert_string_equal(trial, real);
    return text("%s", real);
}

static void test_both_agree_on_every_order_of_three_calls(void **state)
{
    (void)state;
    EACH_SERVER (server) {
        for (int story = 0; story < 2 * 3 * 3 * 3; story++) {
            struct call call = call_aged(server, "-", 0, 0);
            for (int turn = 0, rest = story / 2; turn < 3; turn++, rest /= 3)
                agree(&call, (troth_phase)(rest % 3), (story + turn) % 2 == 0);
        }
        struct call call = call_aged(server, "-", 0, 0);
        assert_string_equal(agree(&call, TROTH_PHASE_ACTION, true), "go");
        assert_string_equal(agree(&call, TROTH_PHASE_ACTION, true), "duplicateseat");
    }
}

static void test_both_agree_after_the_sql_has_pruned(void **state)
{
    (void)state;
    EACH_SERVER (server) {
        struct call plain = call_aged(server, "-", 40, 0);
        struct call ended = call_aged(server, "0000000a", 90, 0);
        struct call parked = call_aged(server, "0000000a", 60, 0);
        struct call never_arrived = call_aged(server, "0000000a", 60, 0);
        struct call telling = call_aged(server, "0000000a", 0, 61);
        struct call *actions[] = {&plain, &ended, &parked, &telling};
        char verdict[VERDICT_SIZE];
        for (size_t i = 0; i < sizeof actions / sizeof actions[0]; i++)
            ask_sql(actions[i], false, verdict);

        for (const char *sql = blocks[PRUNE]; strchr(sql, ';') != NULL; sql = strchr(sql, ';') + 1) {
            begin();
            troth_batch_free(run_statement(sql, &plain));
            assert_commit(bank, TROTH_OK);
        }

        assert_string_equal(agree(&plain, TROTH_PHASE_ACTION, true), "refuse");
        assert_string_equal(agree(&plain, TROTH_PHASE_UNDO, true), "again");
        assert_string_equal(agree(&ended, TROTH_PHASE_ACTION, true), "refuse");
        assert_string_equal(agree(&ended, TROTH_PHASE_CONFIRM, true), "again");
        assert_string_equal(agree(&parked, TROTH_PHASE_UNDO, true), "go");
        assert_string_equal(agree(&never_arrived, TROTH_PHASE_UNDO, true), "nothing to undo");
        assert_string_equal(agree(&telling, TROTH_PHASE_ACTION, true), "duplicateseat");
    }
}

static void test_the_sql_leaves_to_c_what_it_cannot_judge(void **state)
{
    (void)state;
    EACH_SERVER (server) {
        char verdict[VERDICT_SIZE];
        struct call earlier = call_aged(server, "-", 0, 0);
        server_run(server,
                   text("INSERT INTO troth_barrier (id, issued_s, mark) VALUES ('%s', 1, 0)", earlier.id));
        ask_sql(&earlier, false, verdict);
        assert_string_equal(verdict, "again");

        struct call pending = call_aged(server, "-", 0, 0);
        ask_sql(&pending, false, verdict);
        server_run(server,
                   text("UPDATE troth_barrier_calls SET last_commit = 'x' WHERE id = '%s'", pending.id));
        pending.phase = TROTH_PHASE_UNDO;
        ask_sql(&pending, false, verdict);
        assert_string_equal(verdict, "again");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_both_agree_on_every_order_of_three_calls),
        cmocka_unit_test(test_both_agree_after_the_sql_has_pruned),
        cmocka_unit_test(test_the_sql_leaves_to_c_what_it_cannot_judge),
    };
    return cmocka_run_group_tests(tests, set_up, bank_tear_down);
}
