/*
 * garbage.c - decides what the store may forget.
 *
 * Invariant: a branch is finished only when it is fenced and absent from a full scan of the very server that
 * it was on, and the server has made that durable. A resource that is down, dropped, or now another server
 * proves nothing.
 */
#include "tm/recovery/pass.h"

#include <stdlib.h>

enum { PLENTY_OF_OUTCOMES = 256, OWNERS_KEPT_FOR_RESTART = 128 };

static bool flush_server(const struct pass *pass, struct visit *visit, enum rm_flush scope)
{
    if (visit->resource->driver->flush == NULL)
        return true;
    if (!visit_resume(visit))
        return false;
    bool flushed = rm_flush(visit->rm, scope, manager_server_deadline(pass->tm)) == XA_OK;
    if (!flushed && scope == RM_FLUSH_COMMITS) /* The other is only put off. */
        visit->obstacle = *rm_fault(visit->rm);
    visit_pause(visit);
    return flushed;
}

/* Whether no crash or failover can bring back a branch that the scan did not list. */
static bool scan_is_durable(struct pass *pass, const struct visit *scanned, enum rm_flush scope)
{
    struct visit *visit = &pass->visits[scanned - pass->visits];
    enum flush *flush = &visit->flushes[scope];
    if (!pass->recovery->settle) /* It forgets nothing, and must write nothing. */
        return true;
    if (*flush == FLUSH_UNTRIED)
        *flush = flush_server(pass, visit, scope) ? FLUSH_DONE : FLUSH_FAILED;
    return *flush == FLUSH_DONE;
}

static struct participant progress_of(struct pass *pass, struct txid txid, struct participant participant)
{
    const struct visit *visit;
    enum whereabouts whereabouts = locate(pass, txid.owner, &participant, &visit);
    if (participant.state == PARTICIPANT_DONE || (whereabouts != FOUND && whereabouts != GONE))
        return participant;
    if (whereabouts == GONE) {
        participant.state = PARTICIPANT_DONE;
        return participant;
    }
    participant.server = visit->server;
    if (visit_lists(visit, txid) ||
        (pass->recovery->settle && !is_fenced(pass, visit, txid, participant.name)))
        return participant;

    /* It may have been finished from a second connection, which such a server can undo when it restarts. */
    bool restarted = participant.state == PARTICIPANT_AWAITS_RESTART && participant.run != visit->scan.run;
    /* The decision may stand for others of its owner's, whose branches the restart has brought back. */
    if ((participant.state == PARTICIPANT_AWAITS_RESTART &&
         (!restarted || visit_lists_owner(visit, txid.owner))) ||
        !scan_is_durable(pass, visit, RM_FLUSH_COMMITS))
        return participant;
    participant.state = visit->scan.run == 0 || restarted ? PARTICIPANT_DONE : PARTICIPANT_AWAITS_RESTART;
    participant.run = visit->scan.run;
    return participant;
}

/*
 * A transaction whose branches recovery finished has its outcome already. Most of the others had ended before
 * their process died, and would soon have been forgotten, so they get one only while the store has few.
 */
static bool has_room_for_outcome(const struct pass *pass)
{
    return pass->survey.state.outcomes.count + pass->changes.outcomes.count < PLENTY_OF_OUTCOMES;
}

static void note_committed(struct pass *pass, const struct decision *decision)
{
    struct outcome outcome = {
        .key = decision->key, .kind = OUTCOME_COMMITTED, .at = os_unix_time(), .label = decision->label};
    if (state_outcome(&pass->survey.state, decision->key) == NULL)
        pass->out_of_memory |= !state_put_outcome(&pass->changes, &outcome);
}

/*
 * Add a revoked owner's history to the changes, or return NULL if it has none. The history takes in all the
 * decisions that are left, finished or not, so that one pass's version can safely replace another's.
 */
static struct history *final_history(struct pass *pass, uint64_t owner)
{
    const struct log_state *state = &pass->survey.state;
    const struct history *surveyed = state_history(state, owner);
    struct history *history = state_history(&pass->changes, owner);
    if (surveyed == NULL || history != NULL)
        return history;
    pass->out_of_memory |= !state_put_history(&pass->changes, surveyed);
    if ((history = state_history(&pass->changes, owner)) == NULL)
        return NULL;
    history->version = FINAL_VERSION;
    ARRAY_EACH (const struct decision, decision, &state->decisions) {
        if (decision->key.owner == owner)
            pass->out_of_memory |= !history_add(history, decision->key.sequence, SPAN_COMMITTED);
    }
    return history;
}

static void update_decision(struct pass *pass, struct decision *decision)
{
    struct owner *owner = state_owner(&pass->survey.state, decision->key.owner);
    if (!owner_is_trusted(owner) || is_in_flight(&pass->activity, owner, decision->key))
        return;
    /* Revoking it failed, so it may be running, and a subordinate would take a missing decision for a
     * rollback. */
    if (pass->recovery->settle && !owner->mine && owner->state == OWNER_ACTIVE)
        return;
    bool has_no_branch = decision_is_done(decision); /* Its only writers were other processes. */
    bool changed = has_no_branch;
    ARRAY_EACH (struct participant, participant, &decision->participants) {
        struct participant now = progress_of(pass, decision->key, *participant);
        changed |= now.state != participant->state || now.server != participant->server;
        *participant = now;
    }
    if (!changed)
        return;
    if (owner->mine && decision_is_done(decision)) { /* While it lives, only an owner writes its history. */
        if (pass->recovery->settle)
            pass->tm->store->ops->progress(pass->tm->store, decision);
        return;
    }
    if (!owner->mine) {
        if (has_no_branch || has_room_for_outcome(pass))
            note_committed(pass, decision);
        (void)final_history(pass, owner->key.owner);
    }
    pass->out_of_memory |= !state_put_decision(&pass->changes, decision);
}

static bool is_clear_of(struct pass *pass, const struct owner *owner, const struct participant *participant)
{
    const struct visit *visit;
    enum whereabouts whereabouts = locate(pass, owner->key.owner, participant, &visit);
    if (whereabouts != FOUND)
        return whereabouts == GONE;
    return (!pass->recovery->settle || visit_has_fenced(visit, owner->key.owner)) &&
           !visit_lists_owner(visit, owner->key.owner) && scan_is_durable(pass, visit, RM_FLUSH_COMMITS);
}

static bool awaits_a_scan(const struct decision *decision)
{
    ARRAY_EACH (const struct participant, participant, &decision->participants) {
        if (participant->state == PARTICIPANT_OPEN)
            return true;
    }
    return false;
}

static bool has_open_decision(const struct log_state *state, uint64_t owner)
{
    const struct decision *decision = state_first_decision_of(state, owner);
    if (decision == NULL)
        return false;
    const struct decision *end = (const struct decision *)state->decisions.items + state->decisions.count;
    for (; decision < end && decision->key.owner == owner; decision++) {
        if (awaits_a_scan(decision))
            return true;
    }

    return false;
}

static bool rollbacks_are_durable(struct pass *pass, const struct owner *owner)
{
    ARRAY_EACH (const struct participant, participant, &owner->participants) {
        const struct visit *visit;
        if (locate(pass, owner->key.owner, participant, &visit) == FOUND &&
            !scan_is_durable(pass, visit, RM_FLUSH_ALL))
            return false;
    }
    return true;
}

static void update_owner(struct pass *pass, struct owner *owner)
{
    if (owner->state > OWNER_REVOKED || owner->alive || !owner_is_trusted(owner))
        return;
    bool settled = owner->state == OWNER_REVOKED && !has_open_decision(&pass->survey.state, owner->key.owner);
    ARRAY_EACH (struct participant, participant, &owner->participants) {
        participant->state = is_clear_of(pass, owner, participant) ? PARTICIPANT_DONE : participant->state;
        settled = settled && participant->state == PARTICIPANT_DONE;
    }
    if (!settled)
        return;
    struct history *history = final_history(pass, owner->key.owner);
    if (history != NULL && history->spans.count > SPANS_KEPT && rollbacks_are_durable(pass, owner))
        history_seal(history);
    owner->state = OWNER_SETTLED;
    pass->out_of_memory |= !state_put_owner(&pass->changes, owner);
}

static bool awaits_same_restart(const struct decision *decision, const struct participant *wanted)
{
    ARRAY_EACH (const struct participant, participant, &decision->participants) {
        if (participant->state == PARTICIPANT_AWAITS_RESTART && participant->server == wanted->server &&
            participant->run == wanted->run)
            return true;
    }
    return false;
}

static bool outlasts(const struct decision *later, const struct decision *decision)
{
    bool covers = later->key.owner == decision->key.owner && !decision_is_done(decision);
    ARRAY_EACH (const struct participant, participant, &decision->participants)
        covers &=
            participant->state == PARTICIPANT_DONE ||
            (participant->state == PARTICIPANT_AWAITS_RESTART && awaits_same_restart(later, participant));
    return covers;
}

/* Whether its owner's history says "committed", in one of the newest spans, which no pass will merge. */
static bool is_committed_for_good(struct pass *pass, struct txid txid)
{
    const struct owner *owner = state_owner(&pass->survey.state, txid.owner);
    if (!owner_is_trusted(owner) || owner->state != OWNER_SETTLED)
        return false;
    const struct history *history = final_history(pass, txid.owner);
    const struct span *span = history_find(history, txid.sequence);
    return span != NULL && span->kind == SPAN_COMMITTED &&
           history->spans.count - (size_t)(span - (const struct span *)history->spans.items) <= SPANS_KEPT;
}

static void forget(struct pass *pass, struct decision *decision)
{
    ARRAY_EACH (struct participant, participant, &decision->participants)
        participant->state = PARTICIPANT_DONE;
    pass->out_of_memory |= !state_put_decision(&pass->changes, decision);
}

/*
 * Of a dead owner's decisions that only await the same restart, keep the last. That one keeps the owner's
 * history in the store, and the history commits any branch of the others that comes back.
 */
static void thin_decisions(struct pass *pass)
{
    struct decision *decisions = pass->survey.state.decisions.items;
    const struct decision *kept = NULL;
    for (size_t i = pass->survey.state.decisions.count; i-- > 0;) {
        struct decision *decision = &decisions[i];
        if (kept != NULL && outlasts(kept, decision) && is_committed_for_good(pass, decision->key))
            forget(pass, decision);
        else if (!decision_is_done(decision))
            kept = decision;
    }
}

/* Whether the owner is kept only for a restart, and recovery has not lately settled a transaction of its. */
static bool is_kept_as_a_precaution(const struct log_state *state, const struct owner *owner)
{
    if (!owner_is_trusted(owner) || owner->state != OWNER_SETTLED ||
        state_first_decision_of(state, owner->key.owner) == NULL)
        return false;
    ARRAY_EACH (const struct outcome, outcome, &state->outcomes) {
        if (outcome->key.owner == owner->key.owner)
            return false;
    }
    return true;
}

static int newest_first(const void *left, const void *right)
{
    uint64_t a = ((const struct owner *)left)->watermark;
    uint64_t b = ((const struct owner *)right)->watermark;
    return (a < b) - (a > b);
}

/*
 * Forget the decisions of all but the newest such owners, so that crashes leave a bounded number of entries
 * on a server that never restarts. The owner is then pruned like any other, and a branch of its that still
 * comes back is reported, never rolled back.
 */
static void limit_precautions(struct pass *pass)
{
    struct log_state *state = &pass->survey.state;
    struct array owners = {0};
    ARRAY_EACH (const struct owner, owner, &state->owners) {
        if (is_kept_as_a_precaution(state, owner))
            pass->out_of_memory |= !array_append(&owners, owner, sizeof *owner);
    }
    if (owners.count > OWNERS_KEPT_FOR_RESTART)
        qsort(owners.items, owners.count, sizeof(struct owner), newest_first);
    for (size_t i = OWNERS_KEPT_FOR_RESTART; i < owners.count; i++) {
        uint64_t id = ((const struct owner *)owners.items)[i].key.owner;
        (void)final_history(pass, id);
        ARRAY_EACH (struct decision, decision, &state->decisions) {
            if (decision->key.owner == id && !awaits_a_scan(decision))
                forget(pass, decision);
        }
    }
    array_release(&owners);
}

static bool is_rolled_back_for_good(struct pass *pass, const struct owner *self, struct rollback rollback)
{
    bool final = !pass->activity.dropped_orphan && !is_in_flight(&pass->activity, self, rollback.txid);
    for (size_t i = 0; final && i < pass->visit_count; i++) {
        const struct visit *visit = &pass->visits[i];
        final = (rollback.resources >> i & 1) == 0 ||
                (visit->reached && is_fenced(pass, visit, rollback.txid, visit->resource->config->name) &&
                 !visit_lists(visit, rollback.txid) && scan_is_durable(pass, visit, RM_FLUSH_ALL));
    }
    return final;
}

/* Those of a claim that we have lost are dropped, since settling that owner seals its history. */
static void confirm_rollbacks(struct pass *pass)
{
    struct store *store = pass->tm->store;
    size_t kept = 0;
    ARRAY_EACH (const struct rollback, rollback, &pass->rollbacks) {
        const struct owner *owner = state_owner(&pass->survey.state, rollback->txid.owner);
        if (owner == NULL || !owner->mine)
            continue;
        if (is_rolled_back_for_good(pass, owner, *rollback))
            store->ops->close_gap(store, rollback->txid, SPAN_ROLLED_BACK);
        else
            ((struct rollback *)pass->rollbacks.items)[kept++] = *rollback;
    }
    pass->rollbacks.count = kept;
}

void collect_garbage(struct pass *pass)
{
    struct log_state *state = &pass->survey.state;
    ARRAY_EACH (struct decision, decision, &state->decisions)
        update_decision(pass, decision);
    ARRAY_EACH (struct owner, owner, &state->owners)
        update_owner(pass, owner);
    if (pass->recovery->settle) {
        thin_decisions(pass);
        limit_precautions(pass);
    }

    confirm_rollbacks(pass);
    ARRAY_EACH (const struct outcome, outcome, &state->outcomes) {
        if (outcome->superseded)
            pass->out_of_memory |= !state_put_outcome(&pass->changes, outcome);
    }
}
