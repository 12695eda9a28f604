/* runs.c - the runs of sagas and TCC, as JSON and as text. docs/command.md gives the shape. */
#include "cli/patterns/items.h"

#include <string.h>

/* What to type after `troth saga retry` to name the run. */
static json_t *operands_of(const troth_saga_info *run, const char *resource)
{
    struct buffer out = {0};
    buffer_printf(&out, "--resource %s %s", resource, run->name[0] == '-' || run->key[0] == '-' ? "-- " : "");
    add_shell_word(&out, run->name);
    buffer_add_text(&out, " ");
    add_shell_word(&out, run->key);
    return json_from_buffer(&out);
}

static json_t *steps_report(const troth_saga_info *run)
{
    json_t *steps = json_array();
    const char *name = run->steps;
    for (size_t i = 0; *name != '\0' && i < TROTH_MAX_STEPS; i++) {
        size_t length = strcspn(name, " ");
        json_t *step = json_pack("{s:s%}", "name", name, length);
        if (run->results[i] != NULL)
            json_set_bytes(step, "result", run->results[i], run->result_sizes[i]);
        json_add(steps, step);
        name += length + (name[length] == ' ');
    }
    return steps;
}

static json_t *run_report(const troth_saga_info *run, const char *resource)
{
    static const char *const patterns[] = {[TROTH_PATTERN_BACKWARD] = "saga",
                                           [TROTH_PATTERN_FORWARD] = "forward_saga",
                                           [TROTH_PATTERN_TCC] = "tcc"};
    static const char *const states[] = {
        [TROTH_SAGA_ACTING] = "acting",   [TROTH_SAGA_CONFIRMING] = "confirming",
        [TROTH_SAGA_UNDOING] = "undoing", [TROTH_SAGA_DONE] = "done",
        [TROTH_SAGA_UNDONE] = "undone",   [TROTH_SAGA_ABANDONED] = "abandoned"};
    json_t *steps = steps_report(run);
    bool is_at_step = run->state != TROTH_SAGA_DONE && run->state != TROTH_SAGA_UNDONE;
    json_t *step = is_at_step ? json_object_get(json_array_get(steps, run->step), "name") : NULL;
    return json_pack("{s:s, s:o, s:I, s:s, s:s, s:b, s:O?, s:I, s:I, s:o, s:o, s:o, s:o, s:o}", "resource",
                     resource, "name", json_text(run->name), "version", (json_int_t)run->version, "pattern",
                     word_at(patterns, COUNT_OF(patterns), run->pattern), "state",
                     word_at(states, COUNT_OF(states), run->state), "parked", run->parked, "step", step,
                     "attempts", (json_int_t)run->attempts, "age_s", (json_int_t)(run->age_ms / 1000),
                     "due_in_s", run->due_in_ms < 0 ? json_null() : json_integer(run->due_in_ms / 1000),
                     "error", json_text_or_null(run->error), "cause", json_text_or_null(run->cause), "steps",
                     steps, "operands", operands_of(run, resource));
}

static void collect(void *context, const troth_saga_info *run)
{
    struct search *search = context;
    json_t *report = run_report(run, search->resource);
    json_set(report, "next",
             run->parked ? json_sprintf("troth saga retry %s", json_member(report, "operands"))
                         : json_null());
    json_set_bytes(report, "key", run->key, strlen(run->key));
    if (run->payload != NULL)
        json_set_bytes(report, "payload", run->payload, run->payload_size);
    json_add(search->items, report);
    search->count++;
}

static troth_result list_runs(void *context, troth_session *session, const char *resource, troth_error *err)
{
    struct search *search = context;
    troth_saga_filter filter = search->finished_too  ? TROTH_SAGA_LIST_ALL
                               : search->only_parked ? TROTH_SAGA_LIST_PARKED
                                                     : TROTH_SAGA_LIST_UNFINISHED;
    size_t total = 0;
    search->resource = resource;
    search->count = 0;
    troth_result result =
        troth_saga_list(session, resource, filter, search->limit, collect, search, &total, err);
    search->total += GREATER(total, search->count); /* One may have left before they were counted. */
    json_sort_by_age(search->items);
    return result;
}

static troth_result find_run(void *context, troth_session *session, const char *resource, troth_error *err)
{
    struct search *search = context;
    search->resource = resource;
    return troth_saga_show(session, resource, search->operands[0], search->operands[1], collect, search, err);
}

static void view_run(FILE *stream, const json_t *run)
{
    char age[AGE_SIZE];
    const json_t *due_in = json_object_get(run, "due_in_s");
    bool parked = json_flag(run, "parked");
    say(stream, TONE_STRONG, "%s ", json_member(run, "name"));
    say_value(stream, TONE_STRONG, json_member(run, "key"));
    say(stream, parked ? TONE_BAD : TONE_GOOD, "  %s%s\n", parked ? "parked while " : "",
        json_member(run, "state"));
    say(stream, TONE_PLAIN, "  kind:     %s, version %lld, kept in %s\n", json_member(run, "pattern"),
        json_number(run, "version"), json_member(run, "resource"));
    say(stream, TONE_PLAIN, "  began:    %s ago\n", age_text(json_number(run, "age_s"), age));
    if (!member_is(run, "step", ""))
        say(stream, TONE_PLAIN, "  at step:  %s (attempts: %lld)\n", json_member(run, "step"),
            json_number(run, "attempts"));
    if (json_is_integer(due_in))
        say(stream, TONE_PLAIN, "  due in:   %s\n", age_text(json_integer_value(due_in), age));
    view_member(stream, "  error:    ", run, "error");
    view_member(stream, "  cause:    ", run, "cause");
}

static troth_result fail_to_find(struct call *call)
{
    return call_fail(call, TROTH_EUSAGE, "saga %s has no run with that key; see `troth saga list --all`",
                     call->operands[0]);
}

const struct item_kind run_kind = {
    .noun = "run",
    .plural = "runs",
    .names = (const char *const[]){"name", "key", NULL},
    .columns = (const char *const[]){"resource", "name", "pattern", "state", "parked", "step", "attempts",
                                     "age_s", "key", NULL},
    .list = list_runs,
    .find = find_run,
    .fail_to_find = fail_to_find,
    .view = view_run,
};
