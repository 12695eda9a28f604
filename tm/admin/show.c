/* show.c - one transaction in full. */
#include "tm/admin/catalog.h"
#include "tm/admin/inspect.h"
#include "tm/base/callbacks.h"
#include "tm/base/error.h"
#include "xa/base/unwind.h"

#include <stdlib.h>

static bool tell_detail(const struct visit *visit, const troth_branch *branch, const troth_observer *observer)
{
    struct buffer spelling = {0};
    struct waiters found = catalog_list_waiters(visit, branch->xid);
    size_t count = rows_count(&found.rows);
    troth_waiter *waiters = calloc(count + 1, sizeof *waiters);
    catalog_spell(visit, branch->xid, &spelling);
    bool had_memory = waiters != NULL && !spelling.failed;
    for (size_t row = 0; had_memory && row < count; row++)
        waiters[row] =
            (troth_waiter){strtoll(rows_text(&found.rows, row, 0), NULL, 10), rows_text(&found.rows, row, 1),
                           strtoll(rows_text(&found.rows, row, 2), NULL, 10), found.certain};
    if (had_memory)
        observer->detail(observer->context,
                         &(troth_detail){branch->resource, spelling.data, waiters, count, found.obstacle});
    free(waiters);
    buffer_release(&spelling);
    rows_release(&found.rows);
    return had_memory;
}

static bool tell_report(const struct inspection *inspection, const struct report *report,
                        const troth_observer *observer)
{
    bool had_memory = true;
    inspection_tell_problems(inspection, observer);
    if (observer->transaction != NULL)
        observer->transaction(observer->context, &report->transaction);
    for (size_t i = 0; observer->detail != NULL && i < report->transaction.branch_count; i++) {
        const troth_branch *branch = &report->branches[i];
        if (branch->state == TROTH_BRANCH_PREPARED)
            had_memory &= tell_detail(inspection_visit(inspection, branch), branch, observer);
    }
    ARRAY_EACH (const struct resolution, resolution, &inspection->pass.survey.state.resolutions) {
        if (resolution->key.owner == name_hash(report->id))
            tell_resolution(observer, resolution);
    }
    return had_memory;
}

static troth_result show(const struct inspection *inspection, const char *id, const troth_observer *observer,
                         troth_error *err)
{
    const struct log_state *state = &inspection->pass.survey.state;
    struct report report;
    inspection_find(inspection, id, &report);
    troth_transaction *transaction = &report.transaction;
    if (transaction->standing == TROTH_STANDING_FINISHED && report.txid.owner == 0) {
        if (state_is_resolved(state, report.id, true))
            transaction->decision = TROTH_OUTCOME_COMMITTED;
        else if (state_is_resolved(state, report.id, false))
            transaction->decision = TROTH_OUTCOME_ROLLED_BACK;
        else
            return error_set(err, TROTH_EUSAGE,
                             "that is neither a transaction's id nor a prepared branch "
                             "that can be seen; `troth status` lists them");
    }
    if (transaction->standing == TROTH_STANDING_FINISHED && transaction->decision == TROTH_OUTCOME_PENDING)
        transaction->decision =
            state_decision(state, report.txid) != NULL ? TROTH_OUTCOME_COMMITTED : TROTH_OUTCOME_UNKNOWN;
    if (transaction->standing == TROTH_STANDING_FINISHED && transaction->decision <= TROTH_OUTCOME_PENDING)
        transaction->message =
            "no outcome is on record, which does not mean that it was rolled back: one that "
            "ends normally leaves none, so look at its data";
    return tell_report(inspection, &report, observer) ? TROTH_OK
                                                      : error_set(err, TROTH_ESYSTEM, "out of memory");
}

troth_result troth_show(const troth_config *config, const char *id, const troth_observer *observer,
                        troth_error *err)
{
    HOLD_CANCELLATION;
    troth_observer guarded = report_to(observer);
    observer = &guarded;
    troth_tm *tm;
    struct inspection inspection;
    troth_result result = manager_create(config, &tm, err);
    if (result != TROTH_OK)
        return result;
    result = inspection_start(&inspection, tm, err);
    troth_result shown = result == TROTH_ESYSTEM ? result : show(&inspection, id, observer, err);
    inspection_end(&inspection);
    manager_destroy(tm);
    return shown != TROTH_OK ? shown : result;
}
