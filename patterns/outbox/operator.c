/* operator.c - the operator's calls. They use autocommit, because a passive manager has no transactions. */
#include "patterns/content.h"
#include "patterns/outbox/tables.h"
#include "patterns/schema.h"
#include "tm/base/error.h"
#include "xa/base/unwind.h"

enum { RETRIED_AT_ONCE = 100 };

#define UNDROPPED " FROM troth_outbox WHERE state <> " STATE_DROPPED
#define PARKED " WHERE due_at IS NULL AND state = " STATE_PARKED

troth_result troth_outbox_summarize(troth_session *session, const char *resource,
                                    troth_outbox_summary *summary, troth_error *err)
{
    HOLD_CANCELLATION;
    ON_LEAVING(db_close) struct db db = {0};
    *summary = (troth_outbox_summary){0};
    troth_result result = schema_open(&db, session, resource, &outbox_schema, err);
    if (result != TROTH_OK)
        return result;
    db_add(&db, 1,
           "SELECT count(*), {now} - min(sent_at + delay_ms), count(CASE WHEN state = " STATE_PARKED
           " THEN 1 END), (SELECT count(*) FROM troth_staged)" UNDROPPED);
    if ((result = db_run(&db, err)) == TROTH_OK)
        *summary = (troth_outbox_summary){.backlog = db_number(&db, 0, 0, 0),
                                          .oldest_age_ms = GREATER(db_number(&db, 0, 0, 1), 0),
                                          .parked = db_number(&db, 0, 0, 2),
                                          .staged = db_number(&db, 0, 0, 3)};
    return result;
}

#define SHOWN                                                                                             \
    "SELECT id, exchange, routing_key, ordering_key, error, attempts, body_size, {now} - sent_at AS age," \
    " CASE WHEN due_at IS NULL THEN -1 ELSE greatest(due_at - {now}, 0) END, "
#define SHOWN_OF_OUTBOX SHOWN "state, seq"

static const struct listing {
    const char *rows;
    size_t limit_count;
    const char *total;
} listings[] = {
    [TROTH_OUTBOX_LIST_ALL] =
        {"(" SHOWN_OF_OUTBOX UNDROPPED " ORDER BY seq LIMIT ?) UNION ALL (" SHOWN
         "3, 0 FROM troth_staged ORDER BY sent_at LIMIT ?) ORDER BY age DESC, seq LIMIT ?",
         3, "SELECT count(*) + (SELECT count(*) FROM troth_staged)" UNDROPPED},
    [TROTH_OUTBOX_LIST_PARKED] = {SHOWN_OF_OUTBOX " FROM troth_outbox" PARKED " ORDER BY seq LIMIT ?", 1,
                                  "SELECT count(*) FROM troth_outbox" PARKED},
};

static troth_outbox_info info_of(const struct db *db, size_t row)
{
    return (troth_outbox_info){.id = db_value(db, 0, row, 0, NULL),
                               .exchange = db_value(db, 0, row, 1, NULL),
                               .routing_key = db_value(db, 0, row, 2, NULL),
                               .ordering_key = db_value(db, 0, row, 3, NULL),
                               .error = db_value(db, 0, row, 4, NULL),
                               .attempts = (unsigned)db_number(db, 0, row, 5),
                               .size = (size_t)db_number(db, 0, row, 6),
                               .age_ms = db_number(db, 0, row, 7),
                               .due_in_ms = db_number(db, 0, row, 8),
                               .state = (troth_outbox_state)db_number(db, 0, row, 9)};
}

troth_result troth_outbox_list(troth_session *session, const char *resource, troth_outbox_filter filter,
                               size_t limit, troth_outbox_fn *report, void *context, size_t *total,
                               troth_error *err)
{
    HOLD_CANCELLATION;
    ON_LEAVING(db_close) struct db db = {0};
    if ((size_t)filter >= COUNT_OF(listings) || report == NULL)
        return error_set(err, TROTH_EUSAGE,
                         "a list needs a troth_outbox_filter, and a function to report to");
    troth_result result = schema_open(&db, session, resource, &outbox_schema, err);
    if (result == TROTH_OK) {
        db_add(&db, TROTH_ANY_ROWS, listings[filter].rows);
        for (size_t i = 0; i < listings[filter].limit_count; i++)
            db_int(&db, (int64_t)LESSER(limit, (size_t)INT32_MAX));
        if (total != NULL)
            db_add(&db, 1, listings[filter].total);
        result = db_run(&db, err);
    }
    for (int64_t row = 0; result == TROTH_OK && row < db_rows(&db, 0); row++) {
        troth_outbox_info info = info_of(&db, (size_t)row);
        report(context, &info);
    }
    if (total != NULL)
        *total = result == TROTH_OK ? (size_t)db_number(&db, 1, 0, 0) : 0;
    return result;
}

/* Find a message first and then change it by its number, so that MySQL locks no other row. */
static void add_unparking(struct db *db, int64_t seq, const char *state)
{
    db_addf(db, TROTH_ANY_ROWS,
            "UPDATE troth_outbox SET attempts = 0, due_at = " DUE_AT_ONCE ", state = %s" PARKED
            " AND seq = ?",
            state);
    db_int(db, seq);
}

static troth_result unpark(troth_session *session, const char *resource, const char *id, const char *state,
                           troth_error *err)
{
    HOLD_CANCELLATION;
    ON_LEAVING(db_close) struct db db = {0};
    troth_result result = schema_open(&db, session, resource, &outbox_schema, err);
    if (result != TROTH_OK)
        return result;
    db_add(&db, TROTH_ANY_ROWS, "SELECT seq FROM troth_outbox" PARKED " AND id = ? ORDER BY seq LIMIT 1");
    db_text_as_bytes(&db, id);
    result = db_run(&db, err);
    if (result == TROTH_OK && db_rows(&db, 0) == 1) {
        add_unparking(&db, db_number(&db, 0, 0, 0), state);
        result = db_run(&db, err);
    }
    if (result == TROTH_OK && db_rows(&db, 0) != 1)
        return error_set(err, TROTH_EUSAGE,
                         "resource \"%s\" has no parked message %s; see `troth outbox list`", resource, id);
    return result;
}

troth_result troth_outbox_retry(troth_session *session, const char *resource, const char *id,
                                troth_error *err)
{
    return unpark(session, resource, or_empty(id), STATE_WAITING, err);
}

/* Retry up to `most` parked messages whose numbers are above `*last`, which moves past them. */
static troth_result retry_next(struct db *db, size_t most, int64_t *last, size_t *count, troth_error *err)
{
    int64_t seqs[RETRIED_AT_ONCE];
    db_add(db, TROTH_ANY_ROWS, "SELECT seq FROM troth_outbox" PARKED " AND seq > ? ORDER BY seq LIMIT ?");
    db_int(db, *last);
    db_int(db, (int64_t)LESSER(most, COUNT_OF(seqs)));
    troth_result result = db_run(db, err);
    size_t found = result == TROTH_OK ? (size_t)db_rows(db, 0) : 0;
    if (found == 0)
        return result;
    for (size_t i = 0; i < found; i++)
        *last = seqs[i] = db_number(db, 0, i, 0);
    for (size_t i = 0; i < found; i++)
        add_unparking(db, seqs[i], STATE_WAITING);
    result = db_run(db, err);
    for (size_t i = 0; result == TROTH_OK && i < found; i++)
        *count += (size_t)db_rows(db, i);
    return result;
}

/* Go through the numbers once, so that a message which is parked again meanwhile is left alone. */
troth_result troth_outbox_retry_all(troth_session *session, const char *resource, size_t limit, size_t *count,
                                    troth_error *err)
{
    HOLD_CANCELLATION;
    ON_LEAVING(db_close) struct db db = {0};
    size_t retried = 0;
    troth_result result = schema_open(&db, session, resource, &outbox_schema, err);
    for (int64_t before = -1, last = 0; result == TROTH_OK && last != before && retried < limit;) {
        before = last;
        result = retry_next(&db, limit - retried, &last, &retried, err);
    }
    if (count != NULL)
        *count = retried;
    return result;
}

/* A relay deletes it. Doing so here could race with one that is holding others behind it, and strand them. */
troth_result troth_outbox_drop(troth_session *session, const char *resource, const char *id, troth_error *err)
{
    return unpark(session, resource, or_empty(id), STATE_DROPPED, err);
}
