#include "patterns/inbox/intake.h"

#include "patterns/amqp/browser.h"
#include "tm/base/error.h"

enum {
    SHARING_PREFETCH = 16,
    READING_PREFETCH = 1024, /* A lane's row costs two commits, so it must hold many messages. */
    MOST_READ_BYTES = 16 << 20,
    /* A backup gives back all that it read. Only a classic queue redelivers more, and it keeps the order. */
    MOST_REDELIVERED = MOST_BROWSED + READING_PREFETCH,
    CHECK_PERIOD_MS = 250,
    JOINING_PAUSE_MS = 10,
    WAITING_PAUSE_MS = 50,
    COMPLAINT_PERIOD_MS = 10000
};

/* A standby renews its mark after the first of these, and counts as gone after the second. */
#define STANDBY_RENEWAL_MS "2000"
#define STANDBY_EXPIRY_MS "10000"

/* Closing the connection gives up the lock, and gives the broker back what is not acknowledged. */
static void leave(struct intake *intake)
{
    link_close(&intake->link);
    arrivals_clear(&intake->arrivals);
    intake->role = ROLE_NONE;
    intake->is_subscribed = false;
    intake->seen_consumers = 0;
    intake->next_check_ms = 0;
}

static troth_result commit_for_queue(const struct intake *intake, struct db *db, const char *sql,
                                     troth_error *err)
{
    db_add(db, TROTH_ANY_ROWS, sql);
    db_text(db, intake->queue);
    return db_commit(db, err);
}

static troth_result learn_if_ordered(struct intake *intake, struct db *db, troth_error *err)
{
    db_add(db, TROTH_ANY_ROWS, "SELECT 1 FROM troth_inbox_queues WHERE queue = ?");
    db_text(db, intake->queue);
    troth_result result = db_run(db, err);
    intake->is_ordered = result == TROTH_OK && db_rows(db, 0) == 1;
    return result;
}

size_t intake_ask_for_standbys(const struct intake *intake, struct db *db)
{
    size_t statement = db_add(
        db, TROTH_ANY_ROWS,
        "SELECT 1 FROM troth_inbox_queues WHERE queue = ? AND standby_at > {now} - " STANDBY_EXPIRY_MS);
    db_text(db, intake->queue);
    return statement;
}

static troth_result subscribe(struct intake *intake, uint16_t prefetch, troth_error *err)
{
    troth_result result = consumer_subscribe(&intake->link, intake->queue, prefetch, err);
    intake->is_subscribed = result == TROTH_OK;
    return result;
}

/* Join a queue that is not known to be ordered. A user who may not make the lock can still share a queue. */
static troth_result start_sharing(struct intake *intake, struct db *db, troth_error *err)
{
    enum lock_state lock;
    troth_error failure;
    troth_result result = consumer_lock(&intake->link, intake->queue, &lock, &failure);
    if (result != TROTH_OK && lock != LOCK_REFUSED)
        return error_pass_on(result, &failure, err);
    if ((result = learn_if_ordered(intake, db, err)) != TROTH_OK)
        return result;
    if (lock == LOCK_ELSEWHERE) {
        intake->next_check_ms = os_now_ms() + JOINING_PAUSE_MS;
        return TROTH_OK;
    }
    if (!intake->is_ordered && (result = subscribe(intake, SHARING_PREFETCH, err)) == TROTH_OK)
        intake->role = ROLE_SHARING;
    return result != TROTH_OK || lock != LOCK_OURS ? result
                                                   : consumer_unlock(&intake->link, intake->queue, err);
}

/* The broker logs each failure to take the lock, so try only when its holder may have gone. */
static troth_result stand_by(struct intake *intake, struct db *db, troth_error *err)
{
    struct queue_counts counts;
    enum lock_state lock = LOCK_ELSEWHERE;
    troth_result result = consumer_count(&intake->link, intake->queue, &counts, err);
    if (result == TROTH_OK && (counts.consumers == 0 || counts.consumers != intake->seen_consumers))
        result = consumer_lock(&intake->link, intake->queue, &lock, err);
    if (result != TROTH_OK)
        return result;
    intake->seen_consumers = counts.consumers;
    if (lock != LOCK_OURS)
        return commit_for_queue(intake, db,
                                "UPDATE troth_inbox_queues SET standby_at = {now}"
                                " WHERE queue = ? AND standby_at < {now} - " STANDBY_RENEWAL_MS,
                                err);
    intake->role = ROLE_WAITING;
    intake->next_complaint_ms = os_now_ms() + COMPLAINT_PERIOD_MS;
    /* The mark may be this inbox's own. Any other standby soon renews it. */
    return commit_for_queue(intake, db, "UPDATE troth_inbox_queues SET standby_at = 0 WHERE queue = ?", err);
}

/*
 * A quorum queue redelivers first, but in the order in which consumers gave messages back, which mixes up
 * those of several consumers. So take all of them before dealing with any, and sort them.
 */
static troth_result gather_redelivered(struct intake *intake, troth_error *err)
{
    struct arrivals *arrivals = &intake->arrivals;
    troth_result result;
    size_t count;
    do {
        count = arrivals->count;
        result = consumer_get(&intake->link, intake->queue, arrivals, err);
    } while (arrivals->count > count && arrivals->last->is_redelivered && arrivals->count < MOST_REDELIVERED);
    return result != TROTH_OK ? result : arrivals_sort(arrivals, err);
}

/* Counts of 0 may only mean that the queue did not answer. So confirm them, or else start again. */
static troth_result confirm_empty(struct intake *intake, troth_error *err)
{
    struct queue_counts counts = {0};
    troth_result result = TROTH_OK;
    if (intake->arrivals.count == 0 && (result = subscribe(intake, READING_PREFETCH, err)) == TROTH_OK)
        result = consumer_count(&intake->link, intake->queue, &counts, err);
    if (counts.consumers != 1)
        leave(intake);
    return result;
}

static troth_result start_reading(struct intake *intake, troth_error *err)
{
    struct queue_counts counts;
    troth_result result = consumer_count(&intake->link, intake->queue, &counts, err);
    if (result != TROTH_OK || counts.consumers > 0) {
        intake->next_check_ms = os_now_ms() + WAITING_PAUSE_MS;
        return result;
    }
    intake->role = ROLE_READING;
    intake->readings++;
    result = gather_redelivered(intake, err);
    return result != TROTH_OK || counts.ready > 0 ? result : confirm_empty(intake, err);
}

static troth_result check_role(struct intake *intake, struct db *db, troth_error *err)
{
    troth_result result = TROTH_OK;
    if (intake->role == ROLE_SHARING) {
        if ((result = learn_if_ordered(intake, db, err)) != TROTH_OK || !intake->is_ordered)
            return result;
        leave(intake);
    }
    if (!intake->is_ordered)
        result = start_sharing(intake, db, err);
    if (result == TROTH_OK && intake->is_ordered && intake->role == ROLE_NONE)
        result = stand_by(intake, db, err);
    if (result == TROTH_OK && intake->role == ROLE_WAITING)
        result = start_reading(intake, err);
    if (result != TROTH_OK)
        leave(intake);
    return result;
}

static troth_result complain_of_other_consumers(struct intake *intake, troth_error *err)
{
    intake->next_complaint_ms = os_now_ms() + COMPLAINT_PERIOD_MS;
    return error_set(err, TROTH_ERESOURCE,
                     "queue \"%s\" has ordering keys, so its inboxes wait for its other consumers to leave; "
                     "stop any that is stuck, is from release 1.0, or is not an inbox",
                     intake->queue);
}

static troth_result receive_shared(struct intake *intake, struct db *db, int64_t until_ms, troth_error *err)
{
    struct arrivals *arrivals = &intake->arrivals;
    if (arrivals->count > 0)
        return TROTH_OK;
    troth_result result = consumer_receive(&intake->link, intake->queue, until_ms, arrivals, err);
    if (arrivals->count == 0 || arrivals->first->letter.key[0] == '\0')
        return result;
    result = commit_for_queue(intake, db,
                              "{insert_new} INTO troth_inbox_queues (queue) VALUES (?) {if_absent}", err);
    intake->is_ordered = result == TROTH_OK;
    leave(intake);
    return result;
}

/*
 * Subscribe only once the redeliveries are dealt with. Each of them waits for a reply from the broker, and
 * all that a subscription sent meanwhile would pile up in memory.
 */
static troth_result receive_all(struct intake *intake, int64_t until_ms, troth_error *err)
{
    struct arrivals *arrivals = &intake->arrivals;
    troth_result result = TROTH_OK;
    if (!intake->is_subscribed && arrivals->count == 0)
        result = subscribe(intake, READING_PREFETCH, err);
    if (intake->is_subscribed && arrivals->bytes >= MOST_READ_BYTES) {
        os_sleep_ms(GREATER(until_ms - os_now_ms(), 0));
        return result;
    }
    for (bool more = true; result == TROTH_OK && more; until_ms = 0) {
        size_t count = arrivals->count;
        result = consumer_receive(&intake->link, intake->queue, until_ms, arrivals, err);
        more = arrivals->count > count && arrivals->bytes < MOST_READ_BYTES;
    }
    return result;
}

troth_result intake_receive(struct intake *intake, struct db *db, int64_t until_ms, troth_error *err)
{
    if (intake->role != ROLE_NONE && !intake->link.has_channel)
        leave(intake);
    if (intake->role == ROLE_READING)
        return receive_all(intake, until_ms, err);
    if (os_now_ms() >= intake->next_check_ms) {
        intake->next_check_ms = os_now_ms() + CHECK_PERIOD_MS;
        troth_result result = check_role(intake, db, err);
        if (result != TROTH_OK || intake->role == ROLE_READING)
            return result;
    }
    if (intake->role == ROLE_WAITING && os_now_ms() >= intake->next_complaint_ms)
        return complain_of_other_consumers(intake, err);
    until_ms = LESSER(until_ms, intake->next_check_ms);
    return intake->role == ROLE_SHARING
               ? receive_shared(intake, db, until_ms, err)
               : consumer_receive(&intake->link, intake->queue, until_ms, &intake->arrivals, err);
}
