/*
 * operator.c - lists an inbox's messages, and retries, replays or drops them.
 *
 * Invariant: a dead letter leaves the broker only once its queue has confirmed it, its row is due again, or
 * the audit record of its drop is committed.
 */
#include "patterns/amqp/dead_letters.h"
#include "patterns/inbox/drops.h"
#include "patterns/inbox/order.h"
#include "patterns/inbox/survey.h"
#include "tm/base/error.h"
#include "xa/base/unwind.h"

struct listing {
    troth_inbox_fn *report;
    void *context;
};

static troth_result report_one(void *context, struct db *db, const struct finding *finding, troth_error *err)
{
    const struct listing *listing = context;
    (void)db, (void)err;
    listing->report(listing->context, &finding->info);
    return TROTH_OK;
}

troth_result troth_inbox_list(troth_session *session, const char *resource,
                              const troth_inbox_selection *selection, troth_inbox_filter filter,
                              troth_inbox_fn *report, void *context, size_t *total, troth_error *err)
{
    static const unsigned scopes[] = {[TROTH_INBOX_LIST_ALL] = SURVEY_DEAD | SURVEY_RETRYING | SURVEY_HELD,
                                      [TROTH_INBOX_LIST_DEAD] = SURVEY_DEAD,
                                      [TROTH_INBOX_LIST_WAITING] = SURVEY_RETRYING | SURVEY_HELD};
    HOLD_CANCELLATION;
    if (selection == NULL || (size_t)filter >= COUNT_OF(scopes) || report == NULL)
        return error_set(err, TROTH_EUSAGE,
                         "a list needs a selection, a troth_inbox_filter, and a function to report to");
    struct survey survey = {*selection, scopes[filter], .visit = report_one,
                            .context = &(struct listing){report, context}};
    troth_result result = survey_run(&survey, session, resource, err);
    if (total != NULL)
        *total = survey.total;
    return result;
}

struct steering {
    const char *user;
    struct destination *publisher; /* NULL until it is needed. */
};

static void steering_release(struct steering *steering)
{
    if (steering->publisher != NULL)
        steering->publisher->destroy(steering->publisher);
}

/* If an attempt is under way, this lets a second begin, and only one of them can commit. */
static troth_result retry(void *context, struct db *db, const struct finding *finding, troth_error *err)
{
    (void)context;
    db_add(
        db, TROTH_ANY_ROWS,
        "UPDATE troth_inbox SET due_at = {now} WHERE queue = ? AND id = ? AND due_at > {now} AND hopeless = 0"
        " AND expires_at IS NULL");
    db_text(db, finding->info.queue);
    db_text_as_bytes(db, finding->info.id);
    return db_commit(db, err);
}

static troth_result replay(void *context, struct db *db, const struct finding *finding, troth_error *err)
{
    struct steering *steering = context;
    troth_result result = TROTH_OK;
    if (finding->has_row)
        return order_release(db, finding->info.queue, finding->info.id, ORDER_REPLAY, &(bool){false}, err);
    if (steering->publisher == NULL)
        result = amqp_destination_create(configured_broker(troth_tm_config(troth_session_tm(db->session))),
                                         &steering->publisher, err);
    return result != TROTH_OK ? result
                              : send_back(steering->publisher, finding->letter, finding->info.queue, err);
}

/* In the open transaction, which it ends if the row is no longer dead. */
static troth_result lock_dead_row(struct db *db, const troth_inbox_info *info, troth_error *err)
{
    db_add(db, TROTH_ANY_ROWS,
           "SELECT 1 FROM troth_inbox WHERE queue = ? AND id = ? AND " IS_DEAD " FOR UPDATE");
    db_text(db, info->queue);
    db_text_as_bytes(db, info->id);
    troth_result result = db_run(db, err);
    if (result != TROTH_OK || db_rows(db, 0) == 1)
        return result;
    (void)troth_rollback(db->session, NULL);
    return error_set(err, TROTH_EUSAGE, "message %s was sent back meanwhile, so it was not dropped",
                     info->id);
}

/* The record commits together with the release of the key, and before the broker's copy goes. */
static troth_result drop(void *context, struct db *db, const struct finding *finding, troth_error *err)
{
    const struct steering *steering = context;
    const troth_inbox_info *info = &finding->info;
    troth_result result = db_begin(db, err);
    if (result == TROTH_OK && finding->has_row)
        result = lock_dead_row(db, info, err);
    if (result == TROTH_OK)
        result = drops_record(db, info, steering->user, err);
    if (result != TROTH_OK)
        return result;
    return finding->has_row ? order_release(db, info->queue, info->id, ORDER_DROP, &(bool){false}, err)
                            : troth_commit(db->session, err);
}

troth_result troth_inbox_steer(troth_session *session, const char *resource,
                               const troth_inbox_selection *selection, troth_inbox_steering steering,
                               const char *user, size_t *count, troth_error *err)
{
    static const struct survey surveys[] = {
        [TROTH_INBOX_RETRY] = {.scope = SURVEY_RETRYING, .visit = retry},
        [TROTH_INBOX_REPLAY] = {.scope = SURVEY_DEAD, .removes = true, .visit = replay},
        [TROTH_INBOX_DROP] = {.scope = SURVEY_DEAD, .removes = true, .visit = drop}};
    HOLD_CANCELLATION;
    ON_LEAVING(steering_release) struct steering context = {.user = or_empty(user)};
    if (count != NULL)
        *count = 0;
    if (selection == NULL || (size_t)steering >= COUNT_OF(surveys))
        return error_set(err, TROTH_EUSAGE, "steering needs a selection and a troth_inbox_steering");
    struct survey survey = surveys[steering];
    survey.selection = *selection;
    survey.context = &context;
    troth_result result = survey_run(&survey, session, resource, err);
    if (count != NULL)
        *count = survey.visited;
    return result;
}
