/*
 * handle.c - from a message's arrival to its effect, or to the dead letters.
 *
 * Invariant: the handler's work commits only together with the change that makes the message's row "done",
 * and that change can commit once. So any attempt is safe, even beside one that is still running or in doubt.
 *
 * Invariant: a message is always somewhere durable. The broker is told to drop it only once its row is
 * committed, done or waiting; and a waiting row is deleted only once the broker has confirmed the dead
 * letter. A message whose id is in a different message's row becomes a dead letter.
 *
 * Invariant: a message with a timestamp reaches the handler only while the row of any earlier copy would
 * still exist. By default, the row of one without a timestamp is kept for good.
 *
 * A first delivery goes straight to the handler. Any later attempt is counted in the row before it starts, so
 * a message that kills its consumer runs out of attempts too.
 */
#include "patterns/inbox/inbox.h"
#include "patterns/inbox/receipts.h"
#include "patterns/retries.h"
#include "tm/base/error.h"
#include "xa/base/os.h"
#include "xa/base/unwind.h"

#include <string.h>

enum {
    LEASE_MS = 2000, /* Until the handler's transaction locks the row, which then keeps other claims away. */
    OUTAGE_PAUSE_MS = 1000,
    MOST_COMPARISONS = 3,
    SPARE_DAYS = 1 /* A row outlasts `keep_days` by this, for clocks that differ. */
};

struct attempt {
    const troth_inbox *inbox;
    struct db *db;
    const struct receipt *receipt;
    /* Of the last run. */
    enum { NOT_RECORDED, NOT_OURS, HANDLED } reached;
    troth_answer answer;
    troth_error recording;
};

/*
 * How long the row must be kept. Once it is gone, only a timestamp can show that a copy is too old to handle.
 * A timestamp far in the future is not in seconds, and counts as none.
 */
static int64_t keep_ms(const troth_inbox *inbox, const struct receipt *receipt)
{
    int64_t latest_s = os_unix_time() + SPARE_DAYS * (DAY_MS / 1000);
    bool is_dated = receipt->sent_s != 0 && receipt->sent_s <= (uint64_t)latest_s;
    if (!is_dated && inbox->keeps_undated_ids)
        return FOR_GOOD_MS;
    return ((int64_t)inbox->options.keep_days + SPARE_DAYS) * DAY_MS;
}

static bool record_and_handle(troth_session *session, void *context)
{
    struct attempt *attempt = context;
    const troth_inbox_options *options = &attempt->inbox->options;
    bool taken;
    attempt->reached = NOT_RECORDED;
    attempt->recording.code = TROTH_OK;
    if (receipt_complete(attempt->db, attempt->receipt, keep_ms(attempt->inbox, attempt->receipt), &taken,
                         &attempt->recording) != TROTH_OK)
        return false;
    attempt->reached = taken ? HANDLED : NOT_OURS;
    if (!taken)
        return false;
    ALLOW_CANCELLATION;
    attempt->answer = options->handle(session, &attempt->receipt->letter->message, options->context);
    return attempt->answer == TROTH_DONE;
}

static bool is_down(troth_session *session, const char *resource)
{
    troth_batch *batch;
    troth_error failure;
    troth_result result = troth_batch_new(&batch, &failure);
    if (result == TROTH_OK) {
        troth_batch_add(batch, resource, "SELECT 1", TROTH_ANY_ROWS);
        result = troth_batch_autocommit(session, batch, &failure);
    }
    troth_batch_free(batch);
    return result != TROTH_OK && failure.retry == TROTH_RETRY_LATER;
}

/* Probe the database, since TROTH_RETRY_LATER also covers a timeout that the message causes every time. */
static bool is_outage(troth_session *session, const troth_error *failure)
{
    const troth_config *config = troth_tm_config(troth_session_tm(session));
    const char *name;
    if (failure->retry != TROTH_RETRY_LATER)
        return false;
    if (failure->resource[0] != '\0')
        return is_down(session, failure->resource);
    for (size_t i = 0; (name = troth_config_resource(config, i)) != NULL; i++) {
        if (is_down(session, name))
            return true;
    }
    return false;
}

enum outcome {
    TOOK_EFFECT,
    ID_TAKEN,   /* Its id has a row that is done, waiting, or claimed by another consumer. */
    FAILED,     /* The receipt says why. */
    INTERRUPTED /* By an outage, or in doubt; `failure` says which. It is not the message's fault. */
};

static enum outcome run_handler(const troth_inbox *inbox, struct db *db, struct receipt *receipt,
                                troth_error *failure)
{
    struct attempt attempt = {.inbox = inbox, .db = db, .receipt = receipt};
    troth_result result =
        troth_run(db->session, &inbox->options.transaction, record_and_handle, &attempt, failure);
    if (result == TROTH_OK || attempt.reached == NOT_OURS)
        return result == TROTH_OK ? TOOK_EFFECT : ID_TAKEN;
    if (attempt.recording.code != TROTH_OK)
        *failure = attempt.recording;
    if (attempt.reached == NOT_RECORDED || result == TROTH_IN_DOUBT ||
        (result != TROTH_MIXED && is_outage(db->session, failure)))
        return INTERRUPTED;
    /* Retry a refusal that follows a transient database error, since that error may have caused it. */
    bool is_refused = attempt.answer == TROTH_REFUSED && failure->retry == TROTH_RETRY_NEVER;
    receipt->state = is_refused || result == TROTH_MIXED ? RECEIPT_HOPELESS : RECEIPT_RETRYING;
    line_format(receipt->reason, sizeof receipt->reason, "%s: %s",
                is_refused ? "the handler refused it" : "its last attempt failed", failure->message);
    return FAILED;
}

static int64_t pause_after(const troth_inbox *inbox, const struct receipt *receipt)
{
    const troth_backoff *retries = &inbox->options.retries;
    bool will_retry = receipt->state == RECEIPT_RETRYING && receipt->attempts < retries->attempts;
    return will_retry ? retries_pause_ms(retries, (unsigned)receipt->attempts) : 0;
}

static troth_result send_dead_letter(const troth_inbox *inbox, const struct letter *letter,
                                     const char *reason, troth_error *err)
{
    troth_header headers[] = {{DEAD_HEADER "reason", reason},
                              {DEAD_HEADER "queue", inbox->queue},
                              {DEAD_HEADER "exchange", letter->message.exchange}};
    struct delivery delivery = {
        .message = letter->message, .original = letter->properties, .original_size = letter->properties_size};
    struct fault fault;
    delivery.message.exchange = inbox->dead_letter_exchange;
    delivery.message.headers = headers;
    delivery.message.header_count = COUNT_OF(headers);
    if (!inbox->dead_letters->deliver(inbox->dead_letters, &delivery, 1, os_now_ms() + BROKER_TIMEOUT_MS,
                                      &fault))
        return error_from_fault(err, TROTH_ERESOURCE, NULL, &fault);
    if (delivery.fate == DELIVERY_CONFIRMED)
        return TROTH_OK;
    return error_set(
        err, TROTH_ERESOURCE,
        "cannot dead-letter a message to exchange \"%s\", so it is kept (%s); see troth_inbox_declare()",
        inbox->dead_letter_exchange, delivery.why);
}

static troth_result defer(troth_inbox *inbox, struct db *db, struct receipt *receipt, int64_t pause_ms,
                          bool *taken, troth_error *err)
{
    troth_result result = receipt_defer(db, receipt, pause_ms, taken, err);
    int64_t due_ms = os_now_ms() + pause_ms;
    inbox->next_retry_ms = LESSER(inbox->next_retry_ms, due_ms);
    return result;
}

/* Compare the arrival with the row that has its id. Sets `*settled` to false if the row changed meanwhile. */
static troth_result compare_with_row(troth_inbox *inbox, struct db *db, struct receipt *arrival,
                                     bool *settled, troth_error *err)
{
    ON_LEAVING(letter_release) struct letter letter = {0};
    struct receipt existing = {.queue = inbox->queue, .letter = &letter};
    enum comparison comparison;
    troth_result result = receipt_compare(db, arrival, &existing, &comparison, err);
    *settled = true;
    if (result != TROTH_OK)
        return result;
    if (comparison == ROW_GONE) {
        arrival->attempts = 0;
        return defer(inbox, db, arrival, 0, settled, err);
    }
    /* A dead letter may be sent back before its row is deleted, so the arrival takes such a row over. */
    if (existing.state == RECEIPT_DEAD_LETTERING && arrival->state == RECEIPT_RETRYING) {
        if (comparison == ROW_DIFFERENT) /* The row's own dead letter may not have been sent yet. */
            result = send_dead_letter(inbox, existing.letter, existing.reason, err);
        return result != TROTH_OK ? result : receipt_replace(db, &existing, arrival->letter, settled, err);
    }
    if (comparison == ROW_SAME)
        return TROTH_OK;
    return send_dead_letter(inbox, arrival->letter,
                            "a different message has its message_id; if both should take effect, publish "
                            "this one again with an id of its own",
                            err);
}

/* Deal with a message whose id already has a row. It is dropped only if it is a copy of that row's. */
static troth_result handle_taken_id(troth_inbox *inbox, struct db *db, struct receipt *receipt,
                                    troth_error *err)
{
    bool settled = receipt->epoch != 0; /* The row holds this very message. */
    troth_result result = TROTH_OK;
    for (int i = 0; i < MOST_COMPARISONS && result == TROTH_OK && !settled; i++)
        result = compare_with_row(inbox, db, receipt, &settled, err);
    if (result != TROTH_OK || settled)
        return result;
    return error_set(err, TROTH_ERESOURCE, "the row of message %s in troth_inbox keeps changing; call again",
                     receipt->letter->id);
}

static troth_result retry_later(troth_inbox *inbox, struct db *db, struct receipt *receipt, int64_t pause_ms,
                                troth_error *err)
{
    bool taken;
    troth_result result = defer(inbox, db, receipt, pause_ms, &taken, err);
    return result != TROTH_OK || taken ? result : handle_taken_id(inbox, db, receipt, err);
}

troth_result refund_attempt(troth_inbox *inbox, struct db *db, troth_error *err)
{
    if (inbox->refund_id[0] == '\0')
        return TROTH_OK;
    troth_result result = receipt_refund(db, inbox->queue, inbox->refund_id, OUTAGE_PAUSE_MS, err);
    if (result == TROTH_OK)
        inbox->refund_id[0] = '\0';
    return result;
}

/* Report `failure`, and do not count the attempt against the message. */
static troth_result report_interruption(troth_inbox *inbox, struct db *db, struct receipt *receipt,
                                        const troth_error *failure, troth_error *err)
{
    if (receipt->epoch != 0) {
        memcpy(inbox->refund_id, receipt->letter->id, sizeof inbox->refund_id);
        (void)refund_attempt(inbox, db, NULL);
    } else if (failure->code != TROTH_IN_DOUBT) {
        bool taken;
        receipt->attempts = 0;
        (void)defer(inbox, db, receipt, OUTAGE_PAUSE_MS, &taken, NULL);
    }
    return error_pass_on(failure->code, failure, err);
}

static troth_result attempt_once(troth_inbox *inbox, struct db *db, struct receipt *receipt, troth_error *err)
{
    troth_error failure;
    enum outcome outcome = run_handler(inbox, db, receipt, &failure);
    if (outcome == INTERRUPTED)
        return report_interruption(inbox, db, receipt, &failure, err);
    if (outcome == ID_TAKEN)
        return handle_taken_id(inbox, db, receipt, err);
    return outcome == FAILED ? retry_later(inbox, db, receipt, pause_after(inbox, receipt), err) : TROTH_OK;
}

/* Count the attempt in the row before making it, in case this process does not survive it. */
static troth_result attempt_counted(troth_inbox *inbox, struct db *db, struct receipt *receipt,
                                    troth_error *err)
{
    troth_error failure;
    bool taken;
    int64_t pause_ms = pause_after(inbox, receipt);
    line_format(receipt->reason, sizeof receipt->reason, "its consumer died during its last attempt");
    if (receipt_defer(db, receipt, GREATER(pause_ms, LEASE_MS), &taken, &failure) != TROTH_OK)
        return report_interruption(inbox, db, receipt, &failure, err);
    /* Drop the broker's copy before the handler runs, or it could outlive the row and restart the count. */
    if (taken && receipt->letter == &inbox->arrival.letter)
        consumer_acknowledge(&inbox->consumer, &inbox->arrival, ACK_AND_WAIT);
    return taken ? attempt_once(inbox, db, receipt, err) : handle_taken_id(inbox, db, receipt, err);
}

/* Send the dead letter, then delete the row so that it can be sent back. A crash in between sends it twice.
 */
static troth_result dead_letter(troth_inbox *inbox, struct db *db, struct receipt *receipt, troth_error *err)
{
    bool taken;
    receipt->state = RECEIPT_DEAD_LETTERING;
    troth_result result = receipt_defer(db, receipt, (int64_t)2 * BROKER_TIMEOUT_MS, &taken, err);
    if (!taken)
        return result;
    result = send_dead_letter(inbox, receipt->letter, receipt->reason, err);
    if (result == TROTH_OK)
        return receipt_delete(db, receipt, err);
    (void)retry_later(inbox, db, receipt, LEASE_MS, NULL);
    return result;
}

troth_result handle_arrival(troth_inbox *inbox, struct db *db, troth_error *err)
{
    struct arrival *arrival = &inbox->arrival;
    struct receipt receipt = {.queue = inbox->queue,
                              .letter = &arrival->letter,
                              .sent_s = consumer_sent_s(&arrival->letter),
                              .attempts = 1};
    if (arrival->defect != NULL)
        return send_dead_letter(inbox, &arrival->letter, arrival->defect, err);
    int64_t oldest_s = os_unix_time() - inbox->options.keep_days * (DAY_MS / 1000);
    if (receipt.sent_s != 0 && oldest_s > 0 && receipt.sent_s < (uint64_t)oldest_s) {
        receipt.state = RECEIPT_HOPELESS;
        line_format(receipt.reason, sizeof receipt.reason,
                    "it is over %u days old, so it may be a copy of one whose id is forgotten; if it has not "
                    "taken effect, publish it again",
                    inbox->options.keep_days);
        return retry_later(inbox, db, &receipt, 0, err);
    }
    if (arrival->is_redelivered)
        return attempt_counted(inbox, db, &receipt, err);
    arrival->is_redelivered = true; /* If this fails, it stays unacknowledged and comes here again. */
    return attempt_once(inbox, db, &receipt, err);
}

troth_result handle_due(troth_inbox *inbox, struct db *db, bool *found, troth_error *err)
{
    ON_LEAVING(letter_release) struct letter letter = {0};
    struct receipt receipt = {.queue = inbox->queue, .letter = &letter};
    troth_result result = receipt_claim(db, &receipt, LEASE_MS, found, err);
    if (result == TROTH_OK && *found) {
        receipt.sent_s = consumer_sent_s(&letter);
        result = receipt.state != RECEIPT_RETRYING || receipt.attempts > inbox->options.retries.attempts
                     ? dead_letter(inbox, db, &receipt, err)
                     : attempt_counted(inbox, db, &receipt, err);
    }
    return result;
}
