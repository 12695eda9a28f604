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
 * Invariant: a message with an ordering key reaches the handler only when no earlier one with that key waits.
 * One that is dead-lettered goes on waiting.
 *
 * A first delivery goes straight to the handler. Any later attempt is counted in the row before it starts, so
 * a message that kills its consumer runs out of attempts too.
 */
#include "patterns/inbox/inbox.h"
#include "patterns/inbox/order.h"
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
    uint64_t sent_s = receipt->letter->sent_s;
    bool is_dated = sent_s != 0 && sent_s <= (uint64_t)latest_s;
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
    if (attempt->inbox->lanes.epoch != 0)
        lanes_add_lock(&attempt->inbox->lanes, attempt->inbox->queue, attempt->db);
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

/* Add the message to the end of its key's. It comes due at once if they have all finished meanwhile. */
static troth_result hold(troth_inbox *inbox, struct db *db, struct receipt *receipt, bool *taken,
                         troth_error *err)
{
    bool woke = false;
    receipt->attempts = 0;
    troth_result result = receipt_defer(db, receipt, UNTIL_ITS_TURN, taken, err);
    if (result == TROTH_OK) /* Even for a copy, since whoever stored the first may have died just here. */
        result = order_wake(db, inbox->queue, receipt->letter->key, &woke, err);
    if (woke)
        inbox->next_retry_ms = 0;
    return result;
}

static troth_result pass_turn_on(troth_inbox *inbox, struct db *db, const struct receipt *receipt,
                                 troth_error *err)
{
    bool woke;
    troth_result result = order_advance(db, inbox->queue, receipt->letter->id, &woke, err);
    if (woke)
        inbox->next_retry_ms = 0;
    return result;
}

static troth_result defer(troth_inbox *inbox, struct db *db, struct receipt *receipt, int64_t pause_ms,
                          bool *taken, troth_error *err)
{
    if (pause_ms == UNTIL_ITS_TURN)
        return hold(inbox, db, receipt, taken, err);
    troth_result result = receipt_defer(db, receipt, pause_ms, taken, err);
    int64_t due_ms = os_now_ms() + pause_ms;
    inbox->next_retry_ms = LESSER(inbox->next_retry_ms, due_ms);
    return result;
}

static int64_t no_pause(const struct letter *letter)
{
    return letter->key[0] != '\0' ? UNTIL_ITS_TURN : 0;
}

/* Dead-letter a message whose id is another's. To hold its key, it waits its turn under an id of its own. */
static troth_result refuse_reused_id(troth_inbox *inbox, struct db *db, const struct letter *letter,
                                     troth_error *err)
{
    if (letter->key[0] == '\0')
        return send_dead_letter(inbox, letter,
                                "a different message has its message_id; if both should take effect, publish "
                                "this one again with an id of its own",
                                err);
    bool taken;
    struct letter renamed = *letter;
    struct receipt receipt = {.queue = inbox->queue, .letter = &renamed, .state = RECEIPT_HOPELESS};
    letter_rename(&renamed);
    line_format(receipt.reason, sizeof receipt.reason,
                "a different message has its message_id, so it holds its key as %s; replay that if both "
                "should take effect, or else drop it",
                renamed.id);
    return hold(inbox, db, &receipt, &taken, err);
}

/* Whether the arrival can be the row's dead letter, sent back. A later message with its key is not. */
static bool may_replace(const struct receipt *arrival, const struct receipt *existing)
{
    const struct letter *sent = arrival->letter;
    const struct letter *dead = existing->letter;
    return existing->state >= RECEIPT_DEAD_LETTERING && arrival->state == RECEIPT_RETRYING &&
           strcmp(sent->key, dead->key) == 0 && sent->message.sequence == dead->message.sequence;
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
    if (result == TROTH_OK && existing.epoch != 0)
        result = consumer_read_properties(&letter, err);
    if (result != TROTH_OK)
        return result;
    if (comparison == ROW_GONE) {
        arrival->attempts = 0;
        return defer(inbox, db, arrival, no_pause(arrival->letter), settled, err);
    }
    /* A dead letter may be sent back while it still has a row, so the arrival takes such a row over. */
    if (may_replace(arrival, &existing)) {
        /* The row's own dead letter may not have been sent yet. */
        if (comparison == ROW_DIFFERENT && existing.state == RECEIPT_DEAD_LETTERING)
            result = send_dead_letter(inbox, existing.letter, existing.reason, err);
        return result != TROTH_OK ? result : receipt_replace(db, &existing, arrival->letter, settled, err);
    }
    return comparison == ROW_SAME ? TROTH_OK : refuse_reused_id(inbox, db, arrival->letter, err);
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
    if (outcome == FAILED)
        return retry_later(inbox, db, receipt, pause_after(inbox, receipt), err);
    receipt->is_finished = true;
    bool has_turn = receipt->epoch != 0 && receipt->letter->key[0] != '\0';
    return has_turn ? pass_turn_on(inbox, db, receipt, err) : TROTH_OK;
}

/* Count the attempt in the row before making it, in case this process does not survive it. `arrival` may be
 * NULL. */
static troth_result attempt_counted(troth_inbox *inbox, struct db *db, struct receipt *receipt,
                                    struct arrival *arrival, troth_error *err)
{
    troth_error failure;
    bool taken;
    int64_t pause_ms = pause_after(inbox, receipt);
    line_format(receipt->reason, sizeof receipt->reason, "its consumer died during its last attempt");
    if (receipt_defer(db, receipt, GREATER(pause_ms, LEASE_MS), &taken, &failure) != TROTH_OK)
        return report_interruption(inbox, db, receipt, &failure, err);
    /* Drop the broker's copy before the handler runs, or it could outlive the row and restart the count. */
    if (taken && arrival != NULL)
        consumer_acknowledge(&inbox->intake.link, arrival, ACK_AND_WAIT);
    return taken ? attempt_once(inbox, db, receipt, err) : handle_taken_id(inbox, db, receipt, err);
}

/* Send the dead letter, and then record that. A crash in between sends it twice. */
static troth_result dead_letter(troth_inbox *inbox, struct db *db, struct receipt *receipt, troth_error *err)
{
    bool taken;
    receipt->state = RECEIPT_DEAD_LETTERING;
    troth_result result = receipt_defer(db, receipt, (int64_t)2 * BROKER_TIMEOUT_MS, &taken, err);
    if (!taken)
        return result;
    result = send_dead_letter(inbox, receipt->letter, receipt->reason, err);
    if (result == TROTH_OK)
        return receipt_bury(db, receipt, err);
    (void)retry_later(inbox, db, receipt, LEASE_MS, NULL);
    return result;
}

static bool is_too_old(const troth_inbox *inbox, const struct letter *letter)
{
    int64_t oldest_s = os_unix_time() - inbox->options.keep_days * (DAY_MS / 1000);
    return letter->sent_s != 0 && oldest_s > 0 && letter->sent_s < (uint64_t)oldest_s;
}

troth_result handle_arrival(troth_inbox *inbox, struct db *db, struct arrival *arrival, bool *at_once,
                            troth_error *err)
{
    struct receipt receipt = {.queue = inbox->queue, .letter = &arrival->letter, .attempts = 1};
    *at_once = false;
    if (arrival->defect != NULL)
        return send_dead_letter(inbox, &arrival->letter, arrival->defect, err);
    if (is_too_old(inbox, &arrival->letter)) {
        receipt.state = RECEIPT_HOPELESS;
        line_format(receipt.reason, sizeof receipt.reason,
                    "it is over %u days old, so it may be a copy of one whose id is forgotten; if it has not "
                    "taken effect, publish it again",
                    inbox->options.keep_days);
        return retry_later(inbox, db, &receipt, no_pause(&arrival->letter), err);
    }
    if (arrival->key_state == KEY_WAITING)
        return retry_later(inbox, db, &receipt, UNTIL_ITS_TURN, err);
    troth_result result = arrival->is_redelivered ? attempt_counted(inbox, db, &receipt, arrival, err)
                                                  : attempt_once(inbox, db, &receipt, err);
    arrival->is_redelivered = true; /* After a failure it stays unacknowledged, and comes here again. */
    *at_once = receipt.is_finished;
    return result;
}

troth_result handle_due(troth_inbox *inbox, struct db *db, bool *found, troth_error *err)
{
    ON_LEAVING(letter_release) struct letter letter = {0};
    struct receipt receipt = {.queue = inbox->queue, .letter = &letter};
    troth_result result = receipt_claim(db, &receipt, LEASE_MS, found, err);
    if (result != TROTH_OK || !*found)
        return result;
    if (receipt.is_finished)
        return pass_turn_on(inbox, db, &receipt, err);
    if ((result = consumer_read_properties(&letter, err)) != TROTH_OK)
        return result;
    return receipt.state != RECEIPT_RETRYING || receipt.attempts > inbox->options.retries.attempts
               ? dead_letter(inbox, db, &receipt, err)
               : attempt_counted(inbox, db, &receipt, NULL, err);
}
