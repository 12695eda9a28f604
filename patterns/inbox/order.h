/*
 * order.h - the messages that wait under an ordering key.
 *
 * Each has a row in troth_inbox as any waiting message does (receipts.h), and a row in troth_inbox_order with
 * the same `queue` and `id`, its `ordering_key`, and a rising `turn`. A message that takes effect at its
 * first attempt never gets the latter. The row in troth_inbox says how the message stands:
 *
 *              expires_at  due_at  hopeless
 *   retrying   NULL        set     0 to 2    It is the first of its key.
 *   held       NULL        NULL    0 or 1    An earlier message with its key has not finished.
 *   dead       NULL        NULL    3         It is the first of its key, and holds the rest. The row keeps
 * the message and the reason, and the dead-letter queue has a copy. finished   set         set It took
 * effect, or was dropped. An inbox is about to make the next one due, delete this one's turn, and clear its
 * due_at.
 *
 * Invariant: a held message comes due only when every earlier turn of its key is finished.
 *
 * No lock covers a key. Whoever adds a message and whoever finishes one each commit first, and then look for
 * the key's first unfinished message, so at least one of them sees the work of both.
 */
#ifndef TROTH_PATTERNS_INBOX_ORDER_H
#define TROTH_PATTERNS_INBOX_ORDER_H

#include "patterns/database.h"

/* Whether any message of the queue waits under a key. */
troth_result order_has_any(struct db *db, const char *queue, bool *has_any, troth_error *err);
/* Add a statement that gives a row if a message waits under `key`. */
size_t order_ask(struct db *db, const char *queue, const char *key);

/* After adding a held message: make the key's first unfinished one due, if it is held. */
troth_result order_wake(struct db *db, const char *queue, const char *key, bool *woke, troth_error *err);
/* After finishing the message `id`: do the same for its key, and give up its turn. */
troth_result order_advance(struct db *db, const char *queue, const char *id, bool *woke, troth_error *err);

enum order_release {
    ORDER_REPLAY, /* It gets new attempts, and is still the first of its key. */
    ORDER_DROP    /* It never takes effect, and any later message with its id counts as a copy. */
};

/*
 * Release the key that the dead message `id` holds; an inbox does the rest. `*found` is false if there is no
 * such dead message. It commits, together with any open transaction, and does not touch the broker's copy.
 */
troth_result order_release(struct db *db, const char *queue, const char *id, enum order_release how,
                           bool *found, troth_error *err);

#endif
