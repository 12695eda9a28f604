/*
 * Invariant: a queue that is declared here syncs a message before it confirms it, and never drops one.
 *
 * AMQP cannot read a queue's arguments. But the broker refuses to declare an existing queue with other ones,
 * and names the first that differs, so a queue is examined by declaring it as each kind in turn.
 */
#include "patterns/amqp/topology.h"

#include "patterns/amqp/link.h"
#include "tm/base/error.h"
#include "xa/base/unwind.h"

#include <string.h>

enum { MOST_ARGUMENTS = 5, SAVING_MS = 1500 };

struct arguments {
    amqp_table_entry_t entries[MOST_ARGUMENTS];
    int count;
};

static void add_text(struct arguments *arguments, const char *name, const char *value)
{
    arguments->entries[arguments->count++] =
        (amqp_table_entry_t){bytes_of(name), text_field(bytes_of(value))};
}

static struct arguments of_type(const char *type)
{
    struct arguments arguments = {0};
    add_text(&arguments, "x-queue-type", type);
    return arguments;
}

/* `dead_letters` is "" for the queue that holds them. */
static struct arguments lossless(const char *dead_letters)
{
    struct arguments arguments = of_type("quorum");
    /* RabbitMQ 4 stops at 20 deliveries. It takes -1 for no limit, but RabbitMQ 3 takes that for 0. */
    arguments.entries[arguments.count++] = (amqp_table_entry_t){
        bytes_of("x-delivery-limit"), {.kind = AMQP_FIELD_KIND_I32, .value.i32 = INT32_MAX}};
    /* Under a policy that limits its length, the queue refuses new messages rather than drop old ones. */
    add_text(&arguments, "x-overflow", "reject-publish");
    if (dead_letters[0] != '\0') { /* For what expires, or passes a policy's delivery limit. */
        add_text(&arguments, "x-dead-letter-exchange", dead_letters);
        add_text(&arguments, "x-dead-letter-strategy", "at-least-once");
    }
    return arguments;
}

/* A refusal closes the channel, so each declaration opens one if need be. */
static bool declare_as(struct link *link, const char *queue, struct arguments arguments)
{
    if (!link_open(link))
        return false;
    amqp_queue_declare(link->conn, LINK_CHANNEL, bytes_of(queue), false, true, false, false,
                       (amqp_table_t){arguments.count, arguments.entries});
    return link_check_call(link);
}

/* The broker compares durability before it compares arguments. */
static bool has_other_arguments(const struct link *link)
{
    return link->refusal == AMQP_PRECONDITION_FAILED &&
           strstr(link->fault.text, "inequivalent arg 'x-") != NULL;
}

static bool exists(struct link *link, const char *queue)
{
    if (!link_open(link))
        return false;
    amqp_queue_declare(link->conn, LINK_CHANNEL, bytes_of(queue), true, false, false, false,
                       amqp_empty_table);
    return link_check_call(link);
}

static bool declare_queue(struct link *link, const char *queue, const char *dead_letters, bool *any_is_new)
{
    if (!exists(link, queue) && link->refusal == 0)
        return false;
    *any_is_new |= link->refusal == AMQP_NOT_FOUND;
    return declare_as(link, queue, lossless(dead_letters)) || (has_other_arguments(link) && link_open(link));
}

/*
 * RabbitMQ saves the name of a new quorum queue only a moment after it answers. If it crashes before that, it
 * starts the queue afresh, without the messages that it has confirmed. So nothing is bound until then.
 */
static bool await_saving(struct link *link)
{
    amqp_method_t method = {0};
    int64_t until_ms = os_now_ms() + SAVING_MS;
    link_begin(link, until_ms + BROKER_TIMEOUT_MS);
    while (os_now_ms() < until_ms) {
        if (!link_next(link, until_ms, &method))
            return false;
    }
    return true;
}

static bool declare_binding(struct link *link, const char *queue, const troth_binding *binding)
{
    amqp_exchange_declare(link->conn, LINK_CHANNEL, bytes_of(binding->exchange),
                          bytes_of(binding->type == NULL ? "topic" : binding->type), false, true, false,
                          false, amqp_empty_table);
    if (!link_check_call(link))
        return false;
    amqp_queue_bind(link->conn, LINK_CHANNEL, bytes_of(queue), bytes_of(binding->exchange),
                    bytes_of(binding->routing_key), amqp_empty_table);
    return link_check_call(link);
}

troth_result topology_declare(struct broker broker, const char *queue, const char *dead_letters,
                              const troth_binding *bindings, size_t count, troth_error *err)
{
    ON_LEAVING(link_release) struct link link = {0};
    troth_result result = link_init(&link, broker, err);
    if (result != TROTH_OK)
        return result;
    link_begin(&link, os_now_ms() + BROKER_TIMEOUT_MS);
    bool any_is_new = false;
    bool ok = declare_queue(&link, dead_letters, "", &any_is_new) &&
              declare_queue(&link, queue, dead_letters, &any_is_new) &&
              (!any_is_new || await_saving(&link)) &&
              declare_binding(&link, dead_letters, &(troth_binding){dead_letters, NULL, "fanout"});
    for (size_t i = 0; ok && i < count; i++)
        ok = declare_binding(&link, queue, &bindings[i]);
    return ok ? TROTH_OK : error_from_fault(err, TROTH_ERESOURCE, NULL, &link.fault);
}

/* The refusal ends with "current is 'NAME'", unless the broker cut it short. */
static bool learn_dead_letters(const struct link *link, struct queue_finding *finding)
{
    static const char lead[] = "but current is '";
    const char *argument = strstr(link->fault.text, "inequivalent arg 'x-dead-letter-exchange'");
    const char *name = argument == NULL ? NULL : strstr(argument, lead);
    if (name == NULL || name[strlen(name) - 1] != '\'')
        return false;
    name += strlen(lead);
    line_format(finding->dead_letters, sizeof finding->dead_letters, "%.*s", (int)strlen(name) - 1, name);
    return true;
}

static bool has_default_delivery_limit(const struct link *link)
{
    const amqp_table_t *properties = amqp_get_server_properties(link->conn);
    for (int i = 0; i < properties->num_entries; i++) {
        const amqp_field_value_t *version = &properties->entries[i].value;
        if (bytes_equal(properties->entries[i].key, "version") && version->kind == AMQP_FIELD_KIND_UTF8)
            return version->value.bytes.len < 2 || memcmp(version->value.bytes.bytes, "3.", 2) != 0;
    }
    return true;
}

static enum queue_kind identify(struct link *link, const char *queue, struct queue_finding *finding)
{
    if (!exists(link, queue)) {
        finding->difference = link->fault;
        return link->refusal == AMQP_NOT_FOUND ? QUEUE_MISSING : QUEUE_UNKNOWN;
    }
    if (declare_as(link, queue, lossless(finding->dead_letters)) ||
        (learn_dead_letters(link, finding) && declare_as(link, queue, lossless(finding->dead_letters))))
        return QUEUE_AS_DECLARED;
    finding->difference = link->fault;
    if (declare_as(link, queue, of_type("quorum")))
        return has_default_delivery_limit(link) ? QUEUE_LIMITED : QUEUE_UNLIMITED;
    /* An older broker tells a queue that was declared as classic from one that is so by default. */
    return declare_as(link, queue, of_type("classic")) || declare_as(link, queue, (struct arguments){0})
               ? QUEUE_CLASSIC
               : QUEUE_UNKNOWN;
}

troth_result topology_examine(struct broker broker, const char *queue, struct queue_finding *finding,
                              troth_error *err)
{
    ON_LEAVING(link_release) struct link link = {0};
    troth_result result = link_init(&link, broker, err);
    if (result != TROTH_OK)
        return result;
    link_begin(&link, os_now_ms() + BROKER_TIMEOUT_MS);
    finding->kind = identify(&link, queue, finding);
    return link.conn != NULL ? TROTH_OK : error_from_fault(err, TROTH_ERESOURCE, NULL, &link.fault);
}
