/* round_record.c - writing what became of a round's messages, in one transaction. */
#include "patterns/failure.h"
#include "patterns/outbox/content.h"
#include "patterns/outbox/round.h"
#include "patterns/queue.h"

#include <inttypes.h>

enum { LONGEST_LIST = 900 }; /* MariaDB plans a list of 1,000 as a join. */

#define WOKEN_AT_ONCE "100"
#define SET_ASIDE " SET aside_key = nullif(ordering_key, ''), "

/* Without the hint MySQL may scan a short table, and so wait for a sender's uncommitted row. */
#define BY_SEQ "troth_outbox FORCE INDEX (PRIMARY)"
#define HOLD SET_ASIDE "state = " STATE_HELD ", due_at = NULL"
#define DELAY SET_ASIDE "due_at = sent_at + delay_ms"

static const char *const changes[][2] = {
    [OUTCOME_GONE] = {"DELETE FROM troth_outbox", "DELETE troth_outbox FROM " BY_SEQ},
    [OUTCOME_HELD] = {"UPDATE troth_outbox" HOLD, "UPDATE " BY_SEQ HOLD},
    [OUTCOME_DELAYED] = {"UPDATE troth_outbox" DELAY, "UPDATE " BY_SEQ DELAY},
};

/* Change a list's worth of the entries with this outcome, from `*next` on. False if memory ran out. */
static bool add_change(const struct round *round, struct db *db, enum outcome outcome, size_t *next)
{
    struct buffer list = {0};
    struct buffer sql = {0};
    size_t listed = 0;
    for (; *next < round->count && listed < LONGEST_LIST; ++*next) {
        if (round->entries[*next].outcome == outcome)
            buffer_printf(&list, "%s%" PRId64, listed++ == 0 ? "" : ",", round->entries[*next].seq);
    }
    if (listed > 0 && !list.failed) {
        buffer_add_text(&sql, changes[outcome][db->dialect]);
        if (db->dialect == DIALECT_MYSQL)
            buffer_printf(&sql, " WHERE seq IN (%s)", list.data);
        else
            buffer_add_text(&sql, " WHERE seq = ANY (string_to_array(?, ',')::bigint[])");
        db_add(db, TROTH_ANY_ROWS, sql.failed ? "" : sql.data);
        if (db->dialect == DIALECT_POSTGRESQL)
            db_text(db, list.data);
    }
    bool added = !list.failed && !sql.failed;
    buffer_release(&list);
    buffer_release(&sql);
    return added;
}

static void add_failure(struct db *db, const struct entry *entry, const troth_retries *retries)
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

/* Only a few, so that the next failure has few to hold again. The last of them wakes more. */
static void add_waking(struct db *db, const char *key)
{
#define WAKE " SET state = " STATE_WAITING ", due_at = " DUE_AT_ONCE " WHERE "
#define FIRST_HELD "aside_key = ? AND state = " STATE_HELD " ORDER BY aside_key, seq LIMIT " WOKEN_AT_ONCE
    static const char *const wakings[] = {
        "UPDATE troth_outbox" WAKE "seq = ANY (ARRAY(SELECT seq FROM troth_outbox WHERE " FIRST_HELD "))",
        "UPDATE troth_outbox FORCE INDEX (troth_outbox_aside)" WAKE FIRST_HELD};
    db_add(db, TROTH_ANY_ROWS, wakings[db->dialect]);
    db_text_as_bytes(db, key);
}

static bool add_outcomes(const struct round *round, struct db *db, const troth_retries *retries)
{
    for (enum outcome outcome = OUTCOME_GONE; outcome <= OUTCOME_DELAYED; outcome++) {
        for (size_t next = 0; next < round->count;) {
            if (!add_change(round, db, outcome, &next))
                return false;
        }
    }
    for (size_t i = 0; i < round->count; i++) {
        if (round->entries[i].outcome == OUTCOME_FAILED)
            add_failure(db, &round->entries[i], retries);
        else if (frees_key(round, i))
            add_waking(db, round->entries[i].message.ordering_key);
    }
    return true;
}

troth_result round_record(const struct round *round, struct db *db, const troth_retries *retries,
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
    round_insist_on_indexes(db);
    if (!add_outcomes(round, db, retries))
        return fail_for_memory(err);
    troth_result result = db_commit(db, err);
    for (size_t i = 0; i < held && result == TROTH_ROLLED_BACK; i++) {
        if (db_rows(db, i) == 0)
            return TROTH_OK;
    }
    return result;
}
