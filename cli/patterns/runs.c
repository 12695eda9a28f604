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

static json_t *wait_word(troth_wait_kind kind)
{
    return kind == TROTH_WAIT_NONE ? json_null() : json_string(kind == TROTH_WAIT_SIGNAL ? "signal" : "time");
}

static json_t *seconds_or_null(int64_t time_ms)
{
    return time_ms < 0 ? json_null() : json_integer(time_ms / 1000);
}

static json_t *skip_report(const troth_saga_skip_info *skip)
{
    char at[TIME_SIZE];
    return json_pack("{s:s, s:o, s:o, s:o}", "at", time_text(skip->at_unix_ms / 1000, at), "user",
                     json_text(skip->who), "reason", json_text(skip->why), "error", json_text(skip->error));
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
        if (run->waits[i] != TROTH_WAIT_NONE)
            json_set(step, "waits_for", wait_word(run->waits[i]));
        if (run->signalled[i])
            json_set(step, "signalled", json_true());
        for (size_t skip = 0; skip < run->skip_count; skip++) {
            if (run->skips[skip].step == i)
                json_set(step, "undo_skipped", skip_report(&run->skips[skip]));
        }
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
                     "due_in_s", seconds_or_null(run->due_in_ms), "error", json_text_or_null(run->error),
                     "cause", json_text_or_null(run->cause), "steps", steps, "operands",
                     operands_of(run, resource));
}

static void collect(void *context, const troth_saga_info *run)
{
    struct search *search = context;
    json_t *report = run_report(run, search->resource);
    json_set(report, "waits_for",
             wait_word(run->waiting ? run->waits[run->step % TROTH_MAX_STEPS] : TROTH_WAIT_NONE));
    json_set(report, "wait_left_s", seconds_or_null(run->wait_left_ms));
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

static void collect_waits(void *context, const troth_wait_count *waits)
{
    struct search *search = context;
    json_add(search->items,
             json_pack("{s:s, s:s, s:s, s:o, s:I, s:b}", "resource", search->resource, "name", waits->name,
                       "step", waits->step, "waits_for", wait_word(waits->waits_for), "count",
                       (json_int_t)waits->count, "more", waits->count == TROTH_MAX_WAITS_COUNTED));
}

troth_result summarize_waits(void *context, troth_session *session, const char *resource, troth_error *err)
{
    struct search search = {.resource = resource, .items = context};
    return troth_saga_count_waits(session, resource, collect_waits, &search, err);
}

void view_waits(const json_t *summary)
{
    JSON_EACH (waits, summary) {
        bool is_one = json_number(waits, "count") == 1;
        say(stdout, TONE_PLAIN, "%s%lld %s of %s in %s %s for %s %s.\n",
            json_flag(waits, "more") ? "At least " : "", json_number(waits, "count"), is_one ? "run" : "runs",
            json_member(waits, "name"), json_member(waits, "resource"), is_one ? "waits" : "wait",
            member_is(waits, "waits_for", "signal") ? "the signal" : "the time of step",
            json_member(waits, "step"));
    }
}

static void view_wait(FILE *stream, const json_t *run)
{
    char age[AGE_SIZE];
    const char *left = age_text(json_number(run, "wait_left_s"), age);
    if (member_is(run, "waits_for", "time"))
        say(stream, TONE_PLAIN, "  waits:    for another %s\n", left);
    else if (json_is_integer(json_object_get(run, "wait_left_s")))
        say(stream, TONE_PLAIN, "  waits:    for the signal %s, for at most another %s\n",
            json_member(run, "step"), left);
    else
        say(stream, TONE_PLAIN, "  waits:    for the signal %s\n", json_member(run, "step"));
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
    if (!member_is(run, "waits_for", ""))
        view_wait(stream, run);
    if (parked && json_is_integer(due_in))
        say(stream, TONE_PLAIN, "  waits:    for a worker, which may take it again in %s\n",
            age_text(json_integer_value(due_in), age));
    else if (parked)
        say(stream, TONE_PLAIN, "  waits:    for a person\n");
    else if (json_is_integer(due_in))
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
    .columns = (const char *const[]){"resource", "name", "pattern", "state", "parked", "step", "waits_for",
                                     "attempts", "age_s", "key", NULL},
    .list = list_runs,
    .find = find_run,
    .fail_to_find = fail_to_find,
    .view = view_run,
};
