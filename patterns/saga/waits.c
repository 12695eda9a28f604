#include "patterns/saga/waits.h"

#include "tm/base/error.h"

/* On MySQL only a locking read sees past the caller's snapshot, or waits for a sender that is prepared. */
size_t waits_ask_signal(struct db *db, const char *run_id, size_t step)
{
    size_t statement = db_add(db, TROTH_ANY_ROWS,
                              "SELECT payload FROM troth_signals WHERE run_id = ? AND step = ? {latest}");
    db_text(db, run_id);
    db_int(db, (int64_t)step);
    return statement;
}

troth_result waits_lock(struct db *db, struct run *run, struct wait *wait, troth_error *err)
{
    *wait = (struct wait){0};
    troth_result result = db_begin(db, err);
    if (result != TROTH_OK)
        return result;
    size_t locked = runs_add_lock(db, run);
    size_t signal = waits_ask_signal(db, run->id, run->at.step);
    size_t row = db_add(db, TROTH_ANY_ROWS, "SELECT ends_at FROM troth_waits WHERE run_id = ?");
    db_text(db, run->id);
    size_t clock = db_add(db, TROTH_ANY_ROWS, "SELECT {now}");
    if ((result = db_run(db, err)) != TROTH_OK)
        return result;
    if (db_rows(db, locked) == 0)
        return troth_rollback(db->session, err);

    *wait = (struct wait){.is_ours = true,
                          .is_signalled = db_rows(db, signal) == 1,
                          .has_begun = db_rows(db, row) == 1,
                          .ends_at = db_number(db, row, 0, 0),
                          .now = db_number(db, clock, 0, 0)};
    if (wait->is_signalled) {
        size_t size;
        const char *payload = db_value(db, signal, 0, 0, &size);
        results_add(&run->results, run->at.step, payload, size);
    }
    if (!run->results.failed)
        return TROTH_OK;
    (void)troth_rollback(db->session, NULL);
    return error_no_memory(err);
}

void waits_add_sleep(struct db *db, const struct run *run, const struct wait *wait)
{
    const struct plan *plan = run->plan;
    runs_add_sleep(db, run, wait->ends_at);
    if (wait->has_begun)
        return;
    char label[LABEL_SIZE];
    line_format(label, sizeof label, "%s %s%s", plan->saga.name, plan->saga.steps[run->at.step].name,
                wait_marks[plan_wait_kind(plan, run->at.step)]);
    db_add(db, 1, "INSERT INTO troth_waits (run_id, label, ends_at) VALUES (?, ?, ?)");
    db_text(db, run->id);
    db_text(db, label);
    db_int(db, wait->ends_at);
}

void waits_add_end(struct db *db, const char *run_id)
{
    db_add(db, TROTH_ANY_ROWS, "{delete_by_key troth_waits} WHERE run_id = ?");
    db_text(db, run_id);
}
