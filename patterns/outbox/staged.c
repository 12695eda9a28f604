/*
 * staged.c - a message whose work commits in another resource.
 *
 * Invariant: the barrier's row alone decides. A staged message is released only once the work's row is seen
 * committed, and dropped only once a row that shuts the work out is committed. So any number of senders and
 * relays may settle it, at any time, and all agree.
 */
#include "patterns/outbox/staged.h"

#include "patterns/barrier/check_back.h"
#include "patterns/outbox/send.h"
#include "patterns/queue.h"
#include "patterns/retries.h"
#include "patterns/schema.h"
#include "tm/base/error.h"
#include "xa/base/unwind.h"

enum {
    CHECK_AFTER_MS = 10000,
    CHECK_LEASE_MS = 3000,
    RELAY_TIMEOUT_MS = 1000, /* For work that is still running. A relay publishes nothing while it waits. */
    SENDER_TIMEOUT_MS = 10000
};

#define OF_STAGED " FROM troth_staged WHERE barrier_id = ?"

static troth_result open_db(struct db *db, troth_session *session, const troth_staging *staging,
                            troth_error *err)
{
    if (staging == NULL || staging->version != 0 || staging->outbox == NULL || staging->resource == NULL)
        return error_set(err, TROTH_EUSAGE,
                         "the staging must name its `outbox` and `resource`, with `version` 0");
    if (staging->check_after_ms < 0 || staging->check_after_ms > DAY_MS)
        return error_set(err, TROTH_EUSAGE,
                         "`check_after_ms` must be from 1 ms to a day, or 0 for the default");
    if (troth_in_transaction(session))
        return error_set(err, TROTH_EUSAGE,
                         "a transaction is open; end it first, or use troth_outbox_send() in it");
    troth_result result = schema_open(db, session, staging->outbox, &outbox_schema, err);
    if (result != TROTH_OK)
        return result;
    return db_check_resource(troth_tm_config(troth_session_tm(session)), staging->resource, err);
}

static troth_result stage(struct db *db, const troth_staging *staging, const troth_message *message, char *id,
                          troth_error *err)
{
    struct outgoing outgoing;
    troth_result result = outgoing_make(&outgoing, message, err);
    if (result == TROTH_OK && (result = id_make_staged(id, err)) == TROTH_OK) {
        db_add(db, 1,
               "INSERT INTO troth_staged (" MESSAGE_COLUMNS ", stripe, queue, barrier_id, sent_at, due_at)"
               " VALUES (" MESSAGE_PARAMETERS ", ?, ?, ?, {now}, {now} + ?)");
        outgoing_bind(&outgoing, db);
        db_int(db, outgoing.stripe);
        db_text(db, staging->resource);
        db_text(db, id);
        db_int(db, staging->check_after_ms != 0 ? staging->check_after_ms : CHECK_AFTER_MS);
        result = db_commit(db, err);
    }
    buffer_release(&outgoing.content);
    return result;
}

/* Delete it, after copying it to the outbox if its work committed. Does nothing if it is already settled. */
static troth_result unstage(struct db *db, const char *id, bool committed, int64_t timeout_ms,
                            troth_error *err)
{
    static const char *const release[] = {
        "SELECT 1" OF_STAGED " FOR UPDATE",
        "SELECT 1 FROM troth_outbox_locks WHERE stripe = (SELECT stripe" OF_STAGED ") FOR UPDATE",
        ("INSERT INTO troth_outbox (" MESSAGE_COLUMNS ", sent_at, due_at) SELECT " MESSAGE_COLUMNS
         ", sent_at, 0" OF_STAGED)};
    for (size_t i = 0; committed && i < COUNT_OF(release); i++) {
        db_add(db, TROTH_ANY_ROWS, release[i]);
        db_text(db, id);
    }
    db_add(db, TROTH_ANY_ROWS, "DELETE" OF_STAGED);
    db_text(db, id);
    return db_commit_within(db, timeout_ms, err);
}

/* Find out whether the work committed. If it did not, make sure that it never can. */
static troth_result ask_barrier(troth_session *session, const char *resource, const char *id,
                                int64_t timeout_ms, bool *committed, troth_error *err)
{
    troth_options options = db_own_options(timeout_ms);
    troth_result result = troth_begin(session, &options, err);
    if (result == TROTH_OK)
        result = barrier_check_back(session, resource, id, committed, err);
    if (result == TROTH_OK && !*committed)
        return troth_commit(session, err);
    if (troth_in_transaction(session))
        (void)troth_rollback(session, NULL);
    return result;
}

static troth_result settle(struct db *db, const char *resource, const char *id, int64_t timeout_ms,
                           bool *released, troth_error *err)
{
    troth_result result = ask_barrier(db->session, resource, id, timeout_ms, released, err);
    return result != TROTH_OK ? result : unstage(db, id, *released, timeout_ms, err);
}

troth_result troth_outbox_stage(troth_session *session, const troth_staging *staging,
                                const troth_message *message, char id[TROTH_BARRIER_ID_SIZE],
                                troth_error *err)
{
    HOLD_CANCELLATION;
    ON_LEAVING(db_close) struct db db = {0};
    troth_result result = open_db(&db, session, staging, err);
    return result != TROTH_OK ? result : stage(&db, staging, message, id, err);
}

troth_result troth_outbox_settle(troth_session *session, const troth_staging *staging, const char *id,
                                 bool *released, troth_error *err)
{
    HOLD_CANCELLATION;
    ON_LEAVING(db_close) struct db db = {0};
    bool committed = false;
    troth_result result = open_db(&db, session, staging, err);
    if (result == TROTH_OK)
        result = settle(&db, staging->resource, id, SENDER_TIMEOUT_MS, &committed, err);
    if (released != NULL)
        *released = committed;
    return result;
}

/* Once the outcome is known, a failure to release or drop is no concern of the caller's: a relay does it. */
static troth_result conclude(struct db *db, const char *resource, const char *id, troth_answer answer,
                             troth_error *cause)
{
    bool committed = answer == TROTH_DONE;
    if (answer == TROTH_AGAIN &&
        ask_barrier(db->session, resource, id, SENDER_TIMEOUT_MS, &committed, NULL) != TROTH_OK)
        return error_set(cause, TROTH_IN_DOUBT,
                         "the work may have committed; do not repeat it, a relay settles its message: %s",
                         cause->message);
    (void)unstage(db, id, committed, SENDER_TIMEOUT_MS, NULL);
    if (answer == TROTH_REFUSED)
        return error_set(cause, TROTH_ROLLED_BACK,
                         "the work was refused, or came after its check-back; nothing was sent");
    return cause->code = committed ? TROTH_OK : TROTH_ROLLED_BACK;
}

troth_result troth_outbox_send_with(troth_session *session, const troth_staging *staging,
                                    const troth_message *message, troth_task_fn *work, void *context,
                                    troth_error *err)
{
    CANCELLATION_POINT;
    ON_LEAVING(db_close) struct db db = {0};
    char id[ID_SIZE];
    troth_error failure = {0};
    if (work == NULL)
        return error_set(err, TROTH_EUSAGE, "`work` is NULL; pass a function");
    troth_result result = open_db(&db, session, staging, &failure);
    if (result == TROTH_OK && (result = stage(&db, staging, message, id, &failure)) == TROTH_OK) {
        troth_answer answer = troth_barrier_run(session, staging->resource, id, TROTH_PHASE_ACTION, NULL,
                                                work, context, &failure);
        result = conclude(&db, staging->resource, id, answer, &failure);
    } else if (result == TROTH_IN_DOUBT) { /* The work never ran, so a relay will drop the message. */
        result = failure.code = TROTH_ROLLED_BACK;
    }
    return error_pass_on(result, &failure, err);
}

troth_result staged_check_back(struct db *db, const char *resource, const troth_backoff *retries, bool *found,
                               troth_error *err)
{
    static const struct queue_table table = {"troth_staged", {"barrier_id"}, "barrier_id, attempts"};
    char id[ID_SIZE];
    int claim;
    bool released = false;
    troth_error failure;
    troth_result result = queue_claim(db, &table, resource, CHECK_LEASE_MS, &claim, err);
    if (!(*found = claim != NOTHING_CLAIMED))
        return result;
    line_format(id, sizeof id, "%s", db_value(db, (size_t)claim, 0, 0, NULL));
    int64_t pause_ms = retries_pause_ms(retries, (unsigned)db_number(db, (size_t)claim, 0, 1));
    if (settle(db, resource, id, RELAY_TIMEOUT_MS, &released, &failure) == TROTH_OK)
        return TROTH_OK;
    db_add(db, TROTH_ANY_ROWS, "UPDATE troth_staged SET due_at = {now} + ?, error = ? WHERE barrier_id = ?");
    db_int(db, pause_ms);
    db_text_as_bytes(db, failure.message);
    db_text(db, id);
    (void)db_commit_within(db, RELAY_TIMEOUT_MS, NULL); /* Otherwise the lease runs out. */
    return error_set(err, TROTH_ERESOURCE, "cannot settle staged message %s yet, and will try again: %s", id,
                     failure.message);
}
