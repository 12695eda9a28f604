#include "cli/patterns/messages.h"

#include "cli/view.h"
#include "xa/base/buffer.h"

#include <string.h>

struct collecting {
    struct message_search *search;
    const char *resource;
    size_t count;
    bool out_of_memory;
};

static json_t *message_report(const troth_outbox_info *message, const char *resource, const char *operands)
{
    static const char *const states[] = {[TROTH_OUTBOX_WAITING] = "waiting",
                                         [TROTH_OUTBOX_HELD] = "held",
                                         [TROTH_OUTBOX_PARKED] = "parked",
                                         [TROTH_OUTBOX_STAGED] = "staged"};
    bool parked = message->state == TROTH_OUTBOX_PARKED;
    return json_pack("{s:s, s:s, s:o, s:o, s:o, s:I, s:I, s:I, s:o, s:o, s:s, s:o}", "resource", resource,
                     "state", word_at(states, COUNT_OF(states), message->state), "exchange",
                     json_text(message->exchange), "routing_key", json_text(message->routing_key),
                     "ordering_key", json_text_or_null(message->ordering_key), "size",
                     (json_int_t)message->size, "attempts", (json_int_t)message->attempts, "age_s",
                     (json_int_t)(message->age_ms / 1000), "due_in_s",
                     message->due_in_ms < 0 ? json_null() : json_integer(message->due_in_ms / 1000), "error",
                     json_text_or_null(message->error), "operands", operands, "next",
                     parked ? json_sprintf("troth outbox retry %s", operands) : json_null());
}

static void collect(void *context, const troth_outbox_info *message)
{
    struct collecting *collecting = context;
    collecting->count++;
    if (collecting->search->id != NULL && strcmp(collecting->search->id, message->id) != 0)
        return;
    struct buffer operands = {0};
    buffer_printf(&operands, "--resource %s %s", collecting->resource, message->id[0] == '-' ? "-- " : "");
    add_shell_word(&operands, message->id);
    json_t *report = operands.failed ? NULL : message_report(message, collecting->resource, operands.data);
    collecting->out_of_memory |= !json_set_bytes(report, "id", message->id, strlen(message->id)) ||
                                 json_array_append(collecting->search->messages, report) != 0;
    json_decref(report);
    buffer_release(&operands);
}

static troth_result add_outbox(struct collecting *collecting, troth_session *session, troth_error *err)
{
    troth_outbox_summary summary;
    troth_result result = troth_outbox_summarize(session, collecting->resource, &summary, err);
    if (result != TROTH_OK)
        return result;
    json_t *report =
        json_pack("{s:s, s:s, s:I, s:I, s:I, s:I}", "resource", collecting->resource, "state",
                  summary.backlog > 0 ? "waiting" : "empty", "backlog", (json_int_t)summary.backlog, "age_s",
                  (json_int_t)(summary.oldest_age_ms / 1000), "parked", (json_int_t)summary.parked, "staged",
                  (json_int_t)summary.staged);
    collecting->out_of_memory |= json_array_append_new(collecting->search->outboxes, report) != 0;
    return TROTH_OK;
}

troth_result list_messages(void *search, troth_session *session, const char *resource, troth_error *err)
{
    struct message_search *wanted = search;
    struct collecting collecting = {.search = wanted, .resource = resource};
    size_t total = 0;
    troth_result result = troth_outbox_list(session, resource, wanted->filter, wanted->limit, collect,
                                            &collecting, &total, err);
    wanted->total += GREATER(total, collecting.count); /* One may have left before they were counted. */
    if (result == TROTH_OK && wanted->outboxes != NULL)
        result = add_outbox(&collecting, session, err);
    if (!collecting.out_of_memory)
        return result;
    *err = (troth_error){.code = TROTH_ESYSTEM, .message = "out of memory"};
    return err->code;
}

void view_message(FILE *stream, const json_t *message)
{
    char age[AGE_SIZE];
    say_value(stream, TONE_STRONG, json_member(message, "id"));
    say(stream, TONE_BAD, "  %s in %s\n", json_member(message, "state"), json_member(message, "resource"));
    say(stream, TONE_PLAIN, "  sent:     %s ago (attempts: %lld)\n",
        age_text(json_integer_value(json_object_get(message, "age_s")), age),
        json_integer_value(json_object_get(message, "attempts")));
    view_member(stream, "  exchange: ", message, "exchange");
    view_member(stream, "  routing:  ", message, "routing_key");
    view_member(stream, "  holds up: ", message, "ordering_key");
    view_member(stream, "  error:    ", message, "error");
}
