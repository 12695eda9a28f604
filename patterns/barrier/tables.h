/*
 * tables.h - the barrier's tables. The manual gives SQL for them, so other programs read and write them too.
 *
 * troth_barrier_calls has a row for each id and service. It holds the id's time and caller (patterns/id.h),
 * its state (in the column `mark`), how many calls have locked it, the action's result, and `last_commit` as
 * in rows.h.
 *
 * troth_horizons and troth_barrier_callers say which rows may have been pruned; see prune.c. The row of
 * NO_CALLER in the second has the time before which version 1 may have pruned any caller's rows.
 *
 * troth_barrier has the rows of version 1, which knew no services. Each guards its id for every service, and
 * is never pruned. An upgraded database has a row in troth_barrier_upgrade, with a time beyond every id that
 * version 1 saw. A call with an earlier id also locks the id's row in troth_barrier, and so waits for a
 * transaction of version 1 that is still open or prepared. If there is no such row, it inserts one with
 * STATE_BY_SERVICE.
 */
#ifndef TROTH_PATTERNS_BARRIER_TABLES_H
#define TROTH_PATTERNS_BARRIER_TABLES_H

/* These values are stored. */
enum barrier_state {
    STATE_ACTED = 0,
    STATE_CONFIRMED = 1,
    STATE_UNDONE = 2,
    STATE_BLOCKED = 3,
    STATE_BY_SERVICE = 4
};

/* A row that was copied from a service's former name counts its calls from here, and so stays negative. */
#define INHERITED_CALLS (-1000000000000LL)

#define STRIPES 64        /* The copies of the horizon. */
#define EVERY_SERVICE "*" /* Of a staged message's work, which any application's relay must find. */

#endif
