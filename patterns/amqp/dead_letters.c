#include "patterns/amqp/dead_letters.h"

#include "patterns/amqp/link.h"
#include "patterns/amqp/properties.h"
#include "tm/base/error.h"

#include <stdio.h>

/* Leaves `out` as it is if there is no such header. */
static void read_header(const amqp_basic_properties_t *properties, const char *name, char *out, size_t size)
{
    amqp_bytes_t text;
    if (properties_find_text(properties, name, &text))
        (void)snprintf(out, size, "%.*s", (int)text.len, text.len == 0 ? "" : (const char *)text.bytes);
}

/* Read the broker's headers first, so that an inbox's replace them. */
static void read_origin(const amqp_basic_properties_t *properties, struct origin *origin)
{
    char cause[32] = "";
    read_header(properties, "x-first-death-reason", cause, sizeof cause);
    if (cause[0] != '\0')
        line_format(origin->reason, sizeof origin->reason, "the broker dead-lettered it: %s", cause);
    read_header(properties, "x-first-death-queue", origin->queue, sizeof origin->queue);
    read_header(properties, "x-first-death-exchange", origin->exchange, sizeof origin->exchange);
    read_header(properties, DEAD_HEADER "reason", origin->reason, sizeof origin->reason);
    read_header(properties, DEAD_HEADER "queue", origin->queue, sizeof origin->queue);
    read_header(properties, DEAD_HEADER "exchange", origin->exchange, sizeof origin->exchange);
    read_header(properties, DEAD_HEADER "routing-key", origin->routing_key, sizeof origin->routing_key);
}

troth_result dead_letter_restore(struct letter *letter, struct origin *origin, troth_error *err)
{
    amqp_pool_t pool;
    void *decoded;
    *origin = (struct origin){0};
    (void)snprintf(origin->routing_key, sizeof origin->routing_key, "%s", letter->message.routing_key);
    init_amqp_pool(&pool, POOL_PAGE_BYTES);
    int status = amqp_decode_properties(AMQP_BASIC_CLASS, &pool,
                                        bytes_at(letter->properties, letter->properties_size), &decoded);
    if (status == AMQP_STATUS_OK)
        read_origin(decoded, origin);
    empty_amqp_pool(&pool);
    letter->message.exchange = origin->exchange;
    letter->message.routing_key = origin->routing_key;
    return status == AMQP_STATUS_OK ? TROTH_OK : error_no_memory(err);
}

/* The default exchange reaches only the queue, where the original one would reach all that are bound to it.
 */
troth_result send_back(struct destination *publisher, const struct letter *letter, const char *queue,
                       troth_error *err)
{
    troth_header route[] = {{DEAD_HEADER "exchange", letter->message.exchange},
                            {DEAD_HEADER "routing-key", letter->message.routing_key}};
    struct delivery delivery = {.message = {.exchange = "",
                                            .routing_key = queue,
                                            .headers = route,
                                            .header_count = COUNT_OF(route),
                                            .body = letter->message.body,
                                            .size = letter->message.size},
                                .original = letter->properties,
                                .original_size = letter->properties_size,
                                .keeps_timestamp = true};
    struct fault fault;
    if (!publisher->deliver(publisher, &delivery, 1, os_now_ms() + BROKER_TIMEOUT_MS, &fault))
        return error_from_fault(err, TROTH_ERESOURCE, NULL, &fault);
    if (delivery.fate == DELIVERY_CONFIRMED)
        return TROTH_OK;
    return error_set(err, TROTH_ERESOURCE, "queue \"%s\" did not take %s%s (%s); put that right, and repeat",
                     queue, letter->id[0] != '\0' ? "message " : "a message", letter->id, delivery.why);
}
