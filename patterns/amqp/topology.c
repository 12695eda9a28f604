/* topology.c - declares an inbox's durable queues and exchanges. */
#include "patterns/amqp/consumer.h"
#include "patterns/amqp/link.h"
#include "patterns/failure.h"

static bool declare_queue(struct link *link, const char *queue)
{
    amqp_queue_declare(link->conn, LINK_CHANNEL, bytes_of(queue), false, true, false, false,
                       amqp_empty_table);
    return link_check_call(link);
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

troth_result topology_declare(const char *url, const char *queue, const char *dead_letters,
                              const troth_binding *bindings, size_t count, troth_error *err)
{
    struct link link;
    troth_result result = link_init(&link, url, err);
    link_begin(&link, os_now_ms() + BROKER_TIMEOUT_MS);
    bool ok = result == TROTH_OK && link_open(&link) && declare_queue(&link, dead_letters) &&
              declare_binding(&link, dead_letters, &(troth_binding){dead_letters, NULL, "fanout"}) &&
              declare_queue(&link, queue);
    for (size_t i = 0; ok && i < count; i++)
        ok = declare_binding(&link, queue, &bindings[i]);
    if (!ok && result == TROTH_OK)
        result = fail_by_fault(err, &link.trouble);
    link_release(&link);
    return result;
}
