/* rows.c - a call takes its row first, and reads what may have been pruned second. prune.c says why. */
#include "patterns/barrier/rows.h"

#include "patterns/schema.h"
#include "tm/base/error.h"

#include <string.h>
#include <xxhash.h>

#define OF_ROW " WHERE id = ? AND service = ?"
#define STATE_COLUMNS "mark, calls, last_commit"
enum { MARK, CALLS, LAST_COMMIT, RESULT };

static void bind_key(struct db *db, const struct barrier_row *row)
{
    db_text(db, row->id);
    db_text(db, row->service);
}

/* The update takes the exclusive lock at once; two callers that began with shared ones would deadlock. */
static size_t add_upsert(struct db *db, const struct barrier_row *row)
{
    size_t statement =
        db_add(db, TROTH_ANY_ROWS,
               "INSERT INTO troth_barrier_calls (id, service, caller, issued_s, mark, last_commit)"
               " VALUES (?, ?, ?, ?, ?, ?)"
               " {or_update id, service|calls = troth_barrier_calls.calls + 1}"
               " {returning " STATE_COLUMNS ", result}");
    bind_key(db, row);
    db_text(db, row->parts.caller);
    db_int(db, row->parts.issued_s);
    db_int(db, row->state);
    db_text(db, row->last_commit[0] == '\0' ? NULL : row->last_commit);
    if (!db->dialect->writes_return_rows) {
        statement =
            db_add(db, 1, "SELECT " STATE_COLUMNS ", result FROM troth_barrier_calls" OF_ROW " FOR UPDATE");
        bind_key(db, row);
    }
    return statement;
}

static size_t add_horizon(struct db *db, const char *id)
{
    int64_t stripe = 1 + (int64_t)(XXH64(id, strlen(id), 0) % STRIPES);
    db_add(db, TROTH_ANY_ROWS, "{check_snapshot SELECT 1 FROM troth_horizons WHERE stripe = ?}");
    db_int(db, stripe);
    size_t statement =
        db_add(db, TROTH_ANY_ROWS, "SELECT horizon_s FROM troth_horizons WHERE stripe = ? {latest}");
    db_int(db, stripe);
    return statement;
}

/* As schema_ask(), with the time before which an id may have a row of version 1 as a second column. */
static size_t add_format(struct db *db)
{
    return db_add(db, TROTH_ANY_ROWS,
                  "SELECT version, (SELECT shared_before_s FROM troth_barrier_upgrade WHERE from_version = 1)"
                  " FROM troth_formats WHERE name = 'barrier'");
}

static void read_state(const struct db *db, size_t statement, struct barrier_row *row)
{
    row->state = (enum barrier_state)db_number(db, statement, 0, MARK);
    row->is_new = db_number(db, statement, 0, CALLS) == 1;
    line_format(row->last_commit, sizeof row->last_commit, "%s",
                db_value(db, statement, 0, LAST_COMMIT, NULL));
}

static troth_result take_shared(struct db *db, struct barrier_row *row, troth_error *err)
{
    db_add(db, TROTH_ANY_ROWS,
           "INSERT INTO troth_barrier (id, issued_s, mark) VALUES (?, ?, ?)"
           " {or_update id|calls = troth_barrier.calls + 1}");
    db_text(db, row->id);
    db_int(db, row->parts.issued_s);
    db_int(db, STATE_BY_SERVICE);
    size_t taken = db_add(db, 1, "SELECT " STATE_COLUMNS " FROM troth_barrier WHERE id = ? {latest}");
    db_text(db, row->id);
    troth_result result = db_run(db, err);
    row->is_shared = result == TROTH_OK && db_number(db, taken, 0, MARK) != STATE_BY_SERVICE;
    if (row->is_shared)
        read_state(db, taken, row);
    return result;
}

/* A run's rows outlast the horizon until it has ended, so until then the lack of one is proof. */
static troth_result ask_whether_ended(struct db *db, struct barrier_row *row, troth_error *err)
{
#define SELECT_ENDED "SELECT ended_before_s FROM troth_barrier_callers WHERE caller = "
    db_add(db, TROTH_ANY_ROWS, "{check_snapshot " SELECT_ENDED "'" NO_CALLER "'}");
    size_t of_all = db_add(db, TROTH_ANY_ROWS, SELECT_ENDED "'" NO_CALLER "' {latest}");
    size_t of_caller = db_add(db, TROTH_ANY_ROWS, SELECT_ENDED "? {latest}");
    db_text(db, row->parts.caller);
    troth_result result = db_run(db, err);
    if (result == TROTH_OK && db_rows(db, of_all) == 1)
        row->may_have_been_pruned =
            row->parts.issued_s < GREATER(db_number(db, of_all, 0, 0), db_number(db, of_caller, 0, 0));
    return result;
}

troth_result barrier_row_take(struct db *db, struct barrier_row *row, troth_error *err)
{
    size_t taken = add_upsert(db, row);
    size_t horizon = add_horizon(db, row->id);
    size_t format = add_format(db);
    troth_result result = db_run(db, err);
    if (result != TROTH_OK || (result = schema_judge(db, format, &barrier_schema, err)) != TROTH_OK)
        return result;
    if (db_rows(db, horizon) == 0)
        return fail_for_lost_rows(err, "troth_horizons");
    size_t size;
    const char *kept = db_value(db, taken, 0, RESULT, &size);
    if (size > 0)
        buffer_add(&row->result, kept, size);
    if (row->result.failed)
        return error_no_memory(err);
    read_state(db, taken, row);
    bool is_old = row->parts.issued_s < db_number(db, horizon, 0, 0);
    if (row->parts.issued_s < db_number(db, format, 0, 1) && (result = take_shared(db, row, err)) != TROTH_OK)
        return result;
    row->may_have_been_pruned = row->is_new && is_old;
    bool is_of_a_run = strcmp(row->parts.caller, NO_CALLER) != 0;
    return row->may_have_been_pruned && is_of_a_run ? ask_whether_ended(db, row, err) : TROTH_OK;
}

troth_result barrier_row_set_state(struct db *db, const struct barrier_row *row, enum barrier_state state,
                                   troth_error *err)
{
    db_add(db, 1,
           row->is_shared ? "UPDATE troth_barrier SET mark = ?, last_commit = NULL WHERE id = ?"
                          : "UPDATE troth_barrier_calls SET mark = ?, last_commit = NULL" OF_ROW);
    db_int(db, state);
    db_text(db, row->id);
    if (!row->is_shared)
        db_text(db, row->service);
    return db_run(db, err);
}

troth_result barrier_row_set_result(struct db *db, const struct barrier_row *row, const void *bytes,
                                    size_t size, troth_error *err)
{
    db_add(db, TROTH_ANY_ROWS, "UPDATE troth_barrier_calls SET result = ?" OF_ROW " AND calls = 1");
    db_bytes(db, bytes, size);
    bind_key(db, row);
    return db_run(db, err);
}

troth_result barrier_row_inherit(struct db *db, const struct barrier_row *row, enum barrier_state state,
                                 const struct buffer *result, troth_error *err)
{
    db_add(db, 1, "UPDATE troth_barrier_calls SET mark = ?, result = ?, calls = ?" OF_ROW);
    db_int(db, state);
    db_bytes(db, result->data, result->size);
    db_int(db, INHERITED_CALLS);
    bind_key(db, row);
    return db_run(db, err);
}

troth_result barrier_row_block_all(struct db *db, const struct barrier_row *row, bool *acted,
                                   troth_error *err)
{
    db_add(db, 1, "SELECT count(*) FROM troth_barrier_calls WHERE id = ? AND mark <> ?");
    db_text(db, row->id);
    db_int(db, STATE_BLOCKED);
    troth_result result = db_run(db, err);
    *acted = result == TROTH_OK && db_number(db, 0, 0, 0) > 0;
    if (result != TROTH_OK || *acted)
        return result;
    db_add(db, TROTH_ANY_ROWS, "UPDATE troth_barrier SET mark = ? WHERE id = ?");
    db_int(db, STATE_BLOCKED);
    db_text(db, row->id);
    return db_run(db, err);
}

void barrier_row_note_shown(struct db *db, const struct barrier_row *row)
{
    db_add(db, TROTH_ANY_ROWS, "UPDATE troth_barrier_calls SET last_commit = NULL" OF_ROW);
    bind_key(db, row);
    (void)db_run(db, NULL);
}
