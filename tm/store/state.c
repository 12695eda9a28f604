#include "tm/store/state.h"

#include "xa/base/os.h"

#include <stdlib.h>
#include <string.h>

/* A branch that comes back after its owner was dropped is unprovable, so recent owners stay known. */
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

struct owner *ledger_owner(const struct ledger *ledger, uint64_t id)
{
    return find(&ledger->owners, sizeof(struct owner), (struct txid){id, 0});
}

struct history *ledger_history(const struct ledger *ledger, uint64_t owner)
{
    return find(&ledger->histories, sizeof(struct history), (struct txid){owner, 0});
}

struct decision *ledger_decision(const struct ledger *ledger, struct txid txid)
{
    return find(&ledger->decisions, sizeof(struct decision), txid);
}

struct outcome *ledger_outcome(const struct ledger *ledger, struct txid txid)
{
    return find(&ledger->outcomes, sizeof(struct outcome), txid);
}

struct move *ledger_move(const struct ledger *ledger, uint64_t owner, const char *resource)
{
    return find(&ledger->moves, sizeof(struct move), (struct txid){owner, name_hash(resource)});
}

struct ruling *ledger_ruling(const struct ledger *ledger, struct txid key)
{
    return find(&ledger->rulings, sizeof(struct ruling), key);
}

static const struct ruling *last_ruling(const struct ledger *ledger, const char *id, bool only_made)
{
    struct txid first = {name_hash(id), 0};
    const struct ruling *rulings = ledger->rulings.items;
    const struct ruling *last = NULL;
    for (size_t i = position_of(&ledger->rulings, sizeof *rulings, first);
         i < ledger->rulings.count && rulings[i].key.owner == first.owner; i++) {
        if (!only_made || rulings[i].stage == RULING_MADE)
            last = &rulings[i];
    }
    return last;
}

bool ledger_has_ruled(const struct ledger *ledger, const char *id, bool commit)
{
    const struct ruling *last = last_ruling(ledger, id, true);
    return last != NULL && last->commit == commit;
}

uint64_t ledger_highest_ballot(const struct ledger *ledger, const char *id)
{
    const struct ruling *last = last_ruling(ledger, id, false);
    return last == NULL ? 0 : last->key.sequence;
}

static bool copy_items(struct array *copy, const struct array *original, size_t size)
{
    *copy = (struct array){.count = original->count, .capacity = original->count};
    if (original->count == 0)
        return true;
    copy->items = malloc(original->count * size);
    return copy->items != NULL && memcpy(copy->items, original->items, original->count * size);
}

bool ledger_put_owner(struct ledger *ledger, const struct owner *owner)
{
    struct owner copy = *owner;
    struct owner *entry = NULL;
    if (copy_items(&copy.parties, &owner->parties, sizeof(struct party)))
        entry = find_or_add(&ledger->owners, sizeof *entry, copy.key);
    array_release(entry == NULL ? &copy.parties : &entry->parties);
    if (entry != NULL)
        *entry = copy;
    return entry != NULL;
}

bool ledger_put_history(struct ledger *ledger, const struct history *history)
{
    struct history copy = *history;
    struct history *entry = ledger_history(ledger, history->key.owner);
    if (entry != NULL && entry->version > history->version)
        return true;
    entry = copy_items(&copy.spans, &history->spans, sizeof(struct span))
                ? find_or_add(&ledger->histories, sizeof *entry, copy.key)
                : NULL;
    array_release(entry == NULL ? &copy.spans : &entry->spans);
    if (entry != NULL)
        *entry = copy;
    return entry != NULL;
}

struct owner owner_of_this_process(uint64_t id)
{
    struct owner owner = {.key.owner = id, .opened_at = os_unix_time(), .process_id = os_process_id()};
    os_host_name(owner.host, sizeof owner.host);
    return owner;
}

bool owner_has_party(const struct owner *owner, const struct party *wanted)
{
    ARRAY_EACH (const struct party, party, &owner->parties) {
        if (party->server == wanted->server && strcmp(party->name, wanted->name) == 0)
            return true;
    }
    return false;
}

bool decision_is_done(const struct decision *decision)
{
    ARRAY_EACH (const struct party, party, &decision->parties) {
        if (party->state != PARTY_DONE)
            return false;
    }
    return true;
}

bool ledger_put_decision(struct ledger *ledger, const struct decision *decision)
{
    struct decision copy = *decision;
    struct decision *entry = NULL;
    if (copy_items(&copy.parties, &decision->parties, sizeof(struct party)))
        entry = find_or_add(&ledger->decisions, sizeof *entry, copy.key);
    array_release(entry == NULL ? &copy.parties : &entry->parties);
    if (entry != NULL)
        *entry = copy;
    return entry != NULL;
}

bool ledger_forget(struct ledger *ledger, struct txid txid)
{
    struct history *history = ledger_history(ledger, txid.owner);
    struct decision *decision = ledger_decision(ledger, txid);
    if (history != NULL && !history_add(history, txid.sequence, SPAN_COMMITTED))
        return false;
    if (decision != NULL) {
        array_release(&decision->parties);
        array_remove(&ledger->decisions, decision, sizeof *decision);
    }
    return true;
}

bool ledger_put_outcome(struct ledger *ledger, const struct outcome *outcome)
{
    struct outcome *entry = ledger_outcome(ledger, outcome->key);
    bool differs = entry != NULL && entry->kind != outcome->kind &&
                   (entry->kind == OUTCOME_MIXED || outcome->kind == OUTCOME_MIXED);
    if (entry != NULL && entry->kind >= outcome->kind) {
        entry->superseded |= differs;
        return true;
    }
    char *text = outcome->text == NULL ? NULL : strdup(outcome->text);
    if ((outcome->text != NULL && text == NULL) ||
        (entry = find_or_add(&ledger->outcomes, sizeof *entry, outcome->key)) == NULL) {
        free(text);
        return false;
    }
    free(entry->text);
    *entry = (struct outcome){outcome->key, outcome->kind, outcome->at, text, differs};
    return true;
}

bool ledger_put_move(struct ledger *ledger, const struct move *move)
{
    struct move *entry = find_or_add(&ledger->moves, sizeof *entry, move->key);
    if (entry != NULL && entry->at <= move->at)
        *entry = *move;
    return entry != NULL;
}

bool ledger_put_ruling(struct ledger *ledger, const struct ruling *ruling)
{
    struct ruling *entry = find_or_add(&ledger->rulings, sizeof *entry, ruling->key);
    if (entry != NULL && entry->stage <= ruling->stage)
        *entry = *ruling;
    return entry != NULL;
}

bool ledger_merge(struct ledger *into, const struct ledger *from)
{
    bool merged = true;
    ARRAY_EACH (const struct decision, decision, &from->decisions)
        merged = merged &&
                 (ledger_owner(into, decision->key.owner) != NULL || ledger_put_decision(into, decision));
    ARRAY_EACH (const struct history, history, &from->histories)
        merged =
            merged && (ledger_owner(into, history->key.owner) != NULL || ledger_put_history(into, history));
    ARRAY_EACH (const struct owner, owner, &from->owners)
        merged = merged && (ledger_owner(into, owner->key.owner) != NULL || ledger_put_owner(into, owner));
    ARRAY_EACH (const struct outcome, outcome, &from->outcomes)
        merged = merged && ledger_put_outcome(into, outcome);
    ARRAY_EACH (const struct move, move, &from->moves)
        merged = merged && ledger_put_move(into, move);
    ARRAY_EACH (const struct ruling, ruling, &from->rulings)
        merged = merged && ledger_put_ruling(into, ruling);
    return merged;
}

const struct decision *ledger_first_decision_of(const struct ledger *ledger, uint64_t owner)
{
    size_t position = position_of(&ledger->decisions, sizeof(struct decision), (struct txid){owner, 0});
    const struct decision *first = entry_at(&ledger->decisions, sizeof *first, position);
    return first != NULL && first->key.owner == owner ? first : NULL;
}

static void prune_owners(struct ledger *ledger, enum owner_state state)
{
    for (size_t count = SIZE_MAX; count > PAST_OWNERS_KEPT + 1;) {
        struct owner *oldest = NULL;
        count = 0;
        ARRAY_EACH (struct owner, owner, &ledger->owners) {
            if (owner->state != state || ledger_first_decision_of(ledger, owner->key.owner) != NULL)
                continue;
            count++;
            if (oldest == NULL || owner->last_mark < oldest->last_mark)
                oldest = owner;
        }
        if (count > PAST_OWNERS_KEPT) {
            array_release(&oldest->parties);
            array_remove(&ledger->owners, oldest, sizeof *oldest);
        }
    }
}

void ledger_prune(struct ledger *ledger, int64_t now)
{
    prune_owners(ledger, OWNER_CLOSED);
    prune_owners(ledger, OWNER_SETTLED);

    size_t kept = 0;
    ARRAY_EACH (struct history, history, &ledger->histories) {
        if (ledger_owner(ledger, history->key.owner) != NULL)
            ((struct history *)ledger->histories.items)[kept++] = *history;
        else
            array_release(&history->spans);
    }
    ledger->histories.count = kept;

    kept = 0;
    ARRAY_EACH (struct outcome, outcome, &ledger->outcomes) {
        if (outcome->kind == OUTCOME_MIXED || outcome->at > now - OUTCOME_KEPT_S)
            ((struct outcome *)ledger->outcomes.items)[kept++] = *outcome;
        else
            free(outcome->text);
    }
    ledger->outcomes.count = kept;

    kept = 0;
    ARRAY_EACH (const struct move, move, &ledger->moves) {
        if (move->at > now - OUTCOME_KEPT_S)
            ((struct move *)ledger->moves.items)[kept++] = *move;
    }
    ledger->moves.count = kept;

    kept = 0;
    ARRAY_EACH (const struct ruling, ruling, &ledger->rulings) {
        if (ruling->at > now - RULING_KEPT_S)
            ((struct ruling *)ledger->rulings.items)[kept++] = *ruling;
    }
    ledger->rulings.count = kept;
}

bool ledger_is_empty(const struct ledger *ledger)
{
    return ledger->owners.count + ledger->histories.count + ledger->decisions.count + ledger->outcomes.count +
               ledger->moves.count + ledger->rulings.count ==
           0;
}

void ledger_release(struct ledger *ledger)
{
    ARRAY_EACH (struct owner, owner, &ledger->owners)
        array_release(&owner->parties);
    ARRAY_EACH (struct history, history, &ledger->histories)
        array_release(&history->spans);
    ARRAY_EACH (struct decision, decision, &ledger->decisions)
        array_release(&decision->parties);
    ARRAY_EACH (struct outcome, outcome, &ledger->outcomes)
        free(outcome->text);
    array_release(&ledger->owners);
    array_release(&ledger->histories);
    array_release(&ledger->decisions);
    array_release(&ledger->outcomes);
    array_release(&ledger->moves);
    array_release(&ledger->rulings);
}
