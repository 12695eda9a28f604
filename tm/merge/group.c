#include "tm/merge/group.h"

#include "tm/base/error.h"
#include "tm/manager/cleanup.h"
#include "tm/merge/preamble.h"
#include "tm/resource/batch.h"

#include <stdio.h>
#include <string.h>

enum {
    PATIENCE_MS = 150, /* Beyond what such statements usually take. */
    ORPHAN_PATIENCE_MS = 150,
    RESERVE_MS = 250, /* For a member to run alone, after an attempt that has used all its patience. */
    CAUTIOUS_GROUPS = 8,
    /* A member runs alone once the setbacks of its groups add up to the last of these. */
    SETBACK_OF_FAILURE = 1,
    SETBACK_OF_CONFLICT = 4,
    SETBACK_OF_STALL = 8,
    MOST_SETBACKS = 16,
};

struct attempt {
    struct group *group;
    struct txn *txn;
    struct preamble preamble;
    int64_t since_us;
    bool was_sent; /* Every connection was there, so what went wrong may be a member's doing. */
    bool was_stale;
    bool member_expired;
};

static void let_go(struct group *group, size_t index, enum submission_state state)
{
    struct submission *member = group->members[index];
    group->members[index] = NULL;
    member->state = state;
    group->on_left(group, member);
}

static void close_ranks(struct group *group)
{
    size_t kept = 0;
    for (size_t i = 0; i < group->count; i++) {
        if (group->members[i] != NULL)
            group->members[kept++] = group->members[i];
    }
    group->count = kept;
}

/* How long an attempt may take over its statements. */
static int64_t patience_ms(const struct group *group, bool takes_turn)
{
    int64_t statement_count = 0;
    for (size_t i = 0; i < group->count; i++)
        statement_count += (int64_t)group->members[i]->batch->statements.count;
    return PATIENCE_MS + statement_count / 8 + 4 * group->experience->typical_us / 1000 +
           preamble_wait_ms(takes_turn);
}

/* A member that could not outlast another's stall runs alone, so that only its own work can time it out. */
static void drop_short_of_time(struct group *group, troth_tm *tm)
{
    int64_t now_ms = os_now_ms();
    int64_t needed_ms = patience_ms(group, contention_lasts(&group->experience->contention)) + RESERVE_MS;
    for (size_t i = 0; i < group->count; i++) {
        if (submission_has_expired(group->members[i], now_ms)) {
            submission_withdraw(group->members[i], tm, WITHDRAWN_EXPIRED);
            let_go(group, i, SUBMISSION_ENDED);
        } else if (submission_has_expired(group->members[i], now_ms + needed_ms)) {
            let_go(group, i, SUBMISSION_ALONE);
        }
    }
    close_ranks(group);
}

/* ---- An attempt whose outcome is every member's. ---- */

static void count_member(const struct txn *txn, const struct submission *member, size_t member_count)
{
    struct stats *stats = &txn->tm->stats;
    uint64_t writers = member->key.resources & ~member->key.read_only;
    stats_count(stats, COUNTER_BEGUN);
    stats_count_verdict(stats, txn->verdict);
    if (member->ending.error.code != TROTH_OK)
        return;
    stats_count_latency(stats, os_now_us() - member->since_us);
    if (member_count > 1)
        stats_count(stats, COUNTER_MERGED);
    if (__builtin_popcountll(writers) == 1)
        stats_count(stats, COUNTER_ONE_PHASE);
}

static void end_all(struct group *group, struct txn *txn)
{
    for (size_t i = 0; i < group->count; i++) {
        txn_describe_ending(txn, &group->members[i]->ending);
        count_member(txn, group->members[i], group->count);
        let_go(group, i, SUBMISSION_ENDED);
    }
    group->count = 0;
}

static void refuse_all(struct group *group, const troth_error *error)
{
    for (size_t i = 0; i < group->count; i++) {
        (void)batch_check(group->members[i]->batch, NULL);
        group->members[i]->ending.error = *error;
        let_go(group, i, SUBMISSION_ENDED);
    }
    group->count = 0;
}

/* ---- An attempt that rolled back: who is to blame, and who goes on. ---- */

static bool has_failed(const troth_batch *batch)
{
    ARRAY_EACH (const struct statement, statement, &batch->statements) {
        int64_t count = statement->work.row_count;
        if (count >= 0 && statement->expected_rows != TROTH_ANY_ROWS && count != statement->expected_rows)
            return true;
    }
    return batch->failed != NULL;
}

static bool is_unanswered(const troth_batch *batch, const char *resource)
{
    ARRAY_EACH (const struct statement, statement, &batch->statements) {
        if (statement->work.row_count < 0 && strcmp(statement->resource, resource) == 0)
            return true;
    }
    return false;
}

static void note_duration(const struct attempt *attempt)
{
    struct experience *experience = attempt->group->experience;
    experience->typical_us += (os_now_us() - attempt->since_us - experience->typical_us) / 4;
}

static void set_back(struct group *group, unsigned setback)
{
    for (size_t i = 0; i < group->count; i++) {
        struct submission *member = group->members[i];
        member->setbacks = LESSER(member->setbacks + setback, MOST_SETBACKS);
        if (member->setbacks == MOST_SETBACKS)
            let_go(group, i, SUBMISSION_ALONE);
    }
    close_ranks(group);
}

/* The rest may want the same lock, so from now on they wait for none. */
static void note_lock(struct attempt *attempt)
{
    contention_note(&attempt->group->experience->contention);
    for (size_t i = 0; i < attempt->group->count; i++)
        attempt->group->members[i]->met_lock = true;
}

/*
 * Take out every member that failed. Those that the failure kept from running go back to wait, since trying
 * them again along with the rest could fail the rest again. False if no member is to blame.
 */
static bool take_out_failures(struct attempt *attempt)
{
    struct group *group = attempt->group;
    const struct txn *txn = attempt->txn;
    bool is_lost = txn->abort_code == XAER_RMFAIL;
    bool is_waiting = is_lost || txn->error.retry == TROTH_RETRY_LATER;
    bool found = false;
    if (is_lost &&
        group->members[0]->met_lock) /* It waited for no lock, so such statements may simply be slow. */
        note_duration(attempt);
    if (is_waiting)
        note_lock(attempt);
    for (size_t i = 0; i < group->count; i++) {
        struct submission *member = group->members[i];
        bool unanswered = is_unanswered(member->batch, txn->error.resource);
        bool is_culprit = has_failed(member->batch) || (unanswered && is_lost && !found);
        member->setbacks = GREATER(member->setbacks, SETBACK_OF_FAILURE);
        if (unanswered && !is_culprit && is_lost)
            member->setbacks += SETBACK_OF_STALL;
        if (is_culprit)
            let_go(group, i, unanswered && is_waiting ? SUBMISSION_BLOCKED : SUBMISSION_ALONE);
        else if (unanswered && found)
            let_go(group, i, member->setbacks >= MOST_SETBACKS ? SUBMISSION_ALONE : SUBMISSION_MERGES);
        found |= is_culprit;
    }
    close_ranks(group);
    return found;
}

static void regroup(struct attempt *attempt)
{
    struct group *group = attempt->group;
    struct txn *txn = attempt->txn;
    bool is_conflict = txn->error.retry == TROTH_RETRY_NOW;
    group->experience->cautious_count = CAUTIOUS_GROUPS;
    if (is_conflict)
        contention_note(&group->experience->contention);
    if (preamble_lost_turn(&attempt->preamble)) /* Its holder may be stuck, so do without. */
        group->experience->contention.until_ms = 0;
    if (attempt->member_expired)
        return;
    if (is_conflict || attempt->was_stale || preamble_lost_turn(&attempt->preamble))
        set_back(group, SETBACK_OF_CONFLICT);
    else if (!take_out_failures(attempt)) /* A deferred constraint, say, which names no statement. */
        set_back(group, MOST_SETBACKS);
    if (group->count > 0)
        cleanup_await_orphans(txn->tm, txn->gtrid.txid, os_now_ms() + ORPHAN_PATIENCE_MS);
}

/* ---- Making an attempt. ---- */

static void on_checked(struct txn *txn, void *context)
{
    struct attempt *attempt = context;
    struct group *group = attempt->group;
    int64_t now_ms = os_now_ms();
    note_duration(attempt);
    for (size_t i = 0; i < group->count; i++)
        attempt->member_expired |= submission_has_expired(group->members[i], now_ms);
    if (attempt->member_expired)
        txn_refuse(txn, XA_RBTIMEOUT, FAULT_TRANSIENT, "a member of the group ran past its timeout");
    else
        group->on_locked(group);
}

/* Going to one resource at a time avoids deadlocks between them, and finds a refusal before anything is
 * prepared. */
static enum batch_order choose_order(const struct group *group, bool takes_turn)
{
    bool is_cautious = group->experience->cautious_count > 0 && group->experience->cautious_count-- > 0;
    if (group->members[0]->key.order != 0 && !takes_turn)
        return ORDER_ADDED;
    return is_cautious || takes_turn ? ORDER_SHARED : ORDER_NONE;
}

_Static_assert(MOST_MEMBERS <= 1000, "a label has room for three digits");

/* The members commit together, so one member's data tells an operator what became of them all. */
static struct label label_of_group(const struct group *group)
{
    for (size_t i = 0; i < group->count; i++) {
        struct label label = group->members[i]->options.label;
        if (label.text[0] == '\0')
            continue;
        size_t length = strlen(label.text);
        if (group->count > 1)
            (void)snprintf(label.text + length, sizeof label.text - length, " +%zu", group->count - 1);
        return label;
    }
    return (struct label){0};
}

static troth_result begin(struct attempt *attempt, troth_session *session, struct batch_run *run,
                          troth_error *err)
{
    const struct submission *first = attempt->group->members[0];
    struct txn_options options = {.read_only = first->options.read_only,
                                  .isolation = first->key.isolation,
                                  .timeout_ms = TROTH_NO_TIMEOUT,
                                  .not_after_ms = NO_DEADLINE,
                                  .is_uncounted = true,
                                  .label = label_of_group(attempt->group)};
    troth_result result = statements_deal(attempt->txn, run, err);
    return result != TROTH_OK ? result : session_begin(session, &options, err);
}

/* Fails only if no transaction could begin. */
static troth_result make_attempt(struct attempt *attempt, troth_session *session, troth_error *err)
{
    struct group *group = attempt->group;
    troth_batch *batches[1 + MOST_MEMBERS];
    attempt->preamble.takes_turn = contention_lasts(&group->experience->contention);
    for (size_t i = 0; i < group->count; i++) {
        batches[1 + i] = group->members[i]->batch;
        attempt->preamble.refuses_to_wait |= group->members[i]->met_lock;
    }
    batches[0] = preamble_write(&attempt->preamble, session->tm, group->members[0]->batch);
    if (batches[0] == NULL)
        return error_no_memory(err);
    struct batch_run run = {batches,
                            1 + group->count,
                            choose_order(group, attempt->preamble.takes_turn),
                            .statement_limit_ms = LOCK_WAIT_MS,
                            .on_checked = on_checked,
                            .context = attempt};
    troth_result result = begin(attempt, session, &run, err);
    if (result == TROTH_OK) {
        batch_run_enlist(attempt->txn, &run);
        attempt->was_sent = !txn_is_rollback_only(attempt->txn);
        attempt->since_us = os_now_us();
        batch_run_commit(attempt->txn, &run, os_now_ms() + patience_ms(group, attempt->preamble.takes_turn));
        attempt->was_stale = run.was_stale;
    }
    statements_release(attempt->txn);
    return result;
}

/* A server that cannot be reached, or a store that refuses, would have failed each member alone too. */
static bool is_shared_outcome(const struct attempt *attempt)
{
    const struct txn *txn = attempt->txn;
    return txn->verdict != VERDICT_ROLLED_BACK || !attempt->was_sent ||
           (txn->error.resource[0] == '\0' && !attempt->member_expired);
}

void group_run(struct group *group, troth_session *session)
{
    troth_error error;
    if (session == NULL) {
        error_no_memory(&error);
        refuse_all(group, &error);
        return;
    }
    for (drop_short_of_time(group, session->tm); group->count > 0; drop_short_of_time(group, session->tm)) {
        struct attempt attempt = {.group = group, .txn = &session->txn};
        if (make_attempt(&attempt, session, &error) != TROTH_OK)
            refuse_all(group, &error);
        else if (is_shared_outcome(&attempt))
            end_all(group, attempt.txn);
        else
            regroup(&attempt);
        troth_batch_free(attempt.preamble.batch);
    }
}
