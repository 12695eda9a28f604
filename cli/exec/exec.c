#include "cli/commands.h"
#include "cli/exec/plan.h"
#include "xa/base/fault.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

/* Text stays text. Other bytes are spelt as PostgreSQL spells a bytea. */
static json_t *json_value(const char *bytes, size_t size)
{
    if (bytes == NULL)
        return json_null();
    json_t *value = strlen(bytes) == size ? json_string(bytes) : NULL;
    if (value != NULL)
        return value;
    struct buffer hex = {0};
    buffer_add_text(&hex, "\\x");
    buffer_add_hex(&hex, bytes, size);
    return json_from_buffer(&hex);
}

static json_t *rows_of(const troth_batch *batch, size_t statement)
{
    size_t columns = troth_batch_columns(batch, statement);
    json_t *rows = json_array();
    for (int64_t row = 0; columns > 0 && row < troth_batch_rows(batch, statement); row++) {
        json_t *values = json_array();
        for (size_t column = 0, size = 0; column < columns; column++) {
            const char *bytes = troth_batch_value(batch, statement, (size_t)row, column, &size);
            json_add(values, json_value(bytes, size));
        }
        json_add(rows, values);
    }
    return rows;
}

static json_t *result_sets_of(troth_batch *batch, size_t statement)
{
    json_t *sets = json_array();
    for (size_t set = 0; troth_batch_choose_result_set(batch, statement, set); set++)
        json_add(sets, rows_of(batch, statement));
    return sets;
}

static void print_rows(const char *resource, json_int_t count, const json_t *rows)
{
    say(stdout, TONE_STRONG, "%s: %lld row%s\n", resource, count, count == 1 ? "" : "s");
    JSON_EACH (row, rows) {
        JSON_EACH (value, row) {
            putchar('\t');
            say_value(stdout, TONE_PLAIN, json_is_null(value) ? "NULL" : json_string_value(value));
        }
        putchar('\n');
    }
}

static void print_statement(const json_t *statement)
{
    if (json_is_true(json_object_get(statement, "added")))
        return;
    const char *resource = json_member(statement, "resource");
    const json_t *sets = json_object_get(statement, "result_sets");
    if (json_array_size(sets) == 0)
        print_rows(resource, json_number(statement, "count"), NULL);
    JSON_EACH (rows, sets)
        print_rows(resource, (json_int_t)json_array_size(rows), rows);
}

static void print(const json_t *report)
{
    if (!member_is(report, "outcome", "committed"))
        return;
    JSON_EACH (statement, json_object_get(report, "statements"))
        print_statement(statement);
    say(stdout, TONE_GOOD, "Committed.\n");
    JSON_EACH (resource, json_object_get(report, "pending"))
        say(stdout, TONE_WARNING, "\"%s\" may not show it yet. Do not repeat it; run `troth recover`.\n",
            json_string_value(resource));
}

/* The error of an added statement means little by itself, so the advice goes first. */
static void add_advice(troth_error *err, const struct advice *advice, const char *sqlstate)
{
    while (advice != NULL && advice->text != NULL &&
           strncmp(sqlstate, advice->sqlstate, strlen(advice->sqlstate)) != 0)
        advice++;
    if (advice == NULL || advice->text == NULL)
        return;
    troth_error cause = *err;
    line_format(err->message, sizeof err->message, "%s (%s)", advice->text, cause.message);
}

static void explain_failure(struct call *call, troth_result result, const json_t *culprit, const char *id)
{
    if (result != TROTH_ROLLED_BACK)
        call_fail(call, result, "do not run it again, but see `troth show %s`: %s", id, call->err.message);
    else if (culprit == NULL)
        call_fail(call, result, "nothing was changed: %s", call->err.message);
    else
        call_fail(call, result, "nothing was changed: %s:%lld: %s", json_member(culprit, "source"),
                  json_number(culprit, "line"), call->err.message);
}

static troth_result commit(struct call *call, troth_session *session, troth_batch *batch, json_t *statements,
                           const struct advice *const *advice)
{
    static const char *const outcomes[] = {[TROTH_OK] = "committed",
                                           [TROTH_ROLLED_BACK] = "rolled_back",
                                           [TROTH_IN_DOUBT] = "in_doubt",
                                           [TROTH_MIXED] = "mixed"};
    troth_batch_keep_order(batch); /* Otherwise a slow statement would be cut short and run again. */
    troth_result result = troth_batch_commit(session, batch, NULL, &call->err);
    if (result > TROTH_MIXED)
        return result;
    const json_t *culprit = NULL;
    for (size_t i = 0; i < json_array_size(statements); i++) {
        json_t *statement = json_array_get(statements, i);
        culprit = troth_batch_failed(batch, i) ? statement : culprit;
        if (culprit == statement)
            add_advice(&call->err, advice[i], troth_batch_sqlstate(batch));
        json_set(statement, "failed", json_boolean(culprit == statement));
        json_set(statement, "count",
                 result == TROTH_OK ? json_integer(troth_batch_rows(batch, i)) : json_null());
        json_t *sets = result == TROTH_OK ? result_sets_of(batch, i) : json_array();
        json_t *last = json_array_get(sets, json_array_size(sets) - 1);
        json_set(statement, "rows", last != NULL ? json_incref(last) : json_array());
        json_set(statement, "result_sets", sets);
    }
    json_t *pending = json_array();
    for (size_t i = 0; result == TROTH_OK && troth_pending(session, i) != NULL; i++)
        json_add(pending, json_string(troth_pending(session, i)));
    if (result != TROTH_OK)
        explain_failure(call, result, culprit, troth_id(session));
    /* Whether or not it can be printed, the exit status must tell the outcome. */
    (void)deliver(call, result,
                  json_pack("{s:s, s:s, s:o, s:o, s:O}", "outcome", outcomes[result], "id", troth_id(session),
                            "error", json_text(result == TROTH_OK ? NULL : call->err.message), "pending",
                            pending, "statements", statements),
                  print);
    return result;
}

static troth_result run(struct call *call)
{
    troth_batch *batch = NULL;
    troth_tm *tm = NULL;
    troth_session *session = NULL;
    json_t *statements = json_array();
    struct array advice = {0};
    signal(SIGPIPE, SIG_IGN); /* A reader that has gone must not make a commit look like a crash. */
    setenv("PGCLIENTENCODING", "UTF8", 1); /* The SQL is UTF-8, whatever the database's encoding. */
    troth_result result = troth_batch_new(&batch, &call->err);
    if (result == TROTH_OK)
        result = exec_plan(call, batch, statements, &advice);
    if (result == TROTH_OK)
        result = troth_open_config(call->config, &tm, &call->err);
    if (result == TROTH_OK)
        result = troth_session_open(tm, &session, &call->err);
    if (result == TROTH_OK)
        result = commit(call, session, batch, statements, (const struct advice *const *)advice.items);
    troth_close(tm);
    troth_batch_free(batch);
    json_decref(statements);
    array_release(&advice);
    return result;
}

const struct command exec_command = {
    .name = "exec",
    .summary = "run SQL on several resources as one atomic transaction",
    .details =
        "Options are read in order: --on chooses a resource, --sql and --file give it statements, and\n"
        "the values and --rows go with the statement before them. Placeholders are the\n"
        "server's own: $1 for PostgreSQL, ? for MySQL. Any error or wrong count rolls everything back.\n",
    .examples = "  troth exec --on orders --file orders.sql --on billing --file billing.sql\n"
                "  troth exec \\\n"
                "    --on orders --sql 'DELETE FROM carts WHERE id = $1' --int \"$cart\" --rows 1 \\\n"
                "    --on billing --sql 'INSERT INTO notes VALUES (?, ?)' --int \"$cart\" --text \"$note\"\n",
    .options = {{"on", "RESOURCE", "where the statements after it run"},
                {"sql", "SQL", "statements, separated by semicolons"},
                {"file", "FILE", "the same from a file, or with - from standard input"},
                {"text", "TEXT", "bind the next placeholder to text or a date"},
                {"int", "NUMBER", "bind it to a whole number"},
                {"decimal", "NUMBER", "bind it to an exact number, such as 12.50"},
                {"null", NULL, "bind it to NULL"},
                {"rows", "COUNT", "roll back unless the statement matches or returns this many rows"},
                {"timeout", "TIME",
                 "roll back after this long, such as 30s or none; otherwise as configured"}},
    .run = run,
};
