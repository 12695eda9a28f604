/*
 * http.c - an HTTP endpoint as a destination: one POST for each message, several at once.
 *
 * Silence, or a status that means "unavailable", may be the endpoint's fault or the message's. It counts
 * against the message only if one that was started later got through. The order starts at random, so that no
 * message is always the last, and none always blocks the way.
 */
#include "patterns/destination.h"
#include "patterns/post.h"
#include "tm/base/error.h"
#include "xa/base/os.h"
#include "xa/url.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { AT_ONCE = 8, MOST_UNANSWERED = 2 * AT_ONCE, OWN_HEADERS = 6, HEADER_NAME_SIZE = 272 };

struct endpoint {
    struct destination destination;
    struct poster *poster;
    struct password password;
    struct buffer given_url;
    struct buffer url; /* With the password that was last fetched. */
};

struct pipeline {
    const struct endpoint *endpoint;
    struct delivery *deliveries;
    size_t count;
    size_t first;
    int64_t last_start_ms;
    int64_t deadline_ms;
    _Atomic size_t started;
    _Atomic size_t unanswered;
};

static void post_one(const struct endpoint *endpoint, struct delivery *delivery, int64_t timeout_ms)
{
    const troth_message *message = &delivery->message;
    char names[TROTH_MAX_HEADERS][HEADER_NAME_SIZE];
    char sequence[sizeof "18446744073709551615"];
    line_format(sequence, sizeof sequence, "%" PRIu64, message->sequence);
    struct post_header headers[OWN_HEADERS + TROTH_MAX_HEADERS] = {
        post_header_of("Idempotency-Key", message->id),
        post_header_of("Troth-Exchange", message->exchange),
        post_header_of("Troth-Routing-Key", message->routing_key),
        post_header_of("Troth-Ordering-Key", message->ordering_key),
        post_header_of("Troth-Sequence", sequence),
        post_header_of("Troth-Outbox", delivery->outbox)};
    /* The prefix keeps a message's header from acting as one of HTTP's own, such as Host. */
    for (size_t i = 0; i < message->header_count; i++) {
        line_format(names[i], sizeof names[i], "Troth-Header-%s", message->headers[i].name);
        headers[OWN_HEADERS + i] = post_header_of(names[i], message->headers[i].value);
    }
    struct post post = {.url = endpoint->url.data,
                        .content_type = message->content_type != NULL ? message->content_type
                                                                      : "application/octet-stream",
                        .headers = headers,
                        .header_count = OWN_HEADERS + message->header_count,
                        .body = message->body,
                        .size = message->size,
                        .timeout_ms = timeout_ms};
    struct fault why;
    enum post_outcome outcome = poster_send(endpoint->poster, &post, NULL, &why);
    if (outcome == POST_DONE) {
        delivery->fate = DELIVERY_CONFIRMED;
        return;
    }
    delivery->fate = outcome == POST_UNAVAILABLE ? DELIVERY_UNKNOWN : DELIVERY_FAILED;
    line_format(delivery->why, sizeof delivery->why, "%s", why.text);
}

static struct delivery *delivery_at(const struct pipeline *pipeline, size_t turn)
{
    return &pipeline->deliveries[(pipeline->first + turn) % pipeline->count];
}

static void *post_in_turn(void *argument)
{
    struct pipeline *pipeline = argument;
    size_t turn;
    while (os_now_ms() <= pipeline->last_start_ms && pipeline->unanswered < MOST_UNANSWERED &&
           (turn = pipeline->started++) < pipeline->count) {
        struct delivery *delivery = delivery_at(pipeline, turn);
        post_one(pipeline->endpoint, delivery, pipeline->deadline_ms - os_now_ms());
        pipeline->unanswered += delivery->fate == DELIVERY_UNKNOWN;
    }
    return NULL;
}

static bool judge_unanswered(const struct pipeline *pipeline, struct fault *fault)
{
    bool is_up = true;
    bool later_got_through = false;
    for (size_t turn = LESSER(pipeline->started, pipeline->count); turn-- > 0;) {
        struct delivery *delivery = delivery_at(pipeline, turn);
        if (delivery->fate == DELIVERY_CONFIRMED)
            later_got_through = true;
        else if (delivery->fate == DELIVERY_UNKNOWN && later_got_through)
            delivery->fate = DELIVERY_FAILED;
        else if (delivery->fate == DELIVERY_UNKNOWN)
            is_up = fault_set(fault, FAULT_TRANSIENT, "%s; messages wait until it is back", delivery->why);
    }
    return is_up;
}

static bool fetch_password(struct endpoint *endpoint, struct fault *fault)
{
    if (!password_fetch(&endpoint->password, fault))
        return false;
    buffer_release(&endpoint->url);
    url_with_password(&endpoint->url, endpoint->given_url.data, password_or(&endpoint->password, NULL));
    return !endpoint->url.failed || fault_no_memory(fault);
}

/* Start requests only in the first half of the time. Any that are left stay unknown, which is no failure. */
static bool deliver(struct destination *destination, struct delivery *deliveries, size_t count,
                    int64_t deadline_ms, struct fault *fault)
{
    if (!fetch_password((struct endpoint *)destination, fault))
        return false;
    struct os_thread helpers[AT_ONCE - 1] = {0};
    int64_t now_ms = os_now_ms();
    struct pipeline pipeline = {.endpoint = (const struct endpoint *)destination,
                                .deliveries = deliveries,
                                .count = count,
                                .first = os_random() % GREATER(count, 1),
                                .last_start_ms = now_ms + (deadline_ms - now_ms) / 2,
                                .deadline_ms = deadline_ms};
    for (size_t i = 0; i < COUNT_OF(helpers) && i + 1 < count; i++)
        (void)os_thread_start(&helpers[i], post_in_turn, &pipeline); /* Without it, the rest take longer. */
    post_in_turn(&pipeline);
    for (size_t i = 0; i < COUNT_OF(helpers); i++)
        os_thread_join(&helpers[i]);
    return judge_unanswered(&pipeline, fault);
}

static void destroy(struct destination *destination)
{
    struct endpoint *endpoint = (struct endpoint *)destination;
    poster_destroy(endpoint->poster);
    password_release(&endpoint->password);
    buffer_release(&endpoint->given_url);
    buffer_release(&endpoint->url);
    free(endpoint);
}

troth_result http_destination_create(struct broker broker, struct destination **out, troth_error *err)
{
    *out = NULL;
    troth_result result = post_check_url(broker.url, err);
    if (result != TROTH_OK)
        return result;
    struct endpoint *endpoint = calloc(1, sizeof *endpoint);
    if (endpoint == NULL || (endpoint->poster = poster_create()) == NULL) {
        free(endpoint);
        return error_no_memory(err);
    }
    endpoint->destination = (struct destination){.deliver = deliver, .destroy = destroy};
    endpoint->password.callback = broker.password_callback;
    buffer_add_text(&endpoint->given_url, broker.url);
    struct fault fault;
    if (!password_take_file(&endpoint->password, &endpoint->given_url, &fault)) {
        destroy(&endpoint->destination);
        return error_from_config_fault(err, NULL, &fault);
    }
    *out = &endpoint->destination;
    return TROTH_OK;
}
