/*
 * amend.c - writes what recovery or an operator has concluded.
 *
 * None of it needs a lease. Every pass reaches the same conclusions, and a late write only replaces an entry
 * that still exists, with something that was once true.
 */
#include "tm/store/record.h"
#include "tm/store/shared/shared.h"

enum { CHANGES_TO_SETTLE = 3 };

static void add_outcome(struct changes *changes, const struct outcome *outcome)
{
    static const enum entry_kind ranks[] = {ENTRY_SETTLED, ENTRY_MIXED, ENTRY_FORGOTTEN};
    size_t rank = outcome->kind < OUTCOME_MIXED ? 0 : outcome->kind - OUTCOME_MIXED + 1U;
    record_outcome(changes_add(changes, CHANGE_PUT, entry_key_of(ranks[rank], outcome->key)), outcome);
    while (rank-- > 0)
        changes_add(changes, CHANGE_ERASE, entry_key_of(ranks[rank], outcome->key));
}

static void add_decision(struct changes *changes, const struct decision *decision)
{
    struct entry_key key = entry_key_of(ENTRY_DECISION, decision->key);
    if (decision_is_done(decision))
        changes_add(changes, CHANGE_ERASE, key);
    else
        record_kept_decision(changes_add(changes, CHANGE_REPLACE, key), decision);
}

static void add_settled_owner(struct changes *changes, const struct owner *owner)
{
    record_owner(changes_add(changes, CHANGE_REPLACE, entry_key_of(ENTRY_OWNER, owner->key)), owner);
    changes_erase_member(changes, owner->key.owner);
}

/* An outcome's ends are all that format 1 lacks and that can be written about one of its owners. */
static bool needs_format_2(const struct log_state *state)
{
    ARRAY_EACH (const struct outcome, outcome, &state->outcomes) {
        if (outcome->ends.count > 0)
            return true;
    }
    return false;
}

bool shared_amend(struct store *store, const struct log_state *state, struct fault *fault)
{
    struct shared *shared = (struct shared *)store;
    struct changes changes = {0};
    if (shared_owner(shared) == 0 && needs_format_2(state) && !shared_raise_format(shared, &changes, fault))
        return false;
    /* Outcomes go first, so that a lookup can answer once the decision is forgotten. */
    ARRAY_EACH (const struct outcome, outcome, &state->outcomes)
        add_outcome(&changes, outcome);
    ARRAY_EACH (const struct move, move, &state->moves)
        record_move(changes_add(&changes, CHANGE_PUT, entry_key_of(ENTRY_MOVE, move->key)), move);
    ARRAY_EACH (const struct resolution, resolution, &state->resolutions)
        record_resolution(changes_add(&changes, CHANGE_PUT, entry_key_of(ENTRY_RESOLUTION, resolution->key)),
                          resolution);
    /* A long list is written in parts, so a history must come before the decisions that it replaces. */
    ARRAY_EACH (const struct history, history, &state->histories)
        changes_put_history(&changes, history);
    ARRAY_EACH (const struct decision, decision, &state->decisions)
        add_decision(&changes, decision);
    /* An owner's changes must share a part, since no pass erases the member entry of one that is settled. */
    ARRAY_EACH (const struct owner, owner, &state->owners) {
        if (changes.list.count + CHANGES_TO_SETTLE > MOST_CHANGES &&
            shared_submit(shared, &changes, 0, fault) != WRITE_DURABLE)
            return false;
        add_settled_owner(&changes, owner);
    }
    return shared_submit(shared, &changes, 0, fault) == WRITE_DURABLE;
}
