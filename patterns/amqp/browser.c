#include "patterns/amqp/browser.h"

#include "patterns/amqp/topology.h"
#include "tm/base/error.h"

enum { RESERVING_MS = 2000, POLL_MS = 50, QUIET_MS = 200 };

bool queue_measure(struct link *link, const char *queue, int64_t deadline_ms, struct queue_depth *depth)
{
    const amqp_queue_declare_ok_t *found = NULL;
    link_begin(link, deadline_ms);
    if (link_open(link))
        found = amqp_queue_declare(link->conn, LINK_CHANNEL, bytes_of(queue), true, false, false, false,
                                   amqp_empty_table);
    *depth = found != NULL ? (struct queue_depth){true, found->message_count, found->consumer_count}
                           : (struct queue_depth){0};
    bool ok = link->has_channel && (link_check_call(link) || link->refusal == AMQP_NOT_FOUND);
    link_end(link);
    return ok;
}

/* A user who may not make the lock relies on the count of consumers alone. */
troth_result queue_reserve(struct link *link, const char *queue, struct queue_depth *depth, troth_error *err)
{
    for (int64_t until_ms = os_now_ms() + RESERVING_MS; os_now_ms() < until_ms; os_sleep_ms(POLL_MS)) {
        enum lock_state lock;
        troth_error failure;
        troth_result result = consumer_lock(link, queue, &lock, &failure);
        if (result != TROTH_OK && lock != LOCK_REFUSED)
            return error_pass_on(result, &failure, err);
        if (!queue_measure(link, queue, os_now_ms() + BROKER_TIMEOUT_MS, depth))
            return error_from_fault(err, TROTH_ERESOURCE, NULL, &link->fault);
        if (lock != LOCK_ELSEWHERE && depth->consumers == 0)
            return TROTH_OK;
    }
    return error_set(err, TROTH_ERESOURCE,
                     "queue \"%s\" has a consumer, or another `troth inbox` is reading it; stop that first",
                     queue);
}

/* Each browse counts as a delivery, so under a limit on those, enough of them would drop the messages. */
static troth_result refuse_delivery_limit(struct broker broker, const char *queue, const char *dead_letters,
                                          troth_error *err)
{
    struct queue_finding finding = {0};
    line_format(finding.dead_letters, sizeof finding.dead_letters, "%s", dead_letters);
    troth_result result = topology_examine(broker, queue, &finding, err);
    bool is_limited =
        finding.kind == QUEUE_LIMITED ||
        (finding.kind == QUEUE_UNKNOWN && strstr(finding.difference.text, "'x-delivery-limit'") != NULL);
    if (result != TROTH_OK || !is_limited)
        return result;
    return error_set(
        err, TROTH_ERESOURCE,
        "queue \"%s\" may drop a message that is read too often, so it was not read; `troth doctor` "
        "says how to replace it",
        queue);
}

troth_result browser_open(struct browser *browser, struct broker broker, const char *queue,
                          const char *dead_letters, troth_error *err)
{
    struct link *link = &browser->link;
    struct queue_depth depth = {0};
    *browser = (struct browser){.queue = queue};
    troth_result result = link_init(link, broker, err);
    if (result == TROTH_OK)
        result = refuse_delivery_limit(broker, queue, dead_letters, err);
    if (result == TROTH_OK)
        result = queue_reserve(link, queue, &depth, err);
    if (result != TROTH_OK || !depth.exists)
        return result;
    browser->total = depth.messages;
    return consumer_subscribe(link, queue, MOST_BROWSED, err);
}

bool browser_has_next(const struct browser *browser)
{
    return browser->link.has_channel && browser->read < browser->total &&
           browser->read - browser->removed < MOST_BROWSED;
}

static troth_result receive(struct browser *browser, troth_error *err)
{
    size_t count = browser->arrivals.count;
    troth_result result = consumer_receive(&browser->link, browser->queue, os_now_ms() + BROKER_TIMEOUT_MS,
                                           &browser->arrivals, err);
    if (result != TROTH_OK || browser->arrivals.count > count)
        return result;
    link_drop(&browser->link);
    return error_set(err, TROTH_ERESOURCE, "queue \"%s\" gave fewer messages than it counted; try again",
                     browser->queue);
}

troth_result browser_sort(struct browser *browser, troth_error *err)
{
    struct arrivals *arrivals = &browser->arrivals;
    troth_result result = TROTH_OK;
    while (result == TROTH_OK && (int64_t)arrivals->count < LESSER(browser->total, (int64_t)MOST_BROWSED) &&
           (arrivals->count == 0 || arrivals->last->is_redelivered))
        result = receive(browser, err);
    return result != TROTH_OK ? result : arrivals_sort(arrivals, err);
}

troth_result browser_next(struct browser *browser, troth_error *err)
{
    struct arrivals *arrivals = &browser->arrivals;
    if (browser->letter != NULL)
        arrivals_remove(arrivals, arrivals->first);
    troth_result result = arrivals->count > 0 ? TROTH_OK : receive(browser, err);
    browser->letter = result == TROTH_OK ? &arrivals->first->letter : NULL;
    browser->read++;
    return result;
}

troth_result browser_remove(struct browser *browser, troth_error *err)
{
    consumer_acknowledge(&browser->link, browser->arrivals.first, ACK_ONLY);
    browser->removed++;
    return browser->link.has_channel ? TROTH_OK
                                     : error_from_fault(err, TROTH_ERESOURCE, NULL, &browser->link.fault);
}

troth_result browser_check_complete(struct browser *browser, troth_error *err)
{
    if (browser->read < browser->total)
        return error_set(err, TROTH_ERESOURCE,
                         "queue \"%s\" has over %d messages; let its inbox handle some first", browser->queue,
                         MOST_BROWSED);
    if (!browser->link.has_channel) /* The queue does not exist. */
        return TROTH_OK;
    size_t count = browser->arrivals.count;
    troth_result result =
        consumer_receive(&browser->link, browser->queue, os_now_ms() + QUIET_MS, &browser->arrivals, err);
    if (result != TROTH_OK || browser->arrivals.count == count)
        return result;
    return error_set(err, TROTH_ERESOURCE,
                     "messages are still arriving in queue \"%s\"; stop its relays first", browser->queue);
}

/* Read what is on its way, so that the channel closes in order, and the broker applies every removal. */
void browser_close(struct browser *browser)
{
    while (browser_has_next(browser))
        (void)browser_next(browser, NULL);
    link_release(&browser->link);
    arrivals_clear(&browser->arrivals);
}
