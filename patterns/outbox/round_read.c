/* round_read.c - finding work, and reading a bounded amount of it. */
#include "patterns/outbox/round.h"
#include "patterns/queue.h"
#include "patterns/schema.h"
#include "tm/base/error.h"

#include <stdlib.h>
#include <string.h>

#define SMALL_CONTENT "4096" /* A larger one is read only once there is known to be room for it. */

enum column {
    COLUMN_ID,
    COLUMN_EXCHANGE,
    COLUMN_ROUTING_KEY,
    COLUMN_ORDERING_KEY,
    COLUMN_CONTENT,
    COLUMN_CONTENT_SIZE,
    COLUMN_SEQ,
    COLUMN_ATTEMPTS,
    COLUMN_STATE,
    COLUMN_IS_EARLY,
    COLUMN_SENT_AT,
    COLUMN_ASIDE_BEFORE
};

#define DUE_INDEX " {index troth_outbox_due}"
#define ASIDE_INDEX " {index troth_outbox_aside}"

/* MySQL reads a range of an index only between constants, so each lane is spelled out. */
#define FIRST_DUE(lane)                                                                      \
    " WHEN " #lane " THEN (SELECT due_at FROM troth_outbox" DUE_INDEX " WHERE lane = " #lane \
    " AND due_at >= 0 ORDER BY due_at LIMIT 1)"
#define POLL                                                                                      \
    "SELECT lane, CASE WHEN due_at <= {now} AND CASE lane" FIRST_DUE(0) FIRST_DUE(1) FIRST_DUE(2) \
        FIRST_DUE(3) " END <= {now} THEN 1 END FROM troth_outbox_lanes"
_Static_assert(OUTBOX_LANES == 4, "POLL names each lane");

#define READ                                                                                              \
    "SELECT id, exchange, routing_key, ordering_key,"                                                     \
    " CASE WHEN octet_length(content) <= " SMALL_CONTENT " THEN content END, octet_length(content), seq," \
    " attempts, state, CASE WHEN delay_ms > 0 AND sent_at + delay_ms > {now} THEN 1 END, sent_at + "      \
    "delay_ms, "
#define READ_ASIDE                                                                            \
    READ "0 FROM troth_outbox" DUE_INDEX " WHERE lane = ? AND due_at > 0 AND due_at <= {now}" \
         " ORDER BY due_at, seq LIMIT ?"
#define READ_FRESH                                                                                \
    READ "CASE WHEN ordering_key <> '' THEN (SELECT b.seq FROM troth_outbox b" ASIDE_INDEX        \
         " WHERE b.aside_key = o.ordering_key ORDER BY b.aside_key DESC, b.seq DESC LIMIT 1) END" \
         " FROM troth_outbox o" DUE_INDEX " WHERE lane = ? AND due_at = 0 ORDER BY due_at, seq LIMIT ?"

troth_result round_poll(struct db *db, bool ready[OUTBOX_LANES], troth_error *err)
{
    db_add(db, TROTH_ANY_ROWS, "{insist_on_indexes}");
    size_t poll = db_add(db, TROTH_ANY_ROWS, POLL);
    troth_result result = db_run(db, err);
    if (result == TROTH_OK && db_rows(db, poll) < OUTBOX_LANES)
        return fail_for_lost_rows(err, "troth_outbox_lanes");
    for (size_t row = 0; result == TROTH_OK && row < OUTBOX_LANES; row++)
        ready[(uint64_t)db_number(db, poll, row, 0) % OUTBOX_LANES] = db_number(db, poll, row, 1) != 0;
    return result;
}

static bool copy_message(struct entry *entry, const struct db *db, size_t statement, size_t row)
{
    const char *values[COLUMN_CONTENT + 1];
    size_t sizes[COLUMN_CONTENT + 1];
    size_t total = entry->content_size + 1;
    for (size_t i = 0; i <= COLUMN_CONTENT; i++) {
        values[i] = db_value(db, statement, row, i, &sizes[i]);
        total += i < COLUMN_CONTENT ? sizes[i] + 1 : 0;
    }
    char *at = entry->storage = malloc(total);
    if (at == NULL)
        return false;
    troth_message *message = &entry->message;
    const char **strings[] = {&message->id, &message->exchange, &message->routing_key,
                              &message->ordering_key};
    for (size_t i = 0; i < COLUMN_CONTENT; at += sizes[i++] + 1)
        *strings[i] = memcpy(at, values[i], sizes[i] + 1);
    entry->lacks_content = sizes[COLUMN_CONTENT] != entry->content_size;
    entry->content = memcpy(at, values[COLUMN_CONTENT], LESSER(sizes[COLUMN_CONTENT], entry->content_size));
    return true;
}

/* Add rows in order until the round is full, so that no key's messages have a gap. */
static bool add_entries(struct round *round, const struct db *db, size_t statement, bool are_aside)
{
    size_t rows = (size_t)db_rows(db, statement);
    for (size_t row = 0; row < rows && round->count < ROUND_CAPACITY && round->bytes < ROUND_BYTES; row++) {
        struct entry *entry = &round->entries[round->count];
        *entry = (struct entry){.seq = db_number(db, statement, row, COLUMN_SEQ),
                                .aside_before = db_number(db, statement, row, COLUMN_ASIDE_BEFORE),
                                .sent_s = db_number(db, statement, row, COLUMN_SENT_AT) / 1000,
                                .attempts = (unsigned)db_number(db, statement, row, COLUMN_ATTEMPTS),
                                .content_size = (size_t)db_number(db, statement, row, COLUMN_CONTENT_SIZE),
                                .is_aside = are_aside};
        if (db_number(db, statement, row, COLUMN_STATE) == OUTBOX_DROPPED)
            entry->outcome = OUTCOME_GONE;
        else if (db_number(db, statement, row, COLUMN_IS_EARLY) != 0)
            entry->outcome = OUTCOME_DELAYED;
        if (!copy_message(entry, db, statement, row))
            return false;
        round->bytes += entry->content_size;
        round->count++;
    }
    return true;
}

static troth_result read_entries(struct round *round, struct db *db, int lane, troth_error *err)
{
    db_add(db, TROTH_ANY_ROWS, "{insist_on_indexes}");
    size_t aside = db_add(db, TROTH_ANY_ROWS, READ_ASIDE);
    db_int(db, lane);
    db_int(db, ASIDE_PER_LANE);
    size_t fresh = db_add(db, TROTH_ANY_ROWS, READ_FRESH);
    db_int(db, lane);
    db_int(db, (int64_t)LESSER(round->share, ROUND_CAPACITY - round->count));
    troth_result result = db_run(db, err);
    if (result == TROTH_OK && !(add_entries(round, db, aside, true) && add_entries(round, db, fresh, false)))
        return error_no_memory(err);
    return result;
}

static int by_key_and_seq(const void *left, const void *right)
{
    const struct entry *a = left;
    const struct entry *b = right;
    int order = strcmp(a->message.ordering_key, b->message.ordering_key);
    return order != 0 ? order : COMPARE(a->seq, b->seq);
}

static void link_chains(struct round *round, size_t first)
{
    qsort(round->entries + first, round->count - first, sizeof round->entries[0], by_key_and_seq);
    for (size_t i = first + 1; i < round->count; i++) {
        struct entry *entry = &round->entries[i];
        const char *key = entry->message.ordering_key;
        entry->follows = key[0] != '\0' && strcmp(key, entry[-1].message.ordering_key) == 0;
    }
}

/* How many of a key's leading entries were set aside; 0 unless `start` is the first of its key. */
static size_t aside_run(const struct round *round, size_t start)
{
    const struct entry *entries = round->entries;
    size_t end = start;
    if (entries[start].follows || entries[start].message.ordering_key[0] == '\0')
        return 0;
    while (end < round->count && entries[end].is_aside && (end == start || entries[end].follows))
        end++;
    return end - start;
}

/* Hold each set-aside message that came due while an earlier one with its key is still waiting. */
static troth_result hold_after_gaps(struct round *round, struct db *db, size_t first, troth_error *err)
{
    size_t statement = 0;
    for (size_t i = first; i < round->count; i++) {
        if (aside_run(round, i) == 0)
            continue;
        if (db->has_run) {
            db_add(db, TROTH_ANY_ROWS, "{insist_on_indexes}");
            statement = db->count;
        }
        db_add(db, TROTH_ANY_ROWS,
               "SELECT seq FROM troth_outbox" ASIDE_INDEX
               " WHERE aside_key = ? ORDER BY aside_key, seq LIMIT ?");
        db_text_as_bytes(db, round->entries[i].message.ordering_key);
        db_int(db, (int64_t)aside_run(round, i));
    }
    troth_result result = db->has_run ? TROTH_OK : db_run(db, err);
    for (size_t i = first; i < round->count && result == TROTH_OK; i++) {
        size_t run = aside_run(round, i);
        for (size_t row = 0; row < run; row++) {
            if (db_number(db, statement, row, 0) != round->entries[i + row].seq)
                round->entries[i + row].outcome = OUTCOME_HELD;
        }
        statement += run > 0;
    }
    return result;
}

/* Hold whatever is behind a message that this round will not send. */
static void hold_followers(struct round *round, size_t first)
{
    for (struct entry *entry = round->entries + first; entry < round->entries + round->count; entry++) {
        const struct entry *before = entry->follows ? entry - 1 : NULL;
        if (entry->aside_before > (before == NULL ? 0 : before->seq) ||
            (before != NULL && (before->outcome == OUTCOME_HELD || before->outcome == OUTCOME_DELAYED)))
            entry->outcome = OUTCOME_HELD;
        round->chain_count += before == NULL && entry->outcome == OUTCOME_NONE;
    }
}

static bool wants_content(const struct entry *entry)
{
    return entry->lacks_content && entry->outcome == OUTCOME_NONE;
}

static troth_result read_large_contents(struct round *round, struct db *db, size_t first, troth_error *err)
{
    size_t statement = 0;
    for (const struct entry *entry = round->entries + first; entry < round->entries + round->count; entry++) {
        if (wants_content(entry)) {
            db_add(db, TROTH_ANY_ROWS, "SELECT content FROM troth_outbox WHERE seq = ?");
            db_int(db, entry->seq);
        }
    }
    troth_result result = db->has_run ? TROTH_OK : db_run(db, err);
    for (size_t i = first; i < round->count && result == TROTH_OK; i++) {
        struct entry *entry = &round->entries[i];
        size_t size;
        if (!wants_content(entry))
            continue;
        const char *content = db_value(db, statement++, 0, 0, &size);
        if (size == entry->content_size)
            memcpy(entry->content, content, size);
        else /* A relay that took the lane over has deleted it. */
            entry->outcome = OUTCOME_GONE;
    }
    return result;
}

troth_result round_take_lane(struct round *round, struct db *db, int lane, int64_t lease_ms, troth_error *err)
{
    static const struct queue_table table = {"troth_outbox_lanes", {"queue"}, "epoch"};
    const char queue[] = {(char)('0' + lane), '\0'};
    size_t first = round->count;
    int claim;
    troth_result result = queue_claim(db, &table, queue, lease_ms, &claim, err);
    if (claim == NOTHING_CLAIMED)
        return result;
    round->epochs[lane] = db_number(db, (size_t)claim, 0, 0);
    if ((result = read_entries(round, db, lane, err)) != TROTH_OK)
        return result;
    link_chains(round, first);
    if ((result = hold_after_gaps(round, db, first, err)) != TROTH_OK)
        return result;
    hold_followers(round, first);
    return read_large_contents(round, db, first, err);
}

void round_clear(struct round *round)
{
    for (struct entry *entry = round->entries; entry < round->entries + round->count; entry++) {
        free(entry->storage);
        free(entry->why);
        buffer_release(&entry->headers);
    }
    memset(round, 0, offsetof(struct round, entries));
}
