#include "patterns/queue.h"

#include "patterns/failure.h"
#include "xa/base/os.h"

enum { ATTEMPTS = 20, FIRST_PAUSE_MS = 100, LONGEST_PAUSE_MS = 5 * 60 * 1000, DAY_MS = 24 * 3600 * 1000 };

static troth_result try_to_claim(struct db *db, const char *select, const char *queue, claim_fn *claim,
                                 void *context, bool *claimed, troth_error *err)
{
    *claimed = false;
    troth_result result = db_begin(db, err);
    if (result != TROTH_OK)
        return result;
    db_add(db, TROTH_ANY_ROWS, select);
    db_text(db, queue);
    if ((result = db_run(db, err)) != TROTH_OK)
        return result;
    bool found = db_rows(db, 0) > 0;
    if (!found || !claim(db, context)) {
        (void)troth_rollback(db->session, NULL);
        return found ? fail_for_memory(err) : TROTH_OK;
    }
    result = db_commit(db, err);
    *claimed = result == TROTH_OK;
    return result;
}

/* A prepared statement that went stale, or a deadlock, is worth one more try. */
troth_result queue_claim(struct db *db, const char *select, const char *queue, claim_fn *claim, void *context,
                         bool *claimed, troth_error *err)
{
    troth_error failure;
    troth_result result = try_to_claim(db, select, queue, claim, context, claimed, &failure);
    if (result == TROTH_ROLLED_BACK && failure.retry == TROTH_RETRY_NOW)
        return try_to_claim(db, select, queue, claim, context, claimed, err);
    if (result != TROTH_OK && err != NULL)
        *err = failure;
    return result;
}

troth_retries retries_completed(troth_retries given)
{
    given.attempts = given.attempts != 0 ? given.attempts : ATTEMPTS;
    given.first_pause_ms = given.first_pause_ms != 0 ? given.first_pause_ms : FIRST_PAUSE_MS;
    if (given.longest_pause_ms == 0)
        given.longest_pause_ms = GREATER(given.first_pause_ms, LONGEST_PAUSE_MS);
    return given;
}

troth_result retries_check(troth_retries given, troth_error *err)
{
    if (LESSER(given.first_pause_ms, given.longest_pause_ms) >= 0 &&
        GREATER(given.first_pause_ms, given.longest_pause_ms) <= DAY_MS)
        return TROTH_OK;
    return fail(err, TROTH_EUSAGE,
                "a pause between retries must be from 1 ms to a day, or 0 for the default");
}

int64_t retries_pause_ms(const troth_retries *retries, unsigned failed_attempts)
{
    unsigned doublings = LESSER(GREATER(failed_attempts, 1U) - 1, 30U);
    int64_t pause_ms = LESSER(retries->first_pause_ms * ((int64_t)1 << doublings), retries->longest_pause_ms);
    return pause_ms - (int64_t)(os_random() % (uint64_t)(pause_ms / 2 + 1));
}
