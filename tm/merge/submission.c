#include "tm/merge/submission.h"

#include "tm/base/error.h"
#include "tm/resource/batch.h"

#include <inttypes.h>

/* False if a statement cannot run at all. Running the batch alone then gives the usual error. */
static bool find_resources(const troth_tm *tm, const troth_batch *batch, struct merge_key *key)
{
    ARRAY_EACH (const struct statement, statement, &batch->statements) {
        const struct resource_config *config = config_resource(tm->config, statement->resource);
        size_t index = config == NULL ? 0 : (size_t)(config - tm->config->resources);
        if (config == NULL || config->xa_switch != NULL || tm->resources[index].driver->cannot_run_work)
            return false;
        if (batch->keeps_order && (key->resources & BIT64(index)) == 0)
            key->order = key->order * 0x9e3779b97f4a7c15U + index + 1;
        key->resources |= BIT64(index);
    }
    return key->resources != 0;
}

troth_result submission_init(struct submission *submission, troth_tm *tm, troth_batch *batch,
                             const troth_options *options, troth_error *err)
{
    struct merge_key *key = &submission->key;
    *submission = (struct submission){.batch = batch, .since_us = os_now_us()};
    troth_result result = batch_check(batch, err);
    if (result != TROTH_OK || (result = options_read(tm, options, &submission->options, err)) != TROTH_OK)
        return result;
    submission->options.label = batch->label;
    submission->options.not_after_ms = options_deadline(&submission->options);
    bool merges = find_resources(tm, batch, key) && batch->may_merge && batch->scope == SCOPE_STATEMENT &&
                  batch->statements.count <= MOST_MERGED_STATEMENTS / 2 &&
                  (submission->options.start & ~key->resources) == 0;
    key->read_only = submission->options.read_only & key->resources;
    key->isolation = submission->options.isolation;
    submission->state = merges ? SUBMISSION_MERGES : SUBMISSION_ALONE;
    return TROTH_OK;
}

void submission_run_alone(struct submission *submission, troth_session *session,
                          void (*on_checked)(struct txn *txn, void *context), void *context)
{
    struct txn *txn = &session->txn;
    struct ending *ending = &submission->ending;
    struct txid before = txn->gtrid.txid;
    /* One that has left a group must not deadlock with the rest of that group, which is run again in this
     * order. */
    bool was_merged = submission->setbacks > 0;
    struct batch_run run = {&submission->batch, 1, was_merged ? ORDER_SHARED : ORDER_NONE,
                            .on_checked = on_checked, .context = context};
    troth_error error;
    troth_result result = batch_run_whole(session, run, &submission->options, &error);
    if (txid_compare(txn->gtrid.txid, before) != 0)
        txn_describe_ending(txn, ending);
    ending->error.code = error_pass_on(result, &error, &ending->error);
    submission->state = SUBMISSION_ENDED;
}

void submission_withdraw(struct submission *submission, troth_tm *tm, enum withdrawal why)
{
    troth_error *error = &submission->ending.error;
    (void)batch_check(submission->batch,
                      NULL); /* It must not show the results of a group that rolled back. */
    submission->state = SUBMISSION_ENDED;
    stats_count(&tm->stats, COUNTER_BEGUN);
    stats_count(&tm->stats, COUNTER_ROLLED_BACK);
    if (options_are_cancelled(&submission->options)) {
        error_set(error, TROTH_ROLLED_BACK, CANCELLED_TEXT);
        error->cause = TROTH_CAUSE_CANCELLED;
        return;
    }
    if (why == WITHDRAWN_CANCELLED) {
        error_set(error, TROTH_ROLLED_BACK,
                  "the batch was cancelled, or its queue was closed, before it was sent");
    } else {
        stats_count(&tm->stats, COUNTER_EXPIRED);
        error_set(error, TROTH_ROLLED_BACK,
                  "the batch ran past its timeout of %" PRId64
                  " ms, which includes its wait for a turn; submit fewer at once, or allow it longer",
                  submission->options.timeout_ms);
    }
    error->retry = TROTH_RETRY_LATER;
    error->cause = why == WITHDRAWN_CANCELLED ? TROTH_CAUSE_CANCELLED : TROTH_CAUSE_TIMEOUT;
}

bool submission_has_expired(const struct submission *submission, int64_t now_ms)
{
    return now_ms >= submission->options.not_after_ms || options_are_cancelled(&submission->options);
}
