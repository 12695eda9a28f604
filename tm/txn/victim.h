/*
 * victim.h - a transaction as the deadlock detector and troth_cancel() see it. The manager's lock guards it.
 *
 * Invariant: an interruption never strikes a statement that decides or finishes the transaction, nor a later
 * transaction's. So before any of those is sent, the transaction becomes immune, and waits for its
 * interrupters.
 */
#ifndef TROTH_TM_TXN_VICTIM_H
#define TROTH_TM_TXN_VICTIM_H

#include "xa/base/fault.h"
#include "xa/base/os.h"

#include <stdatomic.h>

#define CANCELLED_TEXT "the application cancelled the transaction with troth_cancel()"

struct victim {
    uint32_t since; /* When its first try began, in Unix seconds. The oldest in a deadlock never gives way. */
    bool is_stuck;
    bool is_immune;
    bool yields_to_older; /* It was chosen so that an older transaction can go on. */
    unsigned interrupter_count;
    atomic_bool is_chosen; /* Once this is set, the transaction's thread may read it and its reasons without
                              the lock. */
    struct fault cause;
    atomic_bool is_cancelled; /* It may be read without the lock. */
};

/* `waits` says where it waited, and for whom. */
static inline void victim_choose(struct victim *victim, const char *waits, bool yields_to_older)
{
    if (victim->is_chosen)
        return;
    fault_set(
        &victim->cause, FAULT_CONFLICT,
        "the transaction was rolled back to break a deadlock across databases, so run it again: it waited %s",
        waits);
    victim->cause.detail.cause = CAUSE_DEADLOCK;
    victim->yields_to_older = yields_to_older;
    victim->is_chosen = true;
}

#endif
