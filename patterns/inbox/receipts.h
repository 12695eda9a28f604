/*
 * receipts.h - troth_inbox, which has a row for each queue and message id. Either the message is done, and
 * the row has `expires_at`; or it waits for another attempt, and the row has `due_at` and the message itself.
 * In a done row, `message` holds only the digest. Release 1.0 leaves it NULL there, and never reads it.
 *
 * A message with an ordering key has more states, which order.h describes. intake.h describes
 * troth_inbox_queues, and lanes.h describes troth_inbox_lanes.
 */
#ifndef TROTH_PATTERNS_INBOX_RECEIPTS_H
#define TROTH_PATTERNS_INBOX_RECEIPTS_H

#include "patterns/database.h"
#include "patterns/inbox/letter.h"

enum { REASON_SIZE = 512 };

#define FOR_GOOD_MS (365000 * DAY_MS)

/* The column `hopeless`. */
enum receipt_state {
    RECEIPT_RETRYING = 0,
    RECEIPT_HOPELESS = 1,       /* It goes to the dead letters, whatever attempts are left. */
    RECEIPT_DEAD_LETTERING = 2, /* Its dead letter may already have been sent. */
    RECEIPT_DEAD = 3            /* Its dead letter was sent, and the row stays to hold its ordering key. */
};

struct receipt {
    const char *queue;
    struct letter *letter;
    bool is_finished; /* It took effect, or was dropped. */
    int64_t epoch;    /* 0 while the message has no row. */
    int64_t attempts;
    enum receipt_state state;
    char reason[REASON_SIZE];
};

/* Each sets `*taken` to false if the row is not ours: it is done, waiting, or claimed by another consumer. */

/* In the handler's transaction: record the message as done. */
troth_result receipt_complete(struct db *db, const struct receipt *receipt, int64_t keep_ms, bool *taken,
                              troth_error *err);
enum { UNTIL_ITS_TURN = -1 }; /* In place of a pause, for a message with a key and no row yet. */

/* Commit the message as waiting, with its attempts and reason. One with a key gets its turn too. */
troth_result receipt_defer(struct db *db, struct receipt *receipt, int64_t pause_ms, bool *taken,
                           troth_error *err);
/* Claim a due row of the receipt's queue, and read it. That counts as an attempt. A finished one has only an
 * id. */
troth_result receipt_claim(struct db *db, struct receipt *receipt, int64_t lease_ms, bool *taken,
                           troth_error *err);

enum comparison { ROW_GONE, ROW_SAME, ROW_DIFFERENT };

/* Read the row that has the arrival's id into `existing`. Its letter is filled in only if it is waiting. */
troth_result receipt_compare(struct db *db, const struct receipt *arrival, struct receipt *existing,
                             enum comparison *comparison, troth_error *err);
/* Make `letter` wait, with new attempts, in a row whose message is dead, or is being dead-lettered. */
troth_result receipt_replace(struct db *db, const struct receipt *existing, const struct letter *letter,
                             bool *taken, troth_error *err);
/* Take back one attempt of a waiting message. */
troth_result receipt_refund(struct db *db, const char *queue, const char *id, int64_t pause_ms,
                            troth_error *err);
/* Once its dead letter is confirmed: delete the row, or leave it dead if it has a key to hold. */
troth_result receipt_bury(struct db *db, const struct receipt *receipt, troth_error *err);
troth_result receipts_prune(struct db *db, bool *more, troth_error *err);
/* Replace `queue` with the next name that has a row, or "" after the last. */
troth_result receipts_next_queue(struct db *db, char queue[TROTH_MAX_QUEUE + 1], troth_error *err);

#endif
