/*
 * queue.h - claiming and pruning, for any table with these columns:
 *
 *   queue     which workers want the row, indexed with due_at
 *   due_at    when one may next take it, or NULL for never
 *   epoch     raised by each claim
 *   attempts  raised by each claim too
 *
 * A claim moves due_at on by a lease, so a dead worker's row comes due by itself. The lease only chooses when
 * another may take over: safety comes from making each of the worker's writes conditional on its epoch.
 */
#ifndef TROTH_PATTERNS_QUEUE_H
#define TROTH_PATTERNS_QUEUE_H

#include "patterns/database.h"

struct queue_table {
    const char *name;
    const char *key[2];  /* The primary key's columns, of the type {name} or {key}. The second may be NULL. */
    const char *columns; /* What a claim reads. */
};

enum { NOTHING_CLAIMED = -1 };

/* Claim the row that has been due longest. `*statement` is the one that gave its columns, as they are now. */
troth_result queue_claim(struct db *db, const struct queue_table *table, const char *queue, int64_t lease_ms,
                         int *statement, troth_error *err);

/* Delete some unlocked rows. `expired` is a condition with an ORDER BY. The key must have both columns. */
troth_result queue_prune(struct db *db, const struct queue_table *table, const char *expired, bool *more,
                         troth_error *err);

#endif
