#include "tm/store/state.h"

#include "xa/base/fault.h"
#include "xa/base/os.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

/* Recent owners are kept, since nothing can be proved about a branch that comes back without its owner. */
enum { PAST_OWNERS_KEPT = 128 };

/* Every entry starts with its key. */
static size_t position_of(const struct array *table, size_t size, struct txid key)
{
    size_t low = 0;
    size_t high = table->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        const void *entry = (const char *)table->items + middle * size;
        if (txid_compare(*(const struct txid *)entry, key) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void *entry_at(const struct array *table, size_t size, size_t position)
{
    return position == table->count ? NULL : (char *)table->items + position * size;
}

static void *find(const struct array *table, size_t size, struct txid key)
{
    struct txid *entry = entry_at(table, size, position_of(table, size, key));
    return entry != NULL && txid_compare(*entry, key) == 0 ? entry : NULL;
}

static void *find_or_add(struct array *table, size_t size, struct txid key)
{
    struct txid *entry = find(table, size, key);
    if (entry == NULL && (entry = array_insert(table, position_of(table, size, key), size)) != NULL)
        *entry = key;
    return entry;
}

struct owner *state_owner(const struct log_state *state, uint64_t id)
{
    return find(&state->owners, sizeof(struct owner), (struct txid){id, 0});
}

struct history *state_history(const struct log_state *state, uint64_t owner)
{
    return find(&state->histories, sizeof(struct history), (struct txid){owner, 0});
}

struct decision *state_decision(const struct log_state *state, struct txid txid)
{
    return find(&state->decisions, sizeof(struct decision), txid);
}

struct outcome *state_outcome(const struct log_state *state, struct txid txid)
{
    return find(&state->outcomes, sizeof(struct outcome), txid);
}

struct move *state_move(const struct log_state *state, uint64_t owner, const char *resource)
{
    return find(&state->moves, sizeof(struct move), (struct txid){owner, name_hash(resource)});
}

struct resolution *state_resolution(const struct log_state *state, struct txid key)
{
    return find(&state->resolutions, sizeof(struct resolution), key);
}

static const struct resolution *last_resolution(const struct log_state *state, const char *id, bool only_made)
{
    struct txid first = {name_hash(id), 0};
    const struct resolution *resolutions = state->resolutions.items;
    const struct resolution *last = NULL;
    for (size_t i = position_of(&state->resolutions, sizeof *resolutions, first);
         i < state->resolutions.count && resolutions[i].key.owner == first.owner; i++) {
        if (!only_made || resolutions[i].stage == RESOLUTION_MADE)
            last = &resolutions[i];
    }
    return last;
}

const char *state_label(const struct log_state *state, struct txid txid)
{
    const struct decision *decision = state_decision(state, txid);
    const struct outcome *outcome = state_outcome(state, txid);
    char id[TROTH_ID_SIZE];
    if (decision != NULL || outcome != NULL)
        return decision != NULL ? decision->label.text : outcome->label.text;
    txid_to_text(txid, id);
    const struct resolution *resolution =
        state_resolution(state, (struct txid){name_hash(id), state_highest_ballot(state, id)});
    return resolution == NULL ? "" : resolution->label.text;
}

bool state_is_resolved(const struct log_state *state, const char *id, bool commit)
{
    const struct resolution *last = last_resolution(state, id, true);
    return last != NULL && last->commit == commit;
}

uint64_t state_highest_ballot(const struct log_state *state, const char *id)
{
    const struct resolution *last = last_resolution(state, id, false);
    return last == NULL ? 0 : last->key.sequence;
}

/* Put a copy of an entry that has a list, which is its member `list`, in place of any with the same key. */
static bool put_with_list(struct array *table, const void *entry, size_t size, const struct array *list,
                          size_t item_size)
{
    size_t list_at = (size_t)((const char *)list - (const char *)entry);
    struct array copy = {.count = list->count, .capacity = list->count};
    assert(list_at + sizeof *list <= size);
    if (list->count > 0) {
        if ((copy.items = malloc(list->count * item_size)) == NULL)
            return false;
        memcpy(copy.items, list->items, list->count * item_size);
    }
    char *stored = find_or_add(table, size, *(const struct txid *)entry);
    if (stored == NULL) {
        array_release(&copy);
        return false;
    }
    struct array *stored_list = (void *)(stored + list_at);
    array_release(stored_list);
    memmove(stored, entry, size);
    *stored_list = copy;
    return true;
}

bool state_put_owner(struct log_state *state, const struct owner *owner)
{
    return put_with_list(&state->owners, owner, sizeof *owner, &owner->participants,
                         sizeof(struct participant));
}

bool state_put_history(struct log_state *state, const struct history *history)
{
    const struct history *known = state_history(state, history->key.owner);
    return (known != NULL && known->version > history->version) ||
           put_with_list(&state->histories, history, sizeof *history, &history->spans, sizeof(struct span));
}

bool state_put_decision(struct log_state *state, const struct decision *decision)
{
    return put_with_list(&state->decisions, decision, sizeof *decision, &decision->participants,
                         sizeof(struct participant));
}

bool state_forget(struct log_state *state, struct txid txid)
{
    struct history *history = state_history(state, txid.owner);
    struct decision *decision = state_decision(state, txid);
    if (history != NULL && !history_add(history, txid.sequence, SPAN_COMMITTED))
        return false;
    if (decision != NULL) {
        array_release(&decision->participants);
        array_remove(&state->decisions, decision, sizeof *decision);
    }
    return true;
}

static void release_outcome(struct outcome *outcome)
{
    free(outcome->text);
    array_release(&outcome->ends);
}

bool state_put_outcome(struct log_state *state, const struct outcome *outcome)
{
    struct outcome *entry = state_outcome(state, outcome->key);
    bool differs = entry != NULL && entry->kind != outcome->kind &&
                   (entry->kind == OUTCOME_MIXED || outcome->kind == OUTCOME_MIXED);
    if (entry != NULL && entry->kind >= outcome->kind) {
        entry->superseded |= differs;
        return true;
    }
    struct outcome copy = {outcome->key, outcome->kind, outcome->at, NULL, differs, .label = outcome->label};
    bool copied = outcome->text == NULL || (copy.text = strdup(outcome->text)) != NULL;
    ARRAY_EACH (const struct branch_end, end, &outcome->ends)
        copied = copied && array_append(&copy.ends, end, sizeof *end);
    if (!copied || (entry = find_or_add(&state->outcomes, sizeof *entry, outcome->key)) == NULL) {
        release_outcome(&copy);
        return false;
    }
    release_outcome(entry);
    *entry = copy;
    return true;
}

bool state_put_move(struct log_state *state, const struct move *move)
{
    struct move *entry = find_or_add(&state->moves, sizeof *entry, move->key);
    if (entry != NULL && entry->at <= move->at)
        *entry = *move;
    return entry != NULL;
}

bool state_put_resolution(struct log_state *state, const struct resolution *resolution)
{
    struct resolution *entry = find_or_add(&state->resolutions, sizeof *entry, resolution->key);
    if (entry != NULL && entry->stage <= resolution->stage)
        *entry = *resolution;
    return entry != NULL;
}

bool state_merge(struct log_state *into, const struct log_state *from)
{
    bool merged = true;
    ARRAY_EACH (const struct decision, decision, &from->decisions)
        merged =
            merged && (state_owner(into, decision->key.owner) != NULL || state_put_decision(into, decision));
    ARRAY_EACH (const struct history, history, &from->histories)
        merged =
            merged && (state_owner(into, history->key.owner) != NULL || state_put_history(into, history));
    ARRAY_EACH (const struct owner, owner, &from->owners)
        merged = merged && (state_owner(into, owner->key.owner) != NULL || state_put_owner(into, owner));
    ARRAY_EACH (const struct outcome, outcome, &from->outcomes)
        merged = merged && state_put_outcome(into, outcome);
    ARRAY_EACH (const struct move, move, &from->moves)
        merged = merged && state_put_move(into, move);
    ARRAY_EACH (const struct resolution, resolution, &from->resolutions)
        merged = merged && state_put_resolution(into, resolution);
    return merged;
}

const struct decision *state_first_decision_of(const struct log_state *state, uint64_t owner)
{
    size_t position = position_of(&state->decisions, sizeof(struct decision), (struct txid){owner, 0});
    const struct decision *first = entry_at(&state->decisions, sizeof *first, position);
    return first != NULL && first->key.owner == owner ? first : NULL;
}

static void prune_owners(struct log_state *state, enum owner_state pruned)
{
    for (size_t count = SIZE_MAX; count > PAST_OWNERS_KEPT + 1;) {
        struct owner *oldest = NULL;
        count = 0;
        ARRAY_EACH (struct owner, owner, &state->owners) {
            if (owner->state != pruned || state_first_decision_of(state, owner->key.owner) != NULL)
                continue;
            count++;
            if (oldest == NULL || owner->watermark < oldest->watermark)
                oldest = owner;
        }
        if (count > PAST_OWNERS_KEPT) {
            array_release(&oldest->participants);
            array_remove(&state->owners, oldest, sizeof *oldest);
        }
    }
}

void state_prune(struct log_state *state, int64_t now)
{
    prune_owners(state, OWNER_CLOSED);
    prune_owners(state, OWNER_SETTLED);

    size_t kept = 0;
    ARRAY_EACH (struct history, history, &state->histories) {
        if (state_owner(state, history->key.owner) != NULL)
            ((struct history *)state->histories.items)[kept++] = *history;
        else
            array_release(&history->spans);
    }
    state->histories.count = kept;

    kept = 0;
    ARRAY_EACH (struct outcome, outcome, &state->outcomes) {
        if (outcome->kind == OUTCOME_MIXED || outcome->at > now - OUTCOME_KEPT_S)
            ((struct outcome *)state->outcomes.items)[kept++] = *outcome;
        else
            release_outcome(outcome);
    }
    state->outcomes.count = kept;

    kept = 0;
    ARRAY_EACH (const struct move, move, &state->moves) {
        if (move->at > now - OUTCOME_KEPT_S)
            ((struct move *)state->moves.items)[kept++] = *move;
    }
    state->moves.count = kept;

    kept = 0;
    ARRAY_EACH (const struct resolution, resolution, &state->resolutions) {
        if (resolution->at > now - RESOLUTION_KEPT_S)
            ((struct resolution *)state->resolutions.items)[kept++] = *resolution;
    }
    state->resolutions.count = kept;
}

bool state_is_empty(const struct log_state *state)
{
    size_t count = state->owners.count + state->histories.count + state->decisions.count +
                   state->outcomes.count + state->moves.count + state->resolutions.count;
    return count == 0;
}

void state_release(struct log_state *state)
{
    ARRAY_EACH (struct owner, owner, &state->owners)
        array_release(&owner->participants);
    ARRAY_EACH (struct history, history, &state->histories)
        array_release(&history->spans);
    ARRAY_EACH (struct decision, decision, &state->decisions)
        array_release(&decision->participants);
    ARRAY_EACH (struct outcome, outcome, &state->outcomes)
        release_outcome(outcome);
    array_release(&state->owners);
    array_release(&state->histories);
    array_release(&state->decisions);
    array_release(&state->outcomes);
    array_release(&state->moves);
    array_release(&state->resolutions);
}

struct participant participant_at(const char name[TROTH_NAME_SIZE], uint64_t server)
{
    struct participant participant = {.state = PARTICIPANT_OPEN, .server = server};
    memcpy(participant.name, name, TROTH_NAME_SIZE);
    return participant;
}

struct owner owner_of_this_process(uint64_t id, const char *host)
{
    struct owner owner = {.key.owner = id, .opened_at = os_unix_time(), .process_id = os_process_id()};
    if (host != NULL)
        line_format(owner.host, sizeof owner.host, "%s", host);
    else
        os_host_name(owner.host, sizeof owner.host);
    return owner;
}

bool owner_has_participant(const struct owner *owner, const struct participant *wanted)
{
    ARRAY_EACH (const struct participant, participant, &owner->participants) {
        if (participant->server == wanted->server && strcmp(participant->name, wanted->name) == 0)
            return true;
    }
    return false;
}

bool decision_is_done(const struct decision *decision)
{
    ARRAY_EACH (const struct participant, participant, &decision->participants) {
        if (participant->state != PARTICIPANT_DONE)
            return false;
    }
    return true;
}
