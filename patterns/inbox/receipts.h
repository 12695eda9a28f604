/*
 * receipts.h - troth_inbox, which has a row for each queue and message id. Either the message is done, and
 * the row has `expires_at`; or it waits for another attempt, and the row has `due_at` and the message itself.
 */
#ifndef TROTH_PATTERNS_INBOX_RECEIPTS_H
#define TROTH_PATTERNS_INBOX_RECEIPTS_H

#include "patterns/database.h"
#include "patterns/inbox/letter.h"

enum { REASON_SIZE = 512 };

/* The column `hopeless`. */
enum prospect {
    PROSPECT_RETRY = 0,
    PROSPECT_HOPELESS = 1, /* It goes to the dead letters, whatever attempts are left. */
    PROSPECT_BURYING = 2   /* Its dead letter may be out. */
};

struct receipt {
    const char *queue;
    struct letter *letter;
    int64_t epoch; /* 0 while the message has no row. */
    int64_t attempts;
    enum prospect prospect;
    char reason[REASON_SIZE];
};

/* Each sets `*taken` to false if another has the message: it is done, waiting, or claimed since. */

/* In the handler's transaction: record the message as done. */
troth_result receipt_sign(struct db *db, const struct receipt *receipt, int64_t keep_ms, bool *taken,
                          troth_error *err);
/* Commit the message as waiting, with its attempts and reason. */
troth_result receipt_hold(struct db *db, struct receipt *receipt, int64_t pause_ms, bool *taken,
                          troth_error *err);
/* Fill in the receipt, but for its queue, and its letter. That counts as an attempt. */
troth_result receipt_claim(struct db *db, struct receipt *receipt, int64_t lease_ms, bool *taken,
                           troth_error *err);

/* For an arrival that found a row. If that is, or was, a dead letter's, the arrival waits in its place. */
troth_result receipt_readmit(struct db *db, const struct receipt *receipt, troth_error *err);
/* Take back one attempt of a waiting message. */
troth_result receipt_pardon(struct db *db, const char *queue, const char *id, int64_t pause_ms,
                            troth_error *err);
troth_result receipt_discard(struct db *db, const struct receipt *receipt, troth_error *err);
troth_result receipts_prune(struct db *db, bool *more, troth_error *err);

#endif
