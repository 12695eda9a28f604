/* rows.h - the row that guards one id for one service. */
#ifndef TROTH_PATTERNS_BARRIER_ROWS_H
#define TROTH_PATTERNS_BARRIER_ROWS_H

#include "patterns/barrier/tables.h"
#include "patterns/database.h"
#include "patterns/id.h"

enum { SERVICE_SIZE = 256 };

struct barrier_row {
    const char *id;
    struct id_parts parts;
    char service[SERVICE_SIZE];
    enum barrier_state state;
    char last_commit[TROTH_ID_SIZE]; /* The action's transaction, until it is known to show everywhere. */
    struct buffer result;            /* The caller releases it. */
    bool is_new;
    bool is_shared; /* The state is that of a row of version 1. */
    bool may_have_been_pruned;
};

/* Lock the row until the open transaction ends, and read it. If there is none, insert it as it is given. */
troth_result barrier_row_take(struct db *db, struct barrier_row *row, troth_error *err);
troth_result barrier_row_set_state(struct db *db, const struct barrier_row *row, enum barrier_state state,
                                   troth_error *err);
/* Does nothing unless the open transaction inserted the row. */
troth_result barrier_row_set_result(struct db *db, const struct barrier_row *row, const void *bytes,
                                    size_t size, troth_error *err);
/* Give a new row what its service recorded under a former name. */
troth_result barrier_row_inherit(struct db *db, const struct barrier_row *row, enum barrier_state state,
                                 const struct buffer *result, troth_error *err);
/* For a row that is taken, find whether any service has acted on its id. If none has, block them all. */
troth_result barrier_row_block_all(struct db *db, const struct barrier_row *row, bool *acted,
                                   troth_error *err);
/* Outside a transaction, clear `last_commit`. If that fails, a later call finds the same out for itself. */
void barrier_row_note_shown(struct db *db, const struct barrier_row *row);

#endif
