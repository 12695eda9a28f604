#include "patterns/inbox/receipts.h"

#include "patterns/inbox/drops.h"
#include "patterns/inbox/queues.h"
#include "patterns/queue.h"
#include "patterns/schema.h"
#include "xa/base/fault.h"

#include <stdio.h>
#include <string.h>

static const char *const creations[] = {
    ("CREATE TABLE IF NOT EXISTS troth_inbox (\n"
     "    queue {name} NOT NULL,\n"
     "    id {key} NOT NULL,\n"
     "    expires_at bigint,\n"
     "    due_at bigint,\n"
     "    epoch bigint NOT NULL DEFAULT 1,\n"
     "    attempts bigint NOT NULL DEFAULT 1,\n"
     "    hopeless smallint NOT NULL DEFAULT 0,\n"
     "    reason {blob},\n"
     "    message {blob},\n"
     "    PRIMARY KEY (queue, id)"
     "{inline_index troth_inbox_due (queue, due_at)}"
     "{inline_index troth_inbox_expiry (expires_at)}\n"
     ") {busy_table}"),
    "{create_index troth_inbox_due ON troth_inbox (queue, due_at) WHERE due_at IS NOT NULL}",
    "{create_index troth_inbox_expiry ON troth_inbox (expires_at)}",
    ("CREATE TABLE IF NOT EXISTS troth_inbox_order (\n"
     "    queue {name} NOT NULL,\n"
     "    id {key} NOT NULL,\n"
     "    ordering_key {key} NOT NULL,\n"
     "    turn {serial},\n"
     "    PRIMARY KEY (id, queue)"
     "{inline_index troth_inbox_turn (turn)}" /* MySQL numbers only a column that leads an index. */
     "{inline_index troth_inbox_turns (queue, ordering_key, turn)}\n"
     ") {busy_table}"),
    "{create_index troth_inbox_turns ON troth_inbox_order (queue, ordering_key, turn)}",
    ("CREATE TABLE IF NOT EXISTS troth_inbox_queues (\n"
     "    queue {name} PRIMARY KEY,\n"
     "    standby_at bigint NOT NULL DEFAULT 0\n"
     ") {busy_table}"),
    ("CREATE TABLE IF NOT EXISTS troth_inbox_lanes (\n"
     "    queue {name} NOT NULL,\n"
     "    lane {name} NOT NULL,\n"
     "    due_at bigint NOT NULL,\n"
     "    epoch bigint NOT NULL,\n"
     "    attempts bigint NOT NULL DEFAULT 0,\n"
     "    message_count int NOT NULL,\n"
     "    messages {blob} NOT NULL,\n"
     "    PRIMARY KEY (queue, lane)"
     "{inline_index troth_inbox_lanes_due (queue, due_at)}\n" /* Without it, a claim locks every lane. */
     ") {busy_table}"),
    (CREATE_INBOXES),
    (CREATE_INBOX_DROPS),
    NULL,
};

const struct schema inbox_schema = {.name = "inbox",
                                    .version = 2,
                                    .tables = "troth_inbox, troth_inbox_lanes, troth_inbox_order, "
                                              "troth_inbox_queues, troth_inbox_drops, troth_inboxes",
                                    .creations = creations};

#define READ_COLUMNS "id, epoch, attempts, hopeless, reason, message, expires_at"
enum { ID, EPOCH, ATTEMPTS, HOPELESS, REASON, MESSAGE, EXPIRES_AT };

static const struct queue_table table = {
    .name = "troth_inbox", .key = {"queue", "id"}, .columns = READ_COLUMNS};

#define WAITING " WHERE queue = ? AND id = ? AND due_at IS NOT NULL AND expires_at IS NULL"
#define STILL_OURS WAITING " AND epoch = ?"

static void bind_key(struct db *db, const struct receipt *receipt)
{
    db_text(db, receipt->queue);
    db_text_as_bytes(db, receipt->letter->id);
    if (receipt->epoch != 0)
        db_int(db, receipt->epoch);
}

static bool has_key(const struct receipt *receipt)
{
    return receipt->letter->key[0] != '\0';
}

/*
 * An insert waits for a transaction that has the same key, so of two at once only one takes it. A row with a
 * turn comes due again shortly, in case this process dies before it has passed the turn on.
 */
troth_result receipt_complete(struct db *db, const struct receipt *receipt, int64_t keep_ms, bool *taken,
                              troth_error *err)
{
    struct digest digest = letter_digest(receipt->letter);
    size_t statement = receipt->epoch == 0
                           ? db_add(db, TROTH_ANY_ROWS,
                                    "{insert_new} INTO troth_inbox (expires_at, message, queue, id)"
                                    " VALUES ({now} + ?, ?, ?, ?) {if_absent}")
                           : db_addf(db, TROTH_ANY_ROWS,
                                     "UPDATE troth_inbox SET expires_at = {now} + ?, due_at = %s, reason = "
                                     "NULL, message = ?" STILL_OURS,
                                     has_key(receipt) ? "{now} + 1000" : "NULL");
    db_int(db, keep_ms);
    db_bytes(db, digest.bytes, sizeof digest.bytes);
    bind_key(db, receipt);
    troth_result result = db_run(db, err);
    *taken = result == TROTH_OK && db_rows(db, statement) == 1;
    return result;
}

static void add_deferral(struct db *db, const struct receipt *receipt, int64_t pause_ms)
{
    if (receipt->epoch == 0) {
        db_addf(db, TROTH_ANY_ROWS,
                "{insert_new} INTO troth_inbox (message, attempts, due_at, hopeless, reason, queue, id)"
                " VALUES (?, ?, %s, ?, ?, ?, ?) {if_absent}",
                pause_ms == UNTIL_ITS_TURN ? "NULL" : "{now} + ?");
        db_bytes(db, receipt->letter->packed.data, receipt->letter->packed.size);
        db_int(db, receipt->attempts);
    } else {
        db_add(db, TROTH_ANY_ROWS,
               "UPDATE troth_inbox SET epoch = epoch + 1, due_at = {now} + ?, hopeless = ?, reason = "
               "?" STILL_OURS);
    }
    if (pause_ms != UNTIL_ITS_TURN)
        db_int(db, pause_ms);
    db_int(db, receipt->state);
    db_text_as_bytes(db, receipt->reason);
    bind_key(db, receipt);
}

/* Commit a new row together with its turn, or neither if the id has a row already. */
static troth_result defer_with_turn(struct db *db, const struct receipt *receipt, int64_t pause_ms,
                                    bool *taken, troth_error *err)
{
    troth_result result = db_begin(db, err);
    if (result != TROTH_OK)
        return result;
    add_deferral(db, receipt, pause_ms);
    if ((result = db_run(db, err)) != TROTH_OK)
        return result;
    if (db_rows(db, 0) == 0)
        return troth_rollback(db->session, err);
    db_add(db, TROTH_ANY_ROWS,
           "{insert_new} INTO troth_inbox_order (ordering_key, queue, id) VALUES (?, ?, ?) {if_absent}");
    db_text_as_bytes(db, receipt->letter->key);
    bind_key(db, receipt);
    result = db_commit(db, err);
    *taken = result == TROTH_OK;
    return result;
}

troth_result receipt_defer(struct db *db, struct receipt *receipt, int64_t pause_ms, bool *taken,
                           troth_error *err)
{
    troth_result result;
    *taken = false;
    if (receipt->epoch == 0 && has_key(receipt)) {
        result = defer_with_turn(db, receipt, pause_ms, taken, err);
    } else {
        add_deferral(db, receipt, pause_ms);
        result = db_commit(db, err);
        *taken = result == TROTH_OK && db_rows(db, 0) == 1;
    }
    receipt->epoch += *taken;
    return result;
}

/* Read the waiting row that `statement` gave. */
static troth_result read_waiting(const struct db *db, size_t statement, struct receipt *receipt,
                                 troth_error *err)
{
    struct letter *letter = receipt->letter;
    size_t size;
    (void)snprintf(letter->id, sizeof letter->id, "%s", db_value(db, statement, 0, ID, NULL));
    receipt->is_finished = db_number(db, statement, 0, EXPIRES_AT) != 0;
    if (receipt->is_finished)
        return TROTH_OK;
    receipt->epoch = db_number(db, statement, 0, EPOCH);
    receipt->attempts = db_number(db, statement, 0, ATTEMPTS);
    receipt->state = (enum receipt_state)db_number(db, statement, 0, HOPELESS);
    line_format(receipt->reason, sizeof receipt->reason, "%s", db_value(db, statement, 0, REASON, NULL));
    const char *packed = db_value(db, statement, 0, MESSAGE, &size);
    return letter_load(letter, packed, size, err);
}

troth_result receipt_claim(struct db *db, struct receipt *receipt, int64_t lease_ms, bool *taken,
                           troth_error *err)
{
    int claimed;
    troth_result result = queue_claim(db, &table, receipt->queue, lease_ms, &claimed, err);
    *taken = result == TROTH_OK && claimed != NOTHING_CLAIMED;
    return *taken ? read_waiting(db, (size_t)claimed, receipt, err) : result;
}

static enum comparison compare_digest(const struct letter *letter, const void *digest)
{
    struct digest own = letter_digest(letter);
    return memcmp(own.bytes, digest, sizeof own.bytes) == 0 ? ROW_SAME : ROW_DIFFERENT;
}

troth_result receipt_compare(struct db *db, const struct receipt *arrival, struct receipt *existing,
                             enum comparison *comparison, troth_error *err)
{
    size_t size;
    *comparison = ROW_GONE;
    db_add(db, TROTH_ANY_ROWS, "SELECT " READ_COLUMNS " FROM troth_inbox WHERE queue = ? AND id = ?");
    bind_key(db, arrival);
    troth_result result = db_commit(db, err);
    if (result != TROTH_OK || db_rows(db, 0) == 0)
        return result;
    if (db_number(db, 0, 0, EXPIRES_AT) != 0) {
        const char *stored = db_value(db, 0, 0, MESSAGE, &size);
        *comparison = size == sizeof(struct digest) ? compare_digest(arrival->letter, stored) : ROW_SAME;
    } else if ((result = read_waiting(db, 0, existing, err)) == TROTH_OK) {
        struct digest waiting = letter_digest(existing->letter);
        *comparison = compare_digest(arrival->letter, waiting.bytes);
    }
    return result;
}

/* Raising the epoch keeps the consumer that is dead-lettering the row from deleting it. */
troth_result receipt_replace(struct db *db, const struct receipt *existing, const struct letter *letter,
                             bool *taken, troth_error *err)
{
    db_add(db, TROTH_ANY_ROWS,
           "UPDATE troth_inbox SET message = ?, epoch = epoch + 1, attempts = 0, due_at = {now}, hopeless = 0"
           " WHERE queue = ? AND id = ? AND epoch = ? AND hopeless >= 2");
    db_bytes(db, letter->packed.data, letter->packed.size);
    bind_key(db, existing);
    troth_result result = db_commit(db, err);
    *taken = result == TROTH_OK && db_rows(db, 0) == 1;
    return result;
}

troth_result receipt_refund(struct db *db, const char *queue, const char *id, int64_t pause_ms,
                            troth_error *err)
{
    db_add(db, TROTH_ANY_ROWS,
           "UPDATE troth_inbox SET attempts = GREATEST(attempts - 1, 0), due_at = {now} + ?" WAITING);
    db_int(db, pause_ms);
    db_text(db, queue);
    db_text_as_bytes(db, id);
    return db_commit(db, err);
}

troth_result receipt_bury(struct db *db, const struct receipt *receipt, troth_error *err)
{
    db_addf(db, TROTH_ANY_ROWS, "%s" STILL_OURS " AND hopeless = 2",
            has_key(receipt) ? "UPDATE troth_inbox SET hopeless = 3, due_at = NULL"
                             : "DELETE FROM troth_inbox");
    bind_key(db, receipt);
    return db_commit(db, err);
}

troth_result receipts_prune(struct db *db, bool *more, troth_error *err)
{
    return queue_prune(db, &table, "expires_at < {now} AND due_at IS NULL ORDER BY expires_at", more, err);
}

/* One step along the primary key, where DISTINCT would read every row. */
troth_result receipts_next_queue(struct db *db, char queue[TROTH_MAX_QUEUE + 1], troth_error *err)
{
    db_add(db, TROTH_ANY_ROWS, "SELECT min(queue) FROM troth_inbox WHERE queue > ?");
    db_text(db, queue);
    troth_result result = db_run(db, err);
    (void)snprintf(queue, TROTH_MAX_QUEUE + 1, "%s", result == TROTH_OK ? db_value(db, 0, 0, 0, NULL) : "");
    return result;
}
