/* judge.c - whose a branch is, and what must become of it. Nothing here changes anything. */
#include "tm/recovery/pass.h"

#include <stdlib.h>
#include <string.h>

bool activity_observe(troth_tm *tm, struct activity *activity)
{
    const struct in_flight *entry;
    bool observed = true;
    os_lock(&tm->lock);
    activity->next_sequence = tm->next_sequence;
    activity->dropped_orphan = tm->cleanup.dropped_orphan;
    activity->passes_wanted = tm->cleanup.passes_wanted;
    LIST_FOREACH (entry, &tm->in_flight, link)
        observed = observed && array_append(&activity->in_flight, &entry->txid, sizeof entry->txid);
    ARRAY_EACH (const struct orphan, orphan, &tm->cleanup.orphans)
        observed = observed && array_append(&activity->orphans, orphan, sizeof *orphan);
    os_unlock(&tm->lock);
    return observed;
}

void activity_release(struct activity *activity)
{
    array_release(&activity->in_flight);
    array_release(&activity->orphans);
}

bool owner_is_trusted(const struct owner *owner)
{
    return owner != NULL && owner->proof <= PROOF_GAPS;
}

/* While an owner lives, only it can tell which of its transactions are over. */
bool is_in_flight(const struct activity *activity, const struct owner *owner, struct txid txid)
{
    if (!owner->mine)
        return owner->alive;
    ARRAY_EACH (const struct txid, open, &activity->in_flight) {
        if (txid_compare(*open, txid) == 0)
            return true;
    }
    return txid.sequence >= activity->next_sequence;
}

static struct judgement unprovable(struct judgement judgement, const char *doubt)
{
    judgement.standing = STANDING_UNPROVABLE;
    judgement.doubt = doubt;
    return judgement;
}

troth_outcome resolution_on(const struct log_state *state, struct txid txid)
{
    char id[TROTH_ID_SIZE];
    if (state->resolutions.count == 0)
        return TROTH_OUTCOME_UNKNOWN;
    txid_to_text(txid, id);
    if (state_is_resolved(state, id, true))
        return TROTH_OUTCOME_COMMITTED;
    return state_is_resolved(state, id, false) ? TROTH_OUTCOME_ROLLED_BACK : TROTH_OUTCOME_UNKNOWN;
}

/* An operator may have committed part of it already, so abort can no longer be presumed. */
static struct judgement heed_resolution(const struct pass *pass, struct judgement judgement)
{
    troth_outcome resolution = resolution_on(&pass->survey.state, judgement.txid);
    bool is_open = judgement.standing == STANDING_UNPROVABLE;
    if (resolution == TROTH_OUTCOME_COMMITTED && (is_open || judgement.standing == STANDING_ROLL_BACK))
        return unprovable(judgement, "an operator began to commit it; repeat `troth resolve` with --commit");
    if (resolution == TROTH_OUTCOME_ROLLED_BACK && is_open)
        return unprovable(judgement,
                          "an operator began to roll it back; repeat `troth resolve` with --rollback");
    return judgement;
}

/* Whether the transaction has ended, and nothing says any longer which way. */
static bool is_forgotten(const struct log_state *state, const struct owner *owner, struct txid txid)
{
    const struct history *history = state_history(state, txid.owner);
    const struct span *span = history_find(history, txid.sequence);
    const struct outcome *outcome = state_outcome(state, txid);
    if (state_decision(state, txid) != NULL || (outcome != NULL && outcome->kind < OUTCOME_MIXED))
        return false;
    /* An owner that wrote format 1 kept no history, so only its own state says that all has ended. */
    return history == NULL ? owner->state >= OWNER_SETTLED : span != NULL && span->kind == SPAN_MERGED;
}

static bool is_committed(const struct log_state *state, struct txid txid)
{
    const struct span *span = history_find(state_history(state, txid.owner), txid.sequence);
    const struct outcome *outcome = state_outcome(state, txid);
    return state_decision(state, txid) != NULL || (span != NULL && span->kind == SPAN_COMMITTED) ||
           (outcome != NULL && outcome->kind == OUTCOME_COMMITTED);
}

/* No record means abort only if this very store would have had one, and would have it still. */
static struct judgement judge_by_store(const struct pass *pass, struct judgement judgement,
                                       uint64_t watermark)
{
    const struct log_state *state = &pass->survey.state;
    const struct owner *owner = judgement.owner;
    if (owner->proof == PROOF_COPIED)
        return unprovable(judgement,
                          "its log is a copy; if that was moved here on purpose, run `troth adopt`");
    if (owner->proof == PROOF_DAMAGED)
        return unprovable(judgement, "its log is damaged; run `troth adopt` to use what can still be read");
    judgement.came_back = is_forgotten(state, owner, judgement.txid);
    if (judgement.came_back)
        return unprovable(judgement, "its transaction ended long ago, and a backup or a failover has brought "
                                     "this branch back; see whether the other resources have its data, and "
                                     "settle it with `troth resolve`");

    if (is_in_flight(&pass->activity, owner, judgement.txid))
        judgement.standing = STANDING_LIVE;
    else if (is_committed(state, judgement.txid))
        judgement.standing = STANDING_COMMIT;
    else if (owner->proof == PROOF_GAPS)
        return unprovable(judgement,
                          "its decision may have been in a part of the store that was damaged or lost; "
                          "settle it with `troth resolve`");
    else if (owner->state != OWNER_ACTIVE && watermark > owner->watermark)
        return unprovable(judgement,
                          "the log is older than the transaction, so it was restored from a backup; "
                          "put the latest log back, or settle it with `troth resolve`");
    else
        judgement.standing = STANDING_ROLL_BACK;
    return judgement;
}

struct judgement judge_branch(const struct pass *pass, const XID *xid)
{
    struct gtrid gtrid;
    enum gtrid_format format = gtrid_from_xid(&gtrid, xid);
    struct judgement judgement = {.standing = STANDING_FOREIGN, .txid = gtrid.txid, .label = gtrid.label};
    /* An owner in our store is ours, even if the application has been renamed since. */
    if (format == GTRID_CURRENT &&
        (judgement.owner = state_owner(&pass->survey.state, gtrid.txid.owner)) != NULL)
        return heed_resolution(pass, judge_by_store(pass, judgement, gtrid.watermark));
    if (format == GTRID_FOREIGN || gtrid.application != pass->tm->application)
        return judgement;
    if (pass->blind)
        return unprovable(judgement,
                          "the decision store cannot be read; bring it back, then run `troth recover`");
    if (format == GTRID_NEWER)
        return unprovable(judgement, "a newer release of Troth began it; recover with that release");
    return heed_resolution(
        pass,
        unprovable(judgement,
                   "this decision store does not know its process. Either it is not the store that was "
                   "in use, so run `troth recover` where that is; or that store is lost, or an old backup "
                   "has brought the branch back, so use `troth resolve`"));
}

bool visit_has_fenced(const struct visit *visit, uint64_t owner)
{
    ARRAY_EACH (const uint64_t, fenced, &visit->fenced) {
        if (*fenced == owner)
            return true;
    }
    return false;
}

bool is_fenced(const struct pass *pass, const struct visit *visit, struct txid txid, const char *resource)
{
    const struct owner *owner = state_owner(&pass->survey.state, txid.owner);
    if (!owner->mine)
        return owner->state > OWNER_REVOKED ||
               (owner->state == OWNER_REVOKED && visit_has_fenced(visit, txid.owner));
    ARRAY_EACH (const struct orphan, orphan, &pass->activity.orphans) {
        if (txid_compare(orphan->txid, txid) == 0 && strcmp(orphan->resource->config->name, resource) == 0)
            return false;
    }
    return true;
}

int txid_order(const void *a, const void *b)
{
    return txid_compare(*(const struct txid *)a, *(const struct txid *)b);
}

static int owner_order(const void *a, const void *b)
{
    return txid_compare((struct txid){((const struct txid *)a)->owner, 0},
                        (struct txid){((const struct txid *)b)->owner, 0});
}

static bool search(const struct array *txids, struct txid key, int (*order)(const void *, const void *))
{
    return txids->count > 0 && bsearch(&key, txids->items, txids->count, sizeof key, order) != NULL;
}

bool visit_lists(const struct visit *visit, struct txid txid)
{
    return search(&visit->listed, txid, txid_order);
}

bool visit_lists_owner(const struct visit *visit, uint64_t owner)
{
    return search(&visit->listed, (struct txid){owner, 0}, owner_order);
}

enum whereabouts locate(const struct pass *pass, uint64_t owner, const struct participant *participant,
                        const struct visit **visit)
{
    const struct move *move = state_move(&pass->survey.state, owner, participant->name);
    uint64_t server = move != NULL && move->from == participant->server ? move->to : participant->server;
    enum whereabouts whereabouts = server == 0 ? GONE : DROPPED;
    *visit = NULL;
    for (size_t i = 0; server != 0 && i < pass->visit_count; i++) {
        const struct visit *candidate = &pass->visits[i];
        bool same_name = strcmp(candidate->resource->config->name, participant->name) == 0;
        bool same_server = candidate->reached && candidate->server == server;
        if (same_name && !candidate->reached) {
            *visit = NULL;
            return UNREACHED;
        }
        /* A renamed resource is known by its server. The name decides between two that claim to be one. */
        if (same_server && (same_name || *visit == NULL))
            *visit = candidate;
        if (same_name)
            whereabouts = REPLACED;
    }
    return *visit != NULL ? FOUND : whereabouts;
}
