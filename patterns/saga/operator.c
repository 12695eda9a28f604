#include "patterns/saga/operator.h"

#include "patterns/schema.h"
#include "tm/base/error.h"

#include <string.h>

/* Whether it is a NAME:VERSION, which needs no escaping in SQL. */
static bool is_queue(const char *text, size_t size)
{
    return size < QUEUE_SIZE && strspn(text, NAME_CHARACTERS ":") == size;
}

/* The index on (queue, due_at) finds the overdue runs of one queue at a time, so step through the queues. */
troth_result operator_parked_condition(struct db *db, struct buffer *condition, troth_error *err)
{
    char queue[QUEUE_SIZE] = "";
    buffer_add_text(condition, "(parked = 1");
    for (;;) {
        db_add(db, TROTH_ANY_ROWS, "SELECT min(queue) FROM troth_runs WHERE queue > ?");
        db_text(db, queue);
        troth_result result = db_run(db, err);
        if (result != TROTH_OK)
            return result;
        size_t size;
        const char *next = db_value(db, 0, 0, 0, &size);
        if (size == 0)
            break;
        if (!is_queue(next, size))
            return error_set(
                err, TROTH_ERESOURCE,
                "troth_runs in resource \"%s\" has a `queue` that Troth did not write; set it to "
                "the run's NAME:VERSION",
                db->resource);
        memcpy(queue, next, size + 1);
        buffer_printf(condition, " OR (queue = '%s' AND " OVERDUE ")", queue);
    }
    buffer_add_text(condition, ")");
    return condition->failed ? error_no_memory(err) : TROTH_OK;
}

troth_result operator_check_run(const char *name, const char *key, troth_error *err)
{
    if (is_name(name) && key != NULL)
        return TROTH_OK;
    return error_set(err, TROTH_EUSAGE,
                     "a run is known by its saga's name and its key; `troth saga list` shows both");
}

troth_result operator_run_on_one(struct db *db, const char *sql, const char *name, const char *key,
                                 troth_error *err)
{
    if (operator_check_run(name, key, err) != TROTH_OK)
        return TROTH_EUSAGE;
    db_add(db, TROTH_ANY_ROWS, sql);
    db_text(db, name);
    db_text_as_bytes(db, key);
    return db_run(db, err);
}

troth_result operator_lock(struct db *db, const char *columns, const char *name, const char *key,
                           troth_error *err)
{
    db_write(db, "SELECT %s", columns);
    troth_result result = operator_run_on_one(db, " FROM troth_runs" OF_RUN " FOR UPDATE", name, key, err);
    if (result == TROTH_OK && db_rows(db, 0) == 0)
        return error_set(err, TROTH_EUSAGE,
                         "saga %s has no run with that key; it is not started yet, or has been pruned. See "
                         "`troth saga list --all`",
                         name);
    return result;
}

troth_result operator_begin(struct db *db, troth_session *session, const char *resource, troth_error *err)
{
    troth_result result = schema_open(db, session, resource, &runs_schema, err);
    return result != TROTH_OK || troth_in_transaction(session) ? result : db_begin(db, err);
}

troth_result operator_end(struct db *db, troth_result result, troth_error *err)
{
    if (db->own_id[0] == '\0' || !troth_in_transaction(db->session))
        return result;
    if (result == TROTH_OK)
        return troth_commit(db->session, err);
    (void)troth_rollback(db->session, NULL);
    return result;
}
