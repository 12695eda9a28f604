/*
 * run_id.h - a new run's id, which tells its participants' barriers what they may prune. See patterns/id.h.
 *
 * Finding a saga's oldest unfinished run reads them all. So a worker does that twice a day and leaves the
 * answer in troth_sagas, and a start reads only that row. Failures are ignored, since they only delay
 * pruning.
 */
#ifndef TROTH_PATTERNS_SAGA_RUN_ID_H
#define TROTH_PATTERNS_SAGA_RUN_ID_H

#include "patterns/database.h"
#include "patterns/id.h"

/* What an engine last saw of one saga's runs. */
struct ended_runs {
    _Atomic int64_t before_s;
    _Atomic int64_t next_read_ms;
    _Atomic int64_t next_survey_ms;
};

troth_result run_id_make(char id[ID_SIZE], const struct db *db, const char *saga, struct ended_runs *ended,
                         troth_error *err);
/* For a worker, outside any transaction. Bring the saga's row up to date if that is due. */
void run_id_survey(struct db *db, const char *saga, struct ended_runs *ended);

#endif
