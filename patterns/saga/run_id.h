/* run_id.h - a new run's id, which tells its participants' barriers what they may prune. See patterns/id.h.
 */
#ifndef TROTH_PATTERNS_SAGA_RUN_ID_H
#define TROTH_PATTERNS_SAGA_RUN_ID_H

#include "patterns/database.h"
#include "patterns/id.h"

/* What an engine last saw of one saga's runs. */
struct ended_runs {
    _Atomic int64_t before_s;
    _Atomic int64_t next_look_ms;
};

troth_result run_id_make(char id[ID_SIZE], const struct db *db, const char *saga, struct ended_runs *ended,
                         troth_error *err);

#endif
