#include "patterns/inbox/lanes.h"

#include "patterns/queue.h"
#include "tm/base/error.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

enum {
    LANES = 16, /* Part of the format, as is the hash. */
    MOST_FILLED_BYTES = 1 << 20,
    LEASE_MS = 2000,
    RENEWAL_PERIOD_MS = 500,
    SHORTEST_POLL_MS = 2,
    LONGEST_POLL_MS = 250
};

#define EVERY_LANE (((lane_set)1 << LANES) - 1)
#define OUR_ROW " WHERE queue = ? AND lane = ? AND epoch = ?"

static int lane_of(const struct arrival *arrival)
{
    const char *text = arrival->letter.key[0] != '\0' ? arrival->letter.key : arrival->letter.id;
    return (int)(XXH64(text, strlen(text), 0) % LANES);
}

/* One with a defect is in no lane, since it may be too large to store. */
static lane_set set_of(const struct arrival *arrival)
{
    return arrival->defect != NULL ? 0 : (lane_set)1 << lane_of(arrival);
}

static bool has_several(lane_set set)
{
    return (set & (set - 1)) != 0;
}

bool lanes_hold_back(const struct lanes *lanes, const struct arrival *arrival)
{
    return lanes->busy != 0 && (lanes->busy & set_of(arrival)) != 0;
}

static void bind_lane(struct db *db, const char *queue, int lane, int64_t epoch)
{
    char name[8];
    line_format(name, sizeof name, "%d", lane);
    db_text(db, queue);
    db_text(db, name);
    db_int(db, epoch);
}

static troth_result survey(struct lanes *lanes, const struct intake *intake, struct db *db,
                           bool *has_standbys, troth_error *err)
{
    size_t rows = db_add(db, TROTH_ANY_ROWS, "SELECT lane FROM troth_inbox_lanes WHERE queue = ?");
    db_text(db, intake->queue);
    size_t standbys = intake_ask_for_standbys(intake, db);
    troth_result result = db_run(db, err);
    if (result != TROTH_OK)
        return result;
    *has_standbys = db_rows(db, standbys) > 0;
    lanes->busy = 0;
    for (size_t row = 0; row < (size_t)db_rows(db, rows); row++)
        lanes->busy |= (lane_set)1 << (uint64_t)db_number(db, rows, row, 0) % LANES;
    return TROTH_OK;
}

/* What is to go in one lane's row. */
struct filling {
    struct buffer messages;
    int count;
    size_t statement;
};

static void pack(struct filling fillings[LANES], const struct arrivals *arrivals, lane_set free_lanes)
{
    size_t bytes = 0;
    for (const struct arrival *at = arrivals->first; at != NULL; at = at->next) {
        const struct letter *letter = &at->letter;
        if ((set_of(at) & free_lanes) == 0)
            continue;
        if (bytes > 0 && bytes + letter->packed.size > MOST_FILLED_BYTES)
            return;
        struct filling *filling = &fillings[lane_of(at)];
        buffer_add_number(&filling->messages, at->is_redelivered, 1);
        content_add_text(&filling->messages, letter->id, sizeof letter->id);
        buffer_add_number(&filling->messages, letter->packed.size, 4);
        buffer_add(&filling->messages, letter->packed.data, letter->packed.size);
        filling->count++;
        bytes += letter->packed.size;
    }
}

/* The epoch starts at random, so that a late holder of a lane's earlier row cannot delete this one. */
static troth_result store(struct filling fillings[LANES], const char *queue, struct db *db, troth_error *err)
{
    for (int lane = 0; lane < LANES; lane++) {
        if (fillings[lane].messages.failed)
            return error_no_memory(err);
    }
    for (int lane = 0; lane < LANES; lane++) {
        struct filling *filling = &fillings[lane];
        if (filling->count == 0)
            continue;
        filling->statement =
            db_add(db, TROTH_ANY_ROWS,
                   "{insert_new} INTO troth_inbox_lanes (queue, lane, epoch, message_count, messages, due_at)"
                   " VALUES (?, ?, ?, ?, ?, {now}) {if_absent}");
        bind_lane(db, queue, lane, (int64_t)(os_random() >> 2));
        db_int(db, filling->count);
        db_bytes(db, filling->messages.data, filling->messages.size);
    }
    return db_commit(db, err);
}

/* Whoever deals with the stored messages may make their keys wait, so the rest must be checked again. */
static troth_result hand_out(struct lanes *lanes, struct intake *intake, struct db *db, troth_error *err)
{
    struct filling fillings[LANES] = {0};
    pack(fillings, &intake->arrivals, ~lanes->busy);
    troth_result result = store(fillings, intake->queue, db, err);
    for (int lane = 0; lane < LANES; lane++) {
        lanes->busy |= (lane_set)(fillings[lane].count > 0) << lane;
        buffer_release(&fillings[lane].messages);
    }
    for (struct arrival *at = intake->arrivals.first, *next; at != NULL; at = next) {
        struct filling *filling = &fillings[lane_of(at)];
        next = at->next;
        at->key_state = KEY_UNCHECKED;
        if (result == TROTH_OK && at->defect == NULL && filling->count-- > 0 &&
            db_rows(db, filling->statement) == 1) {
            consumer_acknowledge(&intake->link, at, ACK_ONLY);
            arrivals_remove(&intake->arrivals, at);
        }
    }
    lanes->next_claim_ms = 0;
    lanes->last_found_ms = os_now_ms();
    return result;
}

/* The messages of a single lane cannot be handled side by side, so the reader keeps them. */
troth_result lanes_fill(struct lanes *lanes, struct intake *intake, struct db *db, troth_error *err)
{
    lane_set wanted = 0;
    bool has_standbys = false;
    if (lanes->reading != intake->readings) /* Another reader may have filled any of them. */
        lanes->busy = EVERY_LANE;
    lanes->reading = intake->readings;
    for (const struct arrival *at = intake->arrivals.first; at != NULL; at = at->next)
        wanted |= set_of(at);
    if (lanes->busy == 0 && !has_several(wanted))
        return TROTH_OK;
    troth_result result = survey(lanes, intake, db, &has_standbys, err);
    return has_standbys && has_several(wanted & ~lanes->busy) ? hand_out(lanes, intake, db, err) : result;
}

static troth_result unpack_one(struct reader *in, struct arrival *arrival, troth_error *err)
{
    struct letter *letter = &arrival->letter;
    arrival->is_redelivered |= reader_number(in, 1) != 0;
    (void)snprintf(letter->id, sizeof letter->id, "%s", content_take_text(in));
    size_t size = reader_number(in, 4);
    const char *packed = reader_take(in, size);
    if (!in->failed)
        buffer_add(&letter->packed, packed, size);
    if (letter_unpack(letter))
        return consumer_read_properties(letter, err);
    return error_set(err, TROTH_ERESOURCE, "a row of troth_inbox_lanes is damaged, or memory ran out");
}

static troth_result unpack(struct arrivals *arrivals, struct reader in, bool was_claimed_before,
                           troth_error *err)
{
    troth_result result = TROTH_OK;
    while (in.left > 0 && result == TROTH_OK) {
        struct arrival *arrival = calloc(1, sizeof *arrival);
        if (arrival == NULL)
            return error_no_memory(err);
        arrival->is_redelivered = was_claimed_before;
        result = unpack_one(&in, arrival, err);
        arrivals_add(arrivals, arrival);
    }
    return result;
}

static void forget_claim(struct lanes *lanes)
{
    arrivals_clear(&lanes->arrivals);
    lanes->epoch = 0;
}

/* An inbox looks less often as the time since it last found a row grows. */
troth_result lanes_claim(struct lanes *lanes, const char *queue, struct db *db, troth_error *err)
{
    enum { LANE, EPOCH, ATTEMPTS, MESSAGES };
    static const struct queue_table table = {
        "troth_inbox_lanes", {"queue", "lane"}, "lane, epoch, attempts, messages"};
    int64_t now_ms = os_now_ms();
    if (lanes->epoch != 0 || now_ms < lanes->next_claim_ms)
        return TROTH_OK;
    int claimed;
    troth_result result = queue_claim(db, &table, queue, LEASE_MS, &claimed, err);
    if (claimed == NOTHING_CLAIMED) {
        int64_t pause_ms = SHORTEST_POLL_MS + (now_ms - lanes->last_found_ms) / 4;
        lanes->next_claim_ms = now_ms + LESSER(pause_ms, LONGEST_POLL_MS);
        return result;
    }
    struct reader in = {0};
    in.at = db_value(db, (size_t)claimed, 0, MESSAGES, &in.left);
    lanes->lane = (int)db_number(db, (size_t)claimed, 0, LANE);
    lanes->epoch = db_number(db, (size_t)claimed, 0, EPOCH);
    lanes->next_renewal_ms = now_ms + RENEWAL_PERIOD_MS;
    result = unpack(&lanes->arrivals, in, db_number(db, (size_t)claimed, 0, ATTEMPTS) > 1, err);
    if (result != TROTH_OK)
        forget_claim(lanes);
    return result;
}

troth_result lanes_keep(struct lanes *lanes, const char *queue, struct db *db, troth_error *err)
{
    bool is_finished = lanes->arrivals.count == 0;
    int64_t now_ms = os_now_ms();
    if (lanes->epoch == 0 || (!is_finished && now_ms < lanes->next_renewal_ms))
        return TROTH_OK;
    if (is_finished) {
        db_add(db, TROTH_ANY_ROWS, "{delete_by_key troth_inbox_lanes}" OUR_ROW);
    } else {
        db_add(db, TROTH_ANY_ROWS, "UPDATE troth_inbox_lanes SET due_at = {now} + ?" OUR_ROW);
        db_int(db, LEASE_MS);
    }
    bind_lane(db, queue, lanes->lane, lanes->epoch);
    troth_result result = db_commit(db, err);
    if (result != TROTH_OK)
        return result;
    if (is_finished || db_rows(db, 0) == 0)
        forget_claim(lanes);
    lanes->next_renewal_ms = now_ms + RENEWAL_PERIOD_MS;
    lanes->last_found_ms = now_ms;
    return TROTH_OK;
}

void lanes_add_lock(const struct lanes *lanes, const char *queue, struct db *db)
{
    db_add(db, TROTH_ANY_ROWS, "SELECT 1 FROM troth_inbox_lanes {index PRIMARY}" OUR_ROW " FOR UPDATE");
    bind_lane(db, queue, lanes->lane, lanes->epoch);
}
