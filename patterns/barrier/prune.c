/*
 * prune.c - deleting the barrier's old rows.
 *
 * Invariant: a row is deleted only once a horizon above its id's time is committed, and horizons only rise. A
 * call takes its row first and reads the horizon second. So if its insert succeeded because of a deletion, it
 * sees the horizon that came before that deletion.
 *
 * That read must not come from an older snapshot, so it locks, except at PostgreSQL's READ COMMITTED. Each id
 * belongs to one of many copies of the horizon, so that no row is hot. Pruning skips whatever is locked,
 * which keeps callers from queueing behind it, and deletes only below the lowest copy.
 *
 * A run's row must also be older than its caller's `ended_before_s`, which obeys the same invariant. A call
 * cannot lock a caller's row that its snapshot lacks, so each rise also writes the row of NO_CALLER.
 */
#include "patterns/barrier/prune.h"

#include "patterns/schema.h"
#include "tm/base/error.h"
#include "xa/base/unwind.h"

#include <inttypes.h>
#include <string.h>
#include <xxhash.h>

enum { PRUNED_AT_ONCE = 1000, NEW_ROWS_PER_PRUNING = 256, HOUR_S = 3600 };

/* The time before which rows are old enough. */
static troth_result choose_cutoff(struct db *db, int64_t age_ms, int64_t *cutoff_s, troth_error *err)
{
    size_t format = schema_ask(db, &barrier_schema);
    size_t settings = db_add(db, 1, "SELECT {now}, max(keep_days) FROM troth_horizons");
    troth_result result = db_run(db, err);
    if (result != TROTH_OK)
        return result;
    int64_t now_ms = db_number(db, settings, 0, 0);
    /* Raise it by whole hours, because each rise fails the callers that have an older snapshot. */
    int64_t default_s = now_ms / 1000 / HOUR_S * HOUR_S - db_number(db, settings, 0, 1) * DAY_S;
    *cutoff_s = age_ms == 0 ? default_s : (now_ms - age_ms) / 1000;
    return schema_judge(db, format, &barrier_schema, err);
}

static troth_result raise_horizon(struct db *db, int64_t horizon_s, int64_t *lowest_s, troth_error *err)
{
    db_addf(db, TROTH_ANY_ROWS,
            "{update_locked troth_horizons|stripe|horizon_s = %" PRId64
            "|horizon_s < ? LIMIT %d FOR UPDATE SKIP LOCKED}",
            horizon_s, STRIPES);
    db_int(db, horizon_s);
    troth_result result = db_commit(db, err);
    if (result != TROTH_OK)
        return result;
    db_add(db, 1, "SELECT min(horizon_s) FROM troth_horizons");
    if ((result = db_run(db, err)) == TROTH_OK)
        *lowest_s = db_number(db, 0, 0, 0);
    return result;
}

/* Go just above the newest row that is old enough, so that a clock that leaps ahead refuses no new id. */
static troth_result prune_caller(struct db *db, const char *caller, int64_t before_s, bool *more,
                                 troth_error *err)
{
    int64_t lowest_s = 0;
    db_add(db, 1, "SELECT max(issued_s) + 1 FROM troth_barrier_calls WHERE caller = ? AND issued_s < ?");
    db_text(db, caller);
    db_int(db, before_s);
    troth_result result = db_run(db, err);
    int64_t horizon_s = result == TROTH_OK ? db_number(db, 0, 0, 0) : 0;
    if (horizon_s == 0 || (result = raise_horizon(db, horizon_s, &lowest_s, err)) != TROTH_OK)
        return result;
    db_addf(db, TROTH_ANY_ROWS,
            "{delete_first troth_barrier_calls|id, service|caller = ? AND issued_s < ?"
            " ORDER BY issued_s LIMIT %d FOR UPDATE SKIP LOCKED}",
            PRUNED_AT_ONCE);
    db_text(db, caller);
    db_int(db, LESSER(lowest_s, horizon_s));
    result = db_commit(db, err);
    *more = result == TROTH_OK && db_rows(db, 0) == PRUNED_AT_ONCE;
    return result;
}

/* NO_CALLER sorts before the others. */
static troth_result prune_all(struct db *db, int64_t age_ms, bool *more, troth_error *err)
{
    char caller[CALLER_SIZE] = NO_CALLER;
    int64_t cutoff_s = 0;
    troth_result result = choose_cutoff(db, age_ms, &cutoff_s, err);
    for (int64_t before_s = cutoff_s; result == TROTH_OK;) {
        if ((result = prune_caller(db, caller, before_s, more, err)) != TROTH_OK || *more)
            break;
        db_add(db, TROTH_ANY_ROWS,
               "SELECT caller, ended_before_s FROM troth_barrier_callers WHERE caller > ?"
               " AND length(caller) < 9 ORDER BY caller LIMIT 1");
        db_text(db, caller);
        if ((result = db_run(db, err)) != TROTH_OK || db_rows(db, 0) == 0)
            break;
        line_format(caller, sizeof caller, "%s", db_value(db, 0, 0, 0, NULL));
        before_s = LESSER(cutoff_s, db_number(db, 0, 0, 1));
    }
    return result;
}

troth_result troth_barrier_prune(troth_session *session, const char *resource, int64_t age_ms, bool *more,
                                 troth_error *err)
{
    CANCELLATION_POINT;
    struct db db;
    bool has_more = false;
    troth_result result = db_open(&db, session, resource, err);
    if (result == TROTH_OK && troth_in_transaction(session))
        result = error_set(err, TROTH_EUSAGE, "a transaction is open; end it before pruning the barrier");
    else if (result == TROTH_OK && age_ms < 0)
        result = error_set(err, TROTH_EUSAGE, "the age is negative; give milliseconds, or 0 for the default");
    else if (result == TROTH_OK)
        result = prune_all(&db, age_ms, &has_more, err);
    if (more != NULL)
        *more = has_more;
    db_close(&db);
    return result;
}

/* Record what the id says of its caller's runs. False if that is not on record afterwards. */
static bool note_ended(struct db *db, const struct id_parts *parts)
{
    db_add(db, TROTH_ANY_ROWS, "SELECT ended_before_s FROM troth_barrier_callers WHERE caller = ?");
    db_text(db, parts->caller);
    if (db_run(db, NULL) == TROTH_OK && db_number(db, 0, 0, 0) >= parts->ended_before_s)
        return true;
    if (db_begin(db, NULL) != TROTH_OK)
        return false;
    db_add(db, TROTH_ANY_ROWS,
           "SELECT 1 FROM troth_barrier_callers WHERE caller = '" NO_CALLER "' FOR UPDATE SKIP LOCKED");
    if (db_run(db, NULL) != TROTH_OK || db_rows(db, 0) == 0) {
        (void)troth_rollback(db->session, NULL);
        return false;
    }
    db_add(db, TROTH_ANY_ROWS,
           "UPDATE troth_barrier_callers SET ended_before_s = ended_before_s WHERE caller = '" NO_CALLER "'");
    db_add(db, TROTH_ANY_ROWS,
           "INSERT INTO troth_barrier_callers (caller, ended_before_s) VALUES (?, ?) {or_update caller|"
           "ended_before_s = GREATEST(troth_barrier_callers.ended_before_s, {proposed ended_before_s})}");
    db_text(db, parts->caller);
    db_int(db, parts->ended_before_s);
    return db_commit(db, NULL) == TROTH_OK;
}

/* A failure is ignored, because the caller did not ask for this and a later pruning makes up for it. */
void barrier_prune_in_passing(const struct db *db, const struct barrier_row *row)
{
    const struct id_parts *parts = &row->parts;
    bool is_of_a_run = strcmp(parts->caller, NO_CALLER) != 0;
    bool is_due = is_of_a_run ? parts->ended_before_s > 0
                              : XXH64(row->id, strlen(row->id), 0) / STRIPES % NEW_ROWS_PER_PRUNING == 0;
    troth_session *session;
    if (!is_due || troth_session_open(troth_session_tm(db->session), &session, NULL) != TROTH_OK)
        return;
    struct db own;
    int64_t cutoff_s;
    bool more;
    if (db_open(&own, session, db->resource, NULL) == TROTH_OK &&
        choose_cutoff(&own, 0, &cutoff_s, NULL) == TROTH_OK && (!is_of_a_run || note_ended(&own, parts)))
        (void)prune_caller(&own, parts->caller,
                           is_of_a_run ? LESSER(cutoff_s, parts->ended_before_s) : cutoff_s, &more, NULL);
    db_close(&own);
    troth_session_close(session);
}
