/*
 * lanes.h - how the reader of an ordered queue shares its messages with the inboxes that stand by.
 *
 * Each message belongs to a lane, by the hash of its ordering key, or else of its id. The reader commits a
 * lane's next messages as one row of troth_inbox_lanes, and then acknowledges them. Any inbox claims the row,
 * deals with its messages in order as though they came from the broker, and deletes it. `messages` holds:
 *
 *   { redelivered(1)  id NUL  size(4) letter } ...
 *
 * Invariant: while a lane has a row, the reader keeps the lane's later messages to itself, untouched.
 *
 * A claim only saves work. Two inboxes with the same row both go through it in order, and each message takes
 * effect once.
 */
#ifndef TROTH_PATTERNS_INBOX_LANES_H
#define TROTH_PATTERNS_INBOX_LANES_H

#include "patterns/inbox/intake.h"

typedef uint32_t lane_set; /* A bit for each. */

struct lanes {
    /* For the reader. */
    lane_set busy;    /* Those that may have a row. */
    uint64_t reading; /* The intake's `readings` when `busy` was learned. */

    /* The row that this inbox has claimed, if `epoch` is not 0. */
    int lane;
    int64_t epoch;
    struct arrivals arrivals;
    int64_t next_renewal_ms;

    int64_t last_found_ms;
    int64_t next_claim_ms;
};

/* Whether the reader must leave this arrival of its own alone for now. */
bool lanes_hold_back(const struct lanes *lanes, const struct arrival *arrival);

/* As the reader: learn which lanes are free, and fill them from its arrivals if other inboxes stand by. */
troth_result lanes_fill(struct lanes *lanes, struct intake *intake, struct db *db, troth_error *err);

/* Renew the claim, or delete the row once its messages are dealt with. Each does so only when it is due. */
troth_result lanes_keep(struct lanes *lanes, const char *queue, struct db *db, troth_error *err);
troth_result lanes_claim(struct lanes *lanes, const char *queue, struct db *db, troth_error *err);
/* Add a statement to the handler's transaction that keeps others from claiming the row while that lasts. */
void lanes_add_lock(const struct lanes *lanes, const char *queue, struct db *db);

#endif
