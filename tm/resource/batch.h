/* batch.h - the inside of a troth_batch. */
#ifndef TROTH_TM_RESOURCE_BATCH_H
#define TROTH_TM_RESOURCE_BATCH_H

#include "tm/base/label.h"
#include "tm/resource/scope.h"
#include "xa/work.h"

struct statement {
    struct rm_statement work; /* First, so that the driver's pointer to it is ours too. */
    troth_batch *batch;
    char resource[TROTH_NAME_SIZE];
    int64_t expected_rows;
    enum scope scope;
    const struct rows *chosen; /* One of its earlier result sets, or NULL for the last. */
};

struct troth_batch {
    struct array statements;
    bool keeps_order;
    bool may_merge;
    struct label label;
    enum scope scope; /* The widest of its statements'. */
    const struct statement *failed;
    char sqlstate[6];
    troth_error mistake; /* Its code is TROTH_OK if there was none. */

    /* From troth_queue_submit() until its completion is taken, only Troth's threads may change the above. */
    struct queued *queued;
    bool was_touched; /* The application tried to all the same. */
    bool was_freed;
};

/* Report a mistake made in building it, and forget the last run's results. */
troth_result batch_check(troth_batch *batch, troth_error *err);
/* Fails while the batch is in a queue. */
troth_result batch_check_is_callers(const troth_batch *batch, troth_error *err);
size_t batch_number_of(const struct statement *statement);
/* Name it as the one that failed, in its batch and in `err`, which may be NULL. */
void batch_set_failed(const struct statement *statement, const char *sqlstate, troth_error *err);
/* The first statement of the work that did not count the rows that it should, or NULL. */
const struct statement *batch_find_miscount(const struct rm_work *work);

#endif
