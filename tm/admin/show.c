/* show.c - reports every unfinished transaction, or one transaction in full. */
#include "tm/admin/inspect.h"
#include "tm/base/callbacks.h"
#include "tm/base/error.h"
#include "xa/base/unwind.h"

#include <stdlib.h>

/* Each row is the session, user and seconds waited of one waiter. Returns why they are not known, or "". */
static const char *list_waiters(const struct visit *visit, const char *xid, struct rows *rows)
{
    const struct rm_catalog *catalog = visit->resource->driver->catalog;
    struct buffer sql = {0};
    if (catalog == NULL)
        return "its driver cannot tell";
    catalog->list_waiters(&sql, xid);
    return visit_run(visit, &sql, rows) == XA_OK ? "" : rm_fault(visit->rm)->text;
}

/* Each row is a table's name. There are none if the server does not say. */
static void list_tables(const struct visit *visit, const char *xid, struct rows *rows)
{
    const struct rm_catalog *catalog = visit->resource->driver->catalog;
    struct buffer sql = {0};
    if (catalog == NULL)
        return;
    catalog->list_tables(&sql, xid);
    (void)visit_run(visit, &sql, rows);
}

static bool tell_detail(const struct visit *visit, const troth_branch *branch, const troth_observer *observer)
{
    const struct rm_catalog *catalog = visit->resource->driver->catalog;
    struct buffer spelling = {0};
    struct rows rows = {0};
    struct rows table_rows = {0};
    list_tables(visit, branch->xid,
                &table_rows); /* First, since `obstacle` lasts until the next statement. */
    size_t table_count = rows_count(&table_rows);
    const char **tables = calloc(table_count + 1, sizeof *tables);
    bool is_certain = catalog != NULL && catalog->knows_holder;
    const char *obstacle = list_waiters(visit, branch->xid, &rows);
    size_t count = rows_count(&rows);
    troth_waiter *waiters = calloc(count + 1, sizeof *waiters);
    (catalog == NULL ? buffer_add_text : catalog->spell)(&spelling, branch->xid);
    bool had_memory = waiters != NULL && tables != NULL && !spelling.failed;
    for (size_t row = 0; had_memory && row < table_count; row++)
        tables[row] = rows_text(&table_rows, row, 0);
    for (size_t row = 0; had_memory && row < count; row++)
        waiters[row] = (troth_waiter){strtoll(rows_text(&rows, row, 0), NULL, 10), rows_text(&rows, row, 1),
                                      strtoll(rows_text(&rows, row, 2), NULL, 10), is_certain};
    troth_detail detail = {branch->resource, spelling.data, waiters,     count,
                           obstacle,         tables,        table_count, is_certain};
    if (had_memory)
        report_observation((struct observation){observer, .detail = &detail});
    free(waiters);
    free((void *)tables);
    rows_release(&table_rows);
    buffer_release(&spelling);
    rows_release(&rows);
    return had_memory;
}

static void tell_problems(const struct inspection *inspection, const troth_observer *observer)
{
    ARRAY_EACH (const struct note, note, &inspection->notes) {
        if (note->kind == TROTH_FOUND_PROBLEM)
            report_observation(
                (struct observation){observer, .problem = note->message, .resource = note->resource});
    }
}

static bool tell_report(const struct inspection *inspection, const struct report *report,
                        const troth_observer *observer)
{
    bool had_memory = true;
    tell_problems(inspection, observer);
    report_observation((struct observation){observer, .transaction = &report->transaction});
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

static troth_result show_one(const struct inspection *inspection, const char *id,
                             const troth_observer *observer, troth_error *err)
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
    return tell_report(inspection, &report, observer) ? TROTH_OK : error_no_memory(err);
}

static void show_all(const struct inspection *inspection, const troth_observer *observer)
{
    struct report report;
    tell_problems(inspection, observer);
    for (size_t index = 0; inspection_next(inspection, &index, &report);)
        report_observation((struct observation){observer, .transaction = &report.transaction});
}

/* A NULL `id` shows them all. */
static troth_result show(const troth_config *config, const char *id, const troth_observer *observer,
                         troth_error *err)
{
    HOLD_CANCELLATION;
    troth_tm *tm;
    struct inspection inspection;
    troth_result result = manager_create(config, &tm, err);
    if (result != TROTH_OK)
        return result;
    result = inspection_start(&inspection, tm, true, err);
    if (id == NULL) {
        show_all(&inspection, observer);
        if (result == TROTH_OK)
            result = needs_attention(inspection.recovery.unsettled_count, "finding", err);
    } else if (result != TROTH_ESYSTEM) {
        troth_result shown = show_one(&inspection, id, observer, err);
        result = shown != TROTH_OK ? shown : result;
    }
    inspection_end(&inspection);
    manager_destroy(tm);
    return result;
}

troth_result troth_inspect(const troth_config *config, const troth_observer *observer, troth_error *err)
{
    return show(config, NULL, observer, err);
}

troth_result troth_show(const troth_config *config, const char *id, const troth_observer *observer,
                        troth_error *err)
{
    return show(config, id, observer, err);
}
