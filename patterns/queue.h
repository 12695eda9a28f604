/*
 * queue.h - claiming, retrying and parking, for any table with these columns:
 *
 *   queue    which workers want the row, indexed with due_at
 *   due_at   when one may next take it, or NULL for never
 *   epoch    raised by each claim
 *
 * A claim moves due_at on by a lease, so a dead worker's row comes due by itself. The lease only chooses when
 * another may take over: safety comes from making each of the worker's writes conditional on its epoch.
 */
#ifndef TROTH_PATTERNS_QUEUE_H
#define TROTH_PATTERNS_QUEUE_H

#include "patterns/db.h"

/* The end of a SELECT, whose parameter is the queue, that finds what is due longest. */
#define QUEUE_NEXT_DUE " WHERE queue = ? AND due_at <= {now} ORDER BY due_at LIMIT 1 FOR UPDATE SKIP LOCKED"
/* The start of the SET that claims it, whose parameter is the lease in ms. */
#define QUEUE_CLAIM " SET epoch = epoch + 1, due_at = {now} + ?"

/* Given the selected row, as statement 0: keep it, and add the UPDATE that claims it. False for lack of
 * memory. */
typedef bool claim_fn(struct db *db, void *context);

troth_result queue_claim(struct db *db, const char *select, const char *queue, claim_fn *claim, void *context,
                         bool *claimed, troth_error *err);

/* With its defaults filled in. */
troth_retries retries_completed(troth_retries given);
troth_result retries_check(troth_retries given, troth_error *err);
int64_t retries_pause_ms(const troth_retries *retries, unsigned failed_attempts);

#endif
