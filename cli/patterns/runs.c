#include "cli/patterns/runs.h"

#include "cli/view.h"
#include "xa/base/buffer.h"

#include <string.h>

struct collecting {
    json_t *runs;
    const char *resource;
    bool out_of_memory;
};

static void add_operands(struct buffer *out, const char *resource, const troth_saga_info *run)
{
    buffer_printf(out, "--resource %s %s", resource, run->name[0] == '-' || run->key[0] == '-' ? "-- " : "");
    add_shell_word(out, run->name);
    buffer_add_text(out, " ");
    add_shell_word(out, run->key);
}

static json_t *next_report(const troth_saga_info *run, const char *operands)
{
    if (!run->parked)
        return json_null();
    return json_sprintf("troth saga retry %s", operands);
}

static json_t *steps_report(const troth_saga_info *run)
{
    json_t *steps = json_array();
    const char *name = run->steps;
    for (size_t i = 0; *name != '\0' && i < TROTH_MAX_STEPS; i++) {
        size_t length = strcspn(name, " ");
        json_t *step = json_pack("{s:s%}", "name", name, length);
        if (run->results[i] != NULL &&
            !json_set_bytes(step, "result", run->results[i], run->result_sizes[i])) {
            json_decref(step);
            step = NULL;
        }
        if (json_array_append_new(steps, step) != 0) {
            json_decref(steps);
            return NULL;
        }
        name += length + (name[length] == ' ');
    }
    return steps;
}

static json_t *run_report(const troth_saga_info *run, const char *resource, const char *operands)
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
    return json_pack("{s:s, s:o, s:I, s:s, s:s, s:b, s:O?, s:I, s:I, s:o, s:o, s:o, s:o, s:s, s:o}",
                     "resource", resource, "name", json_text(run->name), "version", (json_int_t)run->version,
                     "pattern", word_at(patterns, COUNT_OF(patterns), run->pattern), "state",
                     word_at(states, COUNT_OF(states), run->state), "parked", run->parked, "step", step,
                     "attempts", (json_int_t)run->attempts, "age_s", (json_int_t)(run->age_ms / 1000),
                     "due_in_s", run->due_in_ms < 0 ? json_null() : json_integer(run->due_in_ms / 1000),
                     "error", json_text_or_null(run->error), "cause", json_text_or_null(run->cause), "steps",
                     steps, "operands", operands, "next", next_report(run, operands));
}

static void collect(void *context, const troth_saga_info *run)
{
    struct collecting *collecting = context;
    struct buffer operands = {0};
    add_operands(&operands, collecting->resource, run);
    json_t *report = operands.failed ? NULL : run_report(run, collecting->resource, operands.data);
    collecting->out_of_memory |=
        !json_set_bytes(report, "key", run->key, strlen(run->key)) ||
        (run->payload != NULL && !json_set_bytes(report, "payload", run->payload, run->payload_size)) ||
        json_array_append(collecting->runs, report) != 0;
    json_decref(report);
    buffer_release(&operands);
}

static troth_result conclude(const struct collecting *collecting, troth_result result, troth_error *err)
{
    if (!collecting->out_of_memory)
        return result;
    *err = (troth_error){.code = TROTH_ESYSTEM, .message = "out of memory"};
    return err->code;
}

troth_result list_runs(void *search, troth_session *session, const char *resource, troth_error *err)
{
    struct run_search *wanted = search;
    struct collecting collecting = {wanted->runs, resource, false};
    size_t before = json_array_size(wanted->runs);
    size_t total;
    troth_result result =
        troth_saga_list(session, resource, wanted->filter, wanted->limit, collect, &collecting, &total, err);
    /* The count is taken after the list, so a run may have left in between. */
    wanted->total += GREATER(total, json_array_size(wanted->runs) - before);
    return conclude(&collecting, result, err);
}

troth_result find_run(void *search, troth_session *session, const char *resource, troth_error *err)
{
    const struct run_search *wanted = search;
    struct collecting collecting = {wanted->runs, resource, false};
    troth_result result =
        troth_saga_show(session, resource, wanted->name, wanted->key, collect, &collecting, err);
    return conclude(&collecting, result, err);
}

void view_run(FILE *stream, const json_t *run)
{
    char age[AGE_SIZE];
    const json_t *due_in = json_object_get(run, "due_in_s");
    bool parked = json_is_true(json_object_get(run, "parked"));
    say(stream, TONE_STRONG, "%s ", json_member(run, "name"));
    say_value(stream, TONE_STRONG, json_member(run, "key"));
    say(stream, parked ? TONE_BAD : TONE_GOOD, "  %s%s\n", parked ? "parked while " : "",
        json_member(run, "state"));
    say(stream, TONE_PLAIN, "  kind:     %s, version %lld, kept in %s\n", json_member(run, "pattern"),
        json_integer_value(json_object_get(run, "version")), json_member(run, "resource"));
    say(stream, TONE_PLAIN, "  began:    %s ago\n",
        age_text(json_integer_value(json_object_get(run, "age_s")), age));
    if (!member_is(run, "step", ""))
        say(stream, TONE_PLAIN, "  at step:  %s (attempts: %lld)\n", json_member(run, "step"),
            json_integer_value(json_object_get(run, "attempts")));
    if (json_is_integer(due_in))
        say(stream, TONE_PLAIN, "  due in:   %s\n", age_text(json_integer_value(due_in), age));
    view_member(stream, "  error:    ", run, "error");
    view_member(stream, "  cause:    ", run, "cause");
}
