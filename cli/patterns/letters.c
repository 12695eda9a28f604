/* letters.c - inboxes and their messages, as JSON and as text. docs/command.md gives the shape. */
#include "cli/patterns/items.h"

#include <string.h>

/* What to type after `troth inbox list` to name the inbox, or with an id after `replay` to name the message.
 */
static json_t *operands_of(const char *resource, const char *queue, const char *id)
{
    struct buffer out = {0};
    buffer_printf(&out, "--resource %s --queue ", resource);
    add_shell_word(&out, queue);
    if (id != NULL) {
        buffer_add_text(&out, id[0] == '-' ? " -- " : " ");
        add_shell_word(&out, id);
    }
    return json_from_buffer(&out);
}

static void collect(void *context, const troth_inbox_info *message)
{
    static const char *const states[] = {
        [TROTH_INBOX_RETRYING] = "retrying", [TROTH_INBOX_HELD] = "held", [TROTH_INBOX_DEAD] = "dead"};
    struct search *search = context;
    json_t *report = json_pack(
        "{s:s, s:o, s:s, s:o, s:o, s:o, s:I, s:I, s:o, s:o, s:o}", "resource", search->resource, "queue",
        json_text(message->queue), "state", word_at(states, COUNT_OF(states), message->state), "exchange",
        json_text(message->exchange), "routing_key", json_text(message->routing_key), "ordering_key",
        json_text_or_null(message->ordering_key), "size", (json_int_t)message->size, "attempts",
        (json_int_t)message->attempts, "due_in_s",
        message->due_in_ms < 0 ? json_null() : json_integer(message->due_in_ms / 1000), "error",
        json_text_or_null(message->error), "operands",
        operands_of(search->resource, message->queue, message->id));
    json_set_bytes(report, "id", message->id, strlen(message->id));
    json_add(search->items, report);
}

static troth_result list(struct search *search, troth_session *session, const char *resource,
                         troth_inbox_filter filter, troth_error *err)
{
    troth_inbox_selection selection = {.queue = call_option(search->call, "queue"),
                                       .id = search->operands == NULL ? NULL : search->operands[0],
                                       .limit = search->limit};
    size_t total = 0;
    search->resource = resource;
    troth_result result =
        troth_inbox_list(session, resource, &selection, filter, collect, search, &total, err);
    search->total += total;
    return result;
}

static troth_result list_letters(void *context, troth_session *session, const char *resource,
                                 troth_error *err)
{
    const struct call *call = ((struct search *)context)->call;
    return list(context, session, resource,
                call_option(call, "dead") != NULL      ? TROTH_INBOX_LIST_DEAD
                : call_option(call, "waiting") != NULL ? TROTH_INBOX_LIST_WAITING
                                                       : TROTH_INBOX_LIST_ALL,
                err);
}

static troth_result find_dead(void *search, troth_session *session, const char *resource, troth_error *err)
{
    return list(search, session, resource, TROTH_INBOX_LIST_DEAD, err);
}

static troth_result find_waiting(void *search, troth_session *session, const char *resource, troth_error *err)
{
    return list(search, session, resource, TROTH_INBOX_LIST_WAITING, err);
}

struct census {
    json_t *report;
    const char *resource;
};

/* Queues may share a dead-letter queue, which the total counts once. */
static void add_inbox(void *context, const troth_inbox_summary *inbox)
{
    const struct census *census = context;
    json_t *inboxes = json_object_get(census->report, "inboxes");
    json_t *problems = json_object_get(census->report, "problems");
    bool is_counted = inbox->broker_error[0] == '\0';
    if (!is_counted && json_find(problems, "resource", THE_BROKER) == NULL)
        json_add(problems, problem_report(THE_BROKER, inbox->broker_error));
    if (!is_counted || json_find(inboxes, "dead_letter_queue", inbox->dead_letter_queue) == NULL)
        json_set(census->report, "dead_letters_total",
                 json_integer(json_number(census->report, "dead_letters_total") + inbox->dead_letters));
    json_add(
        inboxes,
        json_pack("{s:s, s:o, s:o, s:I, s:I, s:o, s:o, s:o}", "resource", census->resource, "queue",
                  json_text(inbox->queue), "dead_letter_queue", json_text(inbox->dead_letter_queue),
                  "retrying", (json_int_t)inbox->retrying, "held", (json_int_t)inbox->held, "dead_letters",
                  is_counted || inbox->dead_letters > 0 ? json_integer(inbox->dead_letters) : json_null(),
                  "queued", is_counted ? json_integer(inbox->queued) : json_null(), "operands",
                  operands_of(census->resource, inbox->queue, NULL)));
}

troth_result summarize_inboxes(void *report, troth_session *session, const char *resource, troth_error *err)
{
    if (!has_rabbitmq(troth_tm_config(troth_session_tm(session))))
        return TROTH_OK;
    return troth_inbox_summarize(session, resource, add_inbox, &(struct census){report, resource}, err);
}

static void view_letter(FILE *stream, const json_t *message)
{
    say_value(stream, TONE_STRONG, json_member(message, "id"));
    say(stream, TONE_BAD, "  %s in %s\n", json_member(message, "state"), json_member(message, "resource"));
    view_member(stream, "  queue:    ", message, "queue");
    view_member(stream, "  exchange: ", message, "exchange");
    view_member(stream, "  routing:  ", message, "routing_key");
    view_member(stream, "  holds up: ", message, "ordering_key");
    view_member(stream, "  error:    ", message, "error");
}

static troth_result fail_to_find_dead(struct call *call)
{
    return call_fail(call, TROTH_EUSAGE, "no dead letter has that id; see `troth inbox list --dead`");
}

static troth_result fail_to_find_waiting(struct call *call)
{
    return call_fail(call, TROTH_EUSAGE, "no waiting message has that id; see `troth inbox list --waiting`");
}

static const char *const names[] = {"queue", "id", NULL};

const struct item_kind dead_letter_kind = {
    .noun = "dead letter",
    .plural = "dead letters",
    .names = names,
    .find = find_dead,
    .fail_to_find = fail_to_find_dead,
    .view = view_letter,
};

const struct item_kind letter_kind = {
    .noun = "message",
    .plural = "messages",
    .names = names,
    .columns = (const char *const[]){"resource", "queue", "id", "state", "attempts", "due_in_s",
                                     "routing_key", "ordering_key", "error", NULL},
    .list = list_letters,
    .find = find_waiting,
    .fail_to_find = fail_to_find_waiting,
    .view = view_letter,
};
