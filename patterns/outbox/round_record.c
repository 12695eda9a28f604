/* round_record.c - writing what became of a round's messages, in one transaction. */
#include "patterns/content.h"
#include "patterns/outbox/round.h"
#include "patterns/retries.h"
#include "tm/base/error.h"

#include <inttypes.h>

#define WOKEN_AT_ONCE "100"
#define SET_ASIDE " SET aside_key = nullif(ordering_key, ''), "
#define HOLD SET_ASIDE "state = " STATE_HELD ", due_at = NULL"
#define DELAY SET_ASIDE "due_at = sent_at + delay_ms"

static const char *const changes[] = {
    [OUTCOME_GONE] = "{delete_listed troth_outbox|seq}",
    [OUTCOME_HELD] = "{update_listed troth_outbox|seq|" HOLD "}",
    [OUTCOME_DELAYED] = "{update_listed troth_outbox|seq|" DELAY "}",
};

/* One statement for all the entries with this outcome. False if memory ran out. */
static bool add_change(const struct round *round, struct db *db, enum outcome outcome)
{
    struct buffer list = {0};
    for (const struct entry *entry = round->entries; entry < round->entries + round->count; entry++) {
        if (entry->outcome == outcome)
            buffer_printf(&list, "%s%" PRId64, list.size == 0 ? "" : ",", entry->seq);
    }
    bool listed = !list.failed;
    if (listed && list.size > 0) {
        db_add(db, TROTH_ANY_ROWS, changes[outcome]);
        db_text(db, list.data);
    }
    buffer_release(&list);
    return listed;
}

static void add_failure(struct db *db, const struct entry *entry, const troth_backoff *retries)
{
#define FAIL "UPDATE troth_outbox" SET_ASIDE "attempts = attempts + 1, "
    if (entry->attempts + 1 >= retries->attempts) {
        db_add(db, TROTH_ANY_ROWS, FAIL "state = " STATE_PARKED ", due_at = NULL, error = ? WHERE seq = ?");
    } else {
        db_add(db, TROTH_ANY_ROWS, FAIL "due_at = {now} + ?, error = ? WHERE seq = ?");
        db_int(db, retries_pause_ms(retries, entry->attempts + 1));
    }
    db_text_as_bytes(db, or_empty(entry->why));
    db_int(db, entry->seq);
}

/* Whether held messages may be left with nothing before them, now that this one is gone. */
static bool frees_key(const struct round *round, size_t index)
{
    const struct entry *entry = &round->entries[index];
    bool has_next = index + 1 < round->count && entry[1].follows;
    return entry->outcome == OUTCOME_GONE && entry->is_aside && entry->message.ordering_key[0] != '\0' &&
           (!has_next || entry[1].outcome == OUTCOME_HELD || !entry[1].is_aside);
}

/* Wake only a few held messages, so that another failure has few to hold again. The last one wakes more. */
static void add_waking(struct db *db, const char *key)
{
    db_add(db, TROTH_ANY_ROWS,
           "{update_first troth_outbox {index troth_outbox_aside}|seq"
           "|SET state = " STATE_WAITING ", due_at = " DUE_AT_ONCE "|aside_key = ? AND state = " STATE_HELD
           " ORDER BY aside_key, seq LIMIT " WOKEN_AT_ONCE "}");
    db_text_as_bytes(db, key);
}

static bool add_outcomes(const struct round *round, struct db *db, const troth_backoff *retries)
{
    for (enum outcome outcome = OUTCOME_GONE; outcome <= OUTCOME_DELAYED; outcome++) {
        if (!add_change(round, db, outcome))
            return false;
    }
    for (size_t i = 0; i < round->count; i++) {
        if (round->entries[i].outcome == OUTCOME_FAILED)
            add_failure(db, &round->entries[i], retries);
        else if (frees_key(round, i))
            add_waking(db, round->entries[i].message.ordering_key);
    }
    return true;
}

troth_result round_record(const struct round *round, struct db *db, const troth_backoff *retries,
                          troth_error *err)
{
    size_t held = 0;
    for (int lane = 0; lane < OUTBOX_LANES; lane++) {
        if (round->epochs[lane] == 0)
            continue;
        db_add(db, 1, "UPDATE troth_outbox_lanes SET due_at = 0, attempts = 0 WHERE queue = ? AND epoch = ?");
        db_text(db, (char[]){(char)('0' + lane), '\0'});
        db_int(db, round->epochs[lane]);
        held++;
    }
    if (held == 0)
        return TROTH_OK;
    db_add(db, TROTH_ANY_ROWS, "{insist_on_indexes}");
    if (!add_outcomes(round, db, retries))
        return error_no_memory(err);
    troth_result result = db_commit(db, err);
    for (size_t i = 0; i < held && result == TROTH_ROLLED_BACK; i++) {
        if (db_rows(db, i) == 0)
            return TROTH_OK;
    }
    return result;
}
