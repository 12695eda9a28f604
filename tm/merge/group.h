/*
 * group.h - runs several callers' batches as one global transaction.
 *
 * Invariant: a member's result comes from an attempt that did not roll back, or from a transaction of its
 * own. Every resource runs the members in the same order, so the results are those of a serial order.
 *
 * A failure that is seen in a group is therefore never reported. It may rest on the work of an earlier
 * member, which the rollback undoes, so the member leaves and runs alone. Nor does a group commit around a
 * statement that matched no row, since a trigger may have written all the same.
 */
#ifndef TROTH_TM_MERGE_GROUP_H
#define TROTH_TM_MERGE_GROUP_H

#include "tm/merge/submission.h"

enum { MOST_MEMBERS = 256 };

/* What earlier groups with the same key have met. It only chooses how to run the next, and needs no lock. */
struct experience {
    _Atomic int64_t typical_us;   /* How long their statements took. */
    atomic_int cautious_count;    /* How many more are to expect a failure. */
    struct contention contention; /* With the groups of other processes. */
};

struct group {
    struct submission *members[MOST_MEMBERS];
    size_t count;
    struct experience *experience;
    /* It has all its locks, so another group can start without the risk of a deadlock. */
    void (*on_locked)(struct group *group);
    /* A member is no longer in the group. Its state says what is to become of it. */
    void (*on_left)(struct group *group, struct submission *member);
};

/* Returns once every member has left. A NULL session stands for a lack of memory. */
void group_run(struct group *group, troth_session *session);

#endif
