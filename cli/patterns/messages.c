/* messages.c - outboxes and their messages, as JSON and as text. docs/command.md gives the shape. */
#include "cli/patterns/items.h"

#include <string.h>

/* What to type after `troth outbox retry` to name the message. */
static json_t *operands_of(const troth_outbox_info *message, const char *resource)
{
    struct buffer out = {0};
    buffer_printf(&out, "--resource %s %s", resource, message->id[0] == '-' ? "-- " : "");
    add_shell_word(&out, message->id);
    return json_from_buffer(&out);
}

static json_t *message_report(const troth_outbox_info *message, const char *resource)
{
    static const char *const states[] = {[TROTH_OUTBOX_WAITING] = "waiting",
                                         [TROTH_OUTBOX_HELD] = "held",
                                         [TROTH_OUTBOX_PARKED] = "parked",
                                         [TROTH_OUTBOX_STAGED] = "staged"};
    return json_pack("{s:s, s:s, s:o, s:o, s:o, s:I, s:I, s:I, s:o, s:o, s:o}", "resource", resource, "state",
                     word_at(states, COUNT_OF(states), message->state), "exchange",
                     json_text(message->exchange), "routing_key", json_text(message->routing_key),
                     "ordering_key", json_text_or_null(message->ordering_key), "size",
                     (json_int_t)message->size, "attempts", (json_int_t)message->attempts, "age_s",
                     (json_int_t)(message->age_ms / 1000), "due_in_s",
                     message->due_in_ms < 0 ? json_null() : json_integer(message->due_in_ms / 1000), "error",
                     json_text_or_null(message->error), "operands", operands_of(message, resource));
}

static void collect(void *context, const troth_outbox_info *message)
{
    struct search *search = context;
    search->count++;
    if (search->operands != NULL && strcmp(search->operands[0], message->id) != 0)
        return;
    json_t *report = message_report(message, search->resource);
    bool parked = message->state == TROTH_OUTBOX_PARKED;
    json_set(report, "next",
             parked ? json_sprintf("troth outbox retry %s", json_member(report, "operands")) : json_null());
    json_set_bytes(report, "id", message->id, strlen(message->id));
    json_add(search->items, report);
}

static troth_result list_messages(void *context, troth_session *session, const char *resource,
                                  troth_error *err)
{
    struct search *search = context;
    troth_outbox_filter filter = search->only_parked ? TROTH_OUTBOX_LIST_PARKED : TROTH_OUTBOX_LIST_ALL;
    size_t total = 0;
    search->resource = resource;
    search->count = 0;
    troth_result result =
        troth_outbox_list(session, resource, filter, search->limit, collect, search, &total, err);
    search->total += GREATER(total, search->count); /* One may have left before they were counted. */
    return result;
}

troth_result summarize_outbox(void *context, troth_session *session, const char *resource, troth_error *err)
{
    troth_outbox_summary summary;
    troth_result result = troth_outbox_summarize(session, resource, &summary, err);
    if (result == TROTH_OK)
        json_add(context,
                 json_pack("{s:s, s:s, s:I, s:I, s:I, s:I}", "resource", resource, "state",
                           summary.backlog > 0 ? "waiting" : "empty", "backlog", (json_int_t)summary.backlog,
                           "age_s", (json_int_t)(summary.oldest_age_ms / 1000), "parked",
                           (json_int_t)summary.parked, "staged", (json_int_t)summary.staged));
    return result;
}

static void view_message(FILE *stream, const json_t *message)
{
    char age[AGE_SIZE];
    say_value(stream, TONE_STRONG, json_member(message, "id"));
    say(stream, TONE_BAD, "  %s in %s\n", json_member(message, "state"), json_member(message, "resource"));
    say(stream, TONE_PLAIN, "  sent:     %s ago (attempts: %lld)\n",
        age_text(json_number(message, "age_s"), age), json_number(message, "attempts"));
    view_member(stream, "  exchange: ", message, "exchange");
    view_member(stream, "  routing:  ", message, "routing_key");
    view_member(stream, "  holds up: ", message, "ordering_key");
    view_member(stream, "  error:    ", message, "error");
}

static troth_result fail_to_find(struct call *call)
{
    return call_fail(call, TROTH_EUSAGE, "no parked message has that id; see `troth outbox list --parked`");
}

const struct item_kind message_kind = {
    .noun = "message",
    .plural = "messages",
    .names = (const char *const[]){"id", NULL},
    .columns = (const char *const[]){"resource", "id", "state", "attempts", "age_s", "exchange",
                                     "routing_key", "ordering_key", "error", NULL},
    .list = list_messages,
    .find = list_messages,
    .fail_to_find = fail_to_find,
    .view = view_message,
};
