/* rows.h - the barrier's tables. */
#ifndef TROTH_PATTERNS_BARRIER_ROWS_H
#define TROTH_PATTERNS_BARRIER_ROWS_H

#include "patterns/database.h"

/* These values are stored. */
enum barrier_state { STATE_ACTED = 0, STATE_CONFIRMED = 1, STATE_UNDONE = 2, STATE_BLOCKED = 3 };

struct barrier_row {
    const char *id;
    int64_t issued_s;
    enum barrier_state state;
    char last_commit[TROTH_ID_SIZE]; /* The action's transaction, until it is known to show everywhere. */
    bool is_new;
    bool may_have_been_pruned;
};

/* Lock the row until the open transaction ends, and read it. If there is none, insert it as it is given. */
troth_result barrier_row_take(struct db *db, struct barrier_row *row, troth_error *err);
troth_result barrier_row_set_state(struct db *db, const char *id, enum barrier_state state, troth_error *err);
/* Outside a transaction, clear `last_commit`. If that fails, a later call finds the same out for itself. */
void barrier_row_note_shown(struct db *db, const char *id);

/* Call for each new row. For one id in many, it prunes several times that many rows. */
void barrier_prune_in_passing(const struct db *db, const char *id);

#endif
