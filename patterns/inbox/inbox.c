/* inbox.c - opening an inbox, and choosing what it does next. */
#include "patterns/inbox/inbox.h"

#include "patterns/amqp/topology.h"
#include "patterns/inbox/queues.h"
#include "patterns/inbox/receipts.h"
#include "patterns/retries.h"
#include "patterns/schema.h"
#include "tm/base/error.h"
#include "xa/base/os.h"
#include "xa/base/unwind.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { KEEP_DAYS = 30, RETRY_POLL_MS = 250, ORDERED_RETRIES_IN_A_ROW = 3, PRUNING_PERIOD_MS = 60000 };

static bool fits(const char *text, size_t longest)
{
    return text == NULL || strlen(text) <= longest;
}

static bool is_name(const char *text, size_t longest)
{
    return text != NULL && *text != '\0' && fits(text, longest);
}

static troth_result check_options(const troth_tm *tm, const troth_inbox_options *options, troth_error *err)
{
    if (tm == NULL || options == NULL || options->resource == NULL || options->handle == NULL)
        return error_set(err, TROTH_EUSAGE,
                         "an inbox needs a manager, and options with a resource and a handler");
    if (options->version != 0)
        return error_set(err, TROTH_EUSAGE,
                         "the inbox's options are from a newer release; leave `version` 0");
    if (!is_name(options->queue, TROTH_MAX_QUEUE))
        return error_set(err, TROTH_EUSAGE, "an inbox needs a queue's name of 1 to %d bytes",
                         TROTH_MAX_QUEUE);
    const char *dead = options->dead_letter_exchange;
    if (dead != NULL && (!is_name(dead, LONGEST_STRING) || strcmp(dead, options->queue) == 0))
        return error_set(err, TROTH_EUSAGE,
                         "the dead-letter exchange needs a name of 1 to %d bytes, other than the queue's",
                         LONGEST_STRING);
    troth_result result = retries_check(options->retries, err);
    return result != TROTH_OK ? result : db_check_resource(troth_tm_config(tm), options->resource, err);
}

static void adopt_options(troth_inbox *inbox, const troth_inbox_options *options)
{
    const char *dead = options->dead_letter_exchange;
    (void)snprintf(inbox->resource, sizeof inbox->resource, "%s", options->resource);
    (void)snprintf(inbox->queue, sizeof inbox->queue, "%s", options->queue);
    (void)snprintf(inbox->dead_letter_exchange, sizeof inbox->dead_letter_exchange, "%s%s",
                   dead != NULL ? dead : options->queue, dead != NULL ? "" : DEAD_SUFFIX);
    inbox->intake.queue = inbox->queue;
    inbox->options = *options;
    inbox->options.retries = retries_completed(options->retries);
    inbox->keeps_undated_ids = options->keep_days == 0;
    inbox->options.keep_days = options->keep_days != 0 ? options->keep_days : KEEP_DAYS;
}

troth_result troth_inbox_open(troth_tm *tm, const troth_inbox_options *options, troth_inbox **out,
                              troth_error *err)
{
    HOLD_CANCELLATION;
    if (out == NULL)
        return error_set(err, TROTH_EUSAGE, "`out` is NULL; pass the address of a troth_inbox pointer");
    *out = NULL;
    troth_result result = check_options(tm, options, err);
    if (result != TROTH_OK)
        return result;
    troth_inbox *inbox = calloc(1, sizeof *inbox);
    if (inbox == NULL)
        return error_no_memory(err);
    adopt_options(inbox, options);
    inbox->tm = tm;
    inbox->broker = configured_broker(troth_tm_config(tm));
    result = link_init(&inbox->intake.link, inbox->broker, err);
    if (result == TROTH_OK)
        result = amqp_destination_create(inbox->broker, &inbox->dead_letters, err);
    if (result == TROTH_OK)
        *out = inbox;
    else
        troth_inbox_close(inbox);
    return result;
}

void troth_inbox_close(troth_inbox *inbox)
{
    HOLD_CANCELLATION;
    if (inbox == NULL || link_is_inherited(&inbox->intake.link))
        return;
    link_release(&inbox->intake.link);
    if (inbox->dead_letters != NULL)
        inbox->dead_letters->destroy(inbox->dead_letters);
    arrivals_clear(&inbox->intake.arrivals);
    arrivals_clear(&inbox->lanes.arrivals);
    free(inbox);
}

static troth_result check_inbox(const troth_inbox *inbox, troth_error *err)
{
    if (inbox == NULL)
        return error_set(err, TROTH_EUSAGE, "the inbox is NULL; check the result of troth_inbox_open()");
    if (link_is_inherited(&inbox->intake.link))
        return error_set(err, TROTH_EUSAGE, "the inbox was opened before fork(); open another in the child");
    return TROTH_OK;
}

troth_result troth_inbox_declare(troth_inbox *inbox, const troth_binding *bindings, size_t count,
                                 troth_error *err)
{
    HOLD_CANCELLATION;
    troth_result result = check_inbox(inbox, err);
    if (result != TROTH_OK)
        return result;
    for (size_t i = 0; i < count; i++) {
        if (bindings == NULL || !is_name(bindings[i].exchange, LONGEST_STRING) ||
            !fits(bindings[i].routing_key, LONGEST_STRING) || !fits(bindings[i].type, LONGEST_STRING))
            return error_set(err, TROTH_EUSAGE,
                             "binding %zu needs an exchange, and strings of at most %d bytes", i,
                             LONGEST_STRING);
    }
    queues_try_to_record(inbox->tm, inbox->resource, inbox->queue, inbox->dead_letter_exchange);
    return topology_declare(inbox->broker, inbox->queue, inbox->dead_letter_exchange, bindings, count, err);
}

/* The first call is always due, so the table's format is checked before any message is taken. */
static troth_result prune_if_due(troth_inbox *inbox, struct db *db, troth_error *err)
{
    bool more = false;
    if (os_now_ms() < inbox->next_pruning_ms)
        return TROTH_OK;
    troth_result result = schema_check(db, &inbox_schema, err);
    if (result == TROTH_OK)
        result = queues_record(db, inbox->queue, inbox->dead_letter_exchange, err);
    if (result == TROTH_OK)
        result = receipts_prune(db, &more, err);
    if (result == TROTH_OK && !more)
        inbox->next_pruning_ms = os_now_ms() + PRUNING_PERIOD_MS;
    return result;
}

/* The messages that wait under a key must go faster than new ones join them, or they would never catch up. */
static bool is_turn_of_retries(const troth_inbox *inbox)
{
    return inbox->retries_in_a_row < (inbox->intake.is_ordered ? ORDERED_RETRIES_IN_A_ROW : 1);
}

static troth_result retry_if_due(troth_inbox *inbox, struct db *db, bool *worked, troth_error *err)
{
    troth_result result = TROTH_OK;
    if (is_turn_of_retries(inbox) && os_now_ms() >= inbox->next_retry_ms) {
        result = handle_due(inbox, db, worked, err);
        if (!*worked && result == TROTH_OK)
            inbox->next_retry_ms = os_now_ms() + RETRY_POLL_MS;
    }
    inbox->retries_in_a_row = *worked ? inbox->retries_in_a_row + 1 : 0;
    return result;
}

static troth_result work(troth_inbox *inbox, struct db *db, int64_t wait_ms, bool *worked, troth_error *err)
{
    int64_t began_ms = os_now_ms();
    int64_t left_ms = wait_ms;
    troth_result result = refund_attempt(inbox, db, err);
    while (result == TROTH_OK) {
        bool skips_retries = !is_turn_of_retries(inbox);
        result = prune_if_due(inbox, db, err);
        if (result == TROTH_OK)
            result = retry_if_due(inbox, db, worked, err);
        int64_t until_ms = os_now_ms() + LESSER(left_ms, RETRY_POLL_MS);
        if (result == TROTH_OK && !*worked)
            result = take_next(inbox, db, LESSER(until_ms, inbox->next_retry_ms), worked, err);
        left_ms = wait_ms - (os_now_ms() - began_ms);
        if (*worked || (left_ms <= 0 && !skips_retries))
            break;
        unwind_if_cancelled();
    }
    return result;
}

troth_result troth_inbox_work(troth_inbox *inbox, troth_session *session, int64_t wait_ms, bool *worked,
                              troth_error *err)
{
    CANCELLATION_POINT;
    ON_LEAVING(db_close) struct db db = {0};
    bool found = false;
    troth_result result = check_inbox(inbox, err);
    if (result == TROTH_OK)
        result = db_open(&db, session, inbox->resource, err);
    if (result == TROTH_OK && troth_in_transaction(session))
        result =
            error_set(err, TROTH_EUSAGE, "a transaction is open; end it before calling troth_inbox_work()");
    if (result == TROTH_OK)
        result = work(inbox, &db, GREATER(wait_ms, 0), &found, err);
    if (worked != NULL)
        *worked = found;
    return result;
}
