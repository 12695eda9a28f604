/*
 * rows.c - the barrier's rows, and their pruning.
 *
 * A row has the id, its time, its state (in the column `mark`), how many calls have locked it, and
 * `last_commit` as in rows.h.
 *
 * Invariant: a row is deleted only once a horizon above its id's time is committed, and horizons only rise. A
 * call takes its row first and reads the horizon second. So if its insert succeeded because of a deletion, it
 * sees the horizon that came before that deletion.
 *
 * That read must not come from an older snapshot, so it locks, except at PostgreSQL's READ COMMITTED. Each id
 * belongs to one of many copies of the horizon, so that no row is hot. Pruning skips whatever is locked,
 * which keeps callers from queueing behind it, and deletes only below the lowest copy.
 */
#include "patterns/barrier/rows.h"

#include "patterns/schema.h"
#include "tm/base/error.h"
#include "xa/base/unwind.h"

#include <inttypes.h>
#include <string.h>
#include <xxhash.h>

#define STRIPES 64 /* Part of the format, as is the hash. */
#define KEEP_DAYS "30"
#define PRUNED_AT_ONCE 1000

enum { NEW_ROWS_PER_PRUNING = 256, HOUR_S = 3600, DAY_S = 24 * HOUR_S };

/* clang-format off */
static const char *const creations[] = {
    ("CREATE TABLE IF NOT EXISTS troth_barrier (\n"
     "    id {name} PRIMARY KEY,\n"
     "    issued_s bigint NOT NULL,\n"
     "    mark smallint NOT NULL,\n"
     "    calls bigint NOT NULL DEFAULT 1,\n"
     "    last_commit {name}"
     "{inline_index troth_barrier_age (issued_s)}\n"
     ") {busy_table}"),
    "{create_index troth_barrier_age ON troth_barrier (issued_s)}",
    ("CREATE TABLE IF NOT EXISTS troth_horizons (\n"
     "    stripe smallint PRIMARY KEY,\n"
     "    horizon_s bigint NOT NULL DEFAULT 0,\n"
     "    keep_days int NOT NULL DEFAULT " KEEP_DAYS " CHECK (keep_days > 0)\n"
     ") {busy_table}"),
    /* A copy that was deleted comes back no lower than what has been pruned. */
    ("{insert_new} INTO troth_horizons (stripe, horizon_s, keep_days)\n" COUNT_TO(NUMBER_TEXT(STRIPES))
     "    SELECT n + 1, COALESCE(horizon, (SELECT min(issued_s) FROM troth_barrier), 0),"
     " COALESCE(days, " KEEP_DAYS ")\n"
     "    FROM s CROSS JOIN (SELECT max(horizon_s) AS horizon, max(keep_days) AS days FROM troth_horizons) kept"
     " {if_absent}"),
    NULL,
};
/* clang-format on */

const struct schema barrier_schema = {
    .name = "barrier",
    .version = 1,
    .tables = "troth_barrier, troth_horizons",
    .creations = creations,
    .fixed = {{"troth_horizons", STRIPES}},
};

static uint64_t hash(const char *id)
{
    return XXH64(id, strlen(id), 0);
}

/* The update takes the exclusive lock at once; two callers that began with shared ones would deadlock. */
static size_t add_upsert(struct db *db, const struct barrier_row *row)
{
    size_t statement =
        db_add(db, TROTH_ANY_ROWS,
               "INSERT INTO troth_barrier (id, issued_s, mark, last_commit) VALUES (?, ?, ?, ?)"
               " {or_update id|calls = troth_barrier.calls + 1} {returning mark, calls, last_commit}");
    db_text(db, row->id);
    db_int(db, row->issued_s);
    db_int(db, row->state);
    db_text(db, row->last_commit[0] == '\0' ? NULL : row->last_commit);
    if (!db->dialect->writes_return_rows) {
        statement =
            db_add(db, 1, "SELECT mark, calls, last_commit FROM troth_barrier WHERE id = ? FOR UPDATE");
        db_text(db, row->id);
    }
    return statement;
}

static size_t add_horizon(struct db *db, const char *id)
{
#define SELECT_HORIZON "SELECT horizon_s FROM troth_horizons WHERE stripe = ?"
    int64_t stripe = 1 + (int64_t)(hash(id) % STRIPES);
    db_add(db, TROTH_ANY_ROWS, "{check_snapshot " SELECT_HORIZON "}");
    db_int(db, stripe);
    size_t statement = db_add(db, TROTH_ANY_ROWS, SELECT_HORIZON " {latest}");
    db_int(db, stripe);
    return statement;
}

troth_result barrier_row_take(struct db *db, struct barrier_row *row, troth_error *err)
{
    size_t taken = add_upsert(db, row);
    size_t horizon = add_horizon(db, row->id);
    size_t format = schema_ask(db, &barrier_schema);
    troth_result result = db_run(db, err);
    if (result != TROTH_OK || (result = schema_judge(db, format, &barrier_schema, err)) != TROTH_OK)
        return result;
    if (db_rows(db, horizon) == 0)
        return fail_for_lost_rows(err, "troth_horizons");
    row->state = (enum barrier_state)db_number(db, taken, 0, 0);
    row->is_new = db_number(db, taken, 0, 1) == 1;
    line_format(row->last_commit, sizeof row->last_commit, "%s", db_value(db, taken, 0, 2, NULL));
    row->may_have_been_pruned = row->is_new && row->issued_s < db_number(db, horizon, 0, 0);
    return TROTH_OK;
}

troth_result barrier_row_set_state(struct db *db, const char *id, enum barrier_state state, troth_error *err)
{
    db_add(db, 1, "UPDATE troth_barrier SET mark = ?, last_commit = NULL WHERE id = ?");
    db_int(db, state);
    db_text(db, id);
    return db_run(db, err);
}

void barrier_row_note_shown(struct db *db, const char *id)
{
    db_add(db, TROTH_ANY_ROWS, "UPDATE troth_barrier SET last_commit = NULL WHERE id = ?");
    db_text(db, id);
    (void)db_run(db, NULL);
}

/* Go just above the newest row that is old enough, so that a clock that leaps ahead refuses no new id. */
static troth_result choose_horizon(struct db *db, int64_t age_ms, int64_t *horizon_s, troth_error *err)
{
    db_add(db, 1, "SELECT {now}, max(keep_days) FROM troth_horizons");
    troth_result result = db_run(db, err);
    if (result != TROTH_OK)
        return result;
    int64_t now_ms = db_number(db, 0, 0, 0);
    /* Raise it by whole hours, because each rise fails the callers that have an older snapshot. */
    int64_t default_s = now_ms / 1000 / HOUR_S * HOUR_S - db_number(db, 0, 0, 1) * DAY_S;
    db_add(db, 1, "SELECT max(issued_s) + 1 FROM troth_barrier WHERE issued_s < ?");
    db_int(db, age_ms == 0 ? default_s : (now_ms - age_ms) / 1000);
    if ((result = db_run(db, err)) == TROTH_OK)
        *horizon_s = db_number(db, 0, 0, 0);
    return result;
}

static troth_result prune(struct db *db, int64_t age_ms, int64_t *deleted, troth_error *err)
{
    int64_t horizon_s = 0;
    troth_result result = schema_check(db, &barrier_schema, err);
    if (result == TROTH_OK)
        result = choose_horizon(db, age_ms, &horizon_s, err);
    if (result != TROTH_OK || horizon_s == 0)
        return result;
    db_addf(db, TROTH_ANY_ROWS,
            "{update_locked troth_horizons|stripe|horizon_s = %" PRId64
            "|horizon_s < ? LIMIT %d FOR UPDATE SKIP LOCKED}",
            horizon_s, STRIPES);
    db_int(db, horizon_s);
    if ((result = db_commit(db, err)) != TROTH_OK)
        return result;
    db_add(db, 1, "SELECT min(horizon_s) FROM troth_horizons");
    if ((result = db_run(db, err)) != TROTH_OK)
        return result;
    int64_t lowest_s = db_number(db, 0, 0, 0);
    db_addf(db, TROTH_ANY_ROWS,
            "{delete_first troth_barrier|id|issued_s < ? ORDER BY issued_s LIMIT %d FOR UPDATE SKIP LOCKED}",
            PRUNED_AT_ONCE);
    db_int(db, lowest_s);
    result = db_commit(db, err);
    *deleted = db_rows(db, 0);
    return result;
}

troth_result troth_barrier_prune(troth_session *session, const char *resource, int64_t age_ms, bool *more,
                                 troth_error *err)
{
    CANCELLATION_POINT;
    struct db db;
    int64_t deleted = 0;
    troth_result result = db_open(&db, session, resource, err);
    if (result == TROTH_OK && troth_in_transaction(session))
        result = error_set(err, TROTH_EUSAGE, "a transaction is open; end it before pruning the barrier");
    else if (result == TROTH_OK && age_ms < 0)
        result = error_set(err, TROTH_EUSAGE, "the age is negative; give milliseconds, or 0 for the default");
    else if (result == TROTH_OK)
        result = prune(&db, age_ms, &deleted, err);
    if (more != NULL)
        *more = result == TROTH_OK && deleted == PRUNED_AT_ONCE;
    db_close(&db);
    return result;
}

/* A failure is ignored, because the caller did not ask for this and a later pruning makes up for it. */
void barrier_prune_in_passing(const struct db *db, const char *id)
{
    troth_session *own;
    if (hash(id) / STRIPES % NEW_ROWS_PER_PRUNING != 0 ||
        troth_session_open(troth_session_tm(db->session), &own, NULL) != TROTH_OK)
        return;
    (void)troth_barrier_prune(own, db->resource, 0, NULL, NULL);
    troth_session_close(own);
}
