/*
 * books.c - decides what the store may forget.
 *
 * Invariant: a branch is finished only when it is fenced and absent from a full scan of the very server that
 * it was on. A resource that is down, dropped, or now another server proves nothing.
 */
#include "tm/recovery/pass.h"

#include <string.h>

enum whereabouts locate(const struct pass *pass, uint64_t owner, const struct party *party,
                        const struct visit **visit)
{
    const struct move *move = ledger_move(&pass->survey.ledger, owner, party->name);
    uint64_t server = move != NULL && move->from == party->server ? move->to : party->server;
    enum whereabouts whereabouts = server == 0 ? GONE : DROPPED;
    *visit = NULL;
    for (size_t i = 0; server != 0 && i < pass->visit_count; i++) {
        const struct visit *candidate = &pass->visits[i];
        bool same_name = strcmp(candidate->resource->config->name, party->name) == 0;
        bool same_server = candidate->reached && rm_server(candidate->rm) == server;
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

static struct party progress_of(const struct pass *pass, struct txid txid, struct party party)
{
    const struct visit *visit;
    enum whereabouts whereabouts = locate(pass, txid.owner, &party, &visit);
    if (party.state == PARTY_DONE || (whereabouts != FOUND && whereabouts != GONE))
        return party;
    if (whereabouts == GONE) {
        party.state = PARTY_DONE;
        return party;
    }
    party.server = rm_server(visit->rm);
    if (visit_lists(visit, txid) || (pass->recovery->settle && !is_fenced(pass, visit, txid, party.name)))
        return party;

    /* It may have been finished from a second connection, which such a server can undo when it restarts. */
    bool restarted = party.state == PARTY_PARKED && party.run != visit->scan.run;
    party.state = visit->scan.run == 0 || restarted ? PARTY_DONE : PARTY_PARKED;
    party.run = visit->scan.run;
    return party;
}

static void note_committed(struct pass *pass, struct txid txid)
{
    struct outcome outcome = {.key = txid, .kind = OUTCOME_COMMITTED, .at = os_unix_time()};
    if (ledger_outcome(&pass->survey.ledger, txid) == NULL)
        pass->out_of_memory |= !ledger_put_outcome(&pass->changes, &outcome);
}

static void update_decision(struct pass *pass, struct decision *decision)
{
    struct owner *owner = ledger_owner(&pass->survey.ledger, decision->key.owner);
    if (!owner_is_trusted(owner) || is_in_flight(&pass->activity, owner, decision->key))
        return;
    /* Revoking it failed, so it may be running, and a guest would take a missing decision for a rollback. */
    if (pass->recovery->settle && !owner->mine && owner->state == OWNER_ACTIVE)
        return;
    bool changed = decision_is_done(decision); /* One whose only writers were other processes. */
    ARRAY_EACH (struct party, party, &decision->parties) {
        struct party now = progress_of(pass, decision->key, *party);
        changed |= now.state != party->state || now.server != party->server;
        *party = now;
    }
    if (changed && !owner->mine)
        note_committed(pass, decision->key);
    if (changed)
        pass->out_of_memory |= !ledger_put_decision(&pass->changes, decision);
}

static bool is_clear_of(const struct pass *pass, const struct owner *owner, const struct party *party)
{
    const struct visit *visit;
    enum whereabouts whereabouts = locate(pass, owner->key.owner, party, &visit);
    if (whereabouts != FOUND)
        return whereabouts == GONE;
    return (!pass->recovery->settle || visit_has_fenced(visit, owner->key.owner)) &&
           !visit_lists_owner(visit, owner->key.owner);
}

static bool has_open_decision(const struct ledger *ledger, uint64_t owner)
{
    const struct decision *decision = ledger_first_decision_of(ledger, owner);
    if (decision == NULL)
        return false;
    const struct decision *end = (const struct decision *)ledger->decisions.items + ledger->decisions.count;
    for (; decision < end && decision->key.owner == owner; decision++) {
        ARRAY_EACH (const struct party, party, &decision->parties) {
            if (party->state == PARTY_OPEN)
                return true;
        }
    }
    return false;
}

static void update_owner(struct pass *pass, struct owner *owner)
{
    if (owner->state > OWNER_REVOKED || owner->alive || !owner_is_trusted(owner))
        return;
    bool settled =
        owner->state == OWNER_REVOKED && !has_open_decision(&pass->survey.ledger, owner->key.owner);
    ARRAY_EACH (struct party, party, &owner->parties) {
        party->state = is_clear_of(pass, owner, party) ? PARTY_DONE : party->state;
        settled = settled && party->state == PARTY_DONE;
    }
    if (settled) {
        owner->state = OWNER_SETTLED;
        pass->out_of_memory |= !ledger_put_owner(&pass->changes, owner);
    }
}

void update_books(struct pass *pass)
{
    struct ledger *ledger = &pass->survey.ledger;
    ARRAY_EACH (struct decision, decision, &ledger->decisions)
        update_decision(pass, decision);
    ARRAY_EACH (struct owner, owner, &ledger->owners)
        update_owner(pass, owner);
    ARRAY_EACH (const struct outcome, outcome, &ledger->outcomes) {
        if (outcome->superseded)
            pass->out_of_memory |= !ledger_put_outcome(&pass->changes, outcome);
    }
}
