/* relay.c - rounds of claiming lanes, publishing their messages in waves, and recording what came of it. */
#include "patterns/content.h"
#include "patterns/outbox/round.h"
#include "patterns/outbox/staged.h"
#include "patterns/retries.h"
#include "patterns/schema.h"
#include "tm/base/error.h"
#include "xa/base/os.h"
#include "xa/base/unwind.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum {
    TIMEOUT_MS = 3000,
    LONGEST_TIMEOUT_MS = 3600 * 1000,
    LEASE_MARGIN_MS = 1000,
    WAVES_MS = 250, /* No later wave starts, so that a long run of one key does not keep others waiting. */
    CHECK_BACK_PERIOD_MS = 500,
    WIDE_ENOUGH = 500, /* With this many to send at once, the other lanes are left to other relays. */
    WIDE_SHARE = ROUND_CAPACITY / 2,
    NARROW_SHARE = ROUND_CAPACITY / OUTBOX_LANES
};

struct troth_relay {
    char resource[TROTH_NAME_SIZE];
    troth_backoff retries;
    int64_t timeout_ms;
    struct destination *destination;
    bool schema_checked;
    bool was_wide; /* One lane filled the last round. */
    int next_lane;
    int64_t next_check_back_ms;
    struct round round;
    struct delivery wave[ROUND_CAPACITY];
    size_t wave_entries[ROUND_CAPACITY];
};

static troth_result check_options(const troth_relay_options *options, troth_error *err)
{
    if (options->version != 0)
        return error_set(err, TROTH_EUSAGE,
                         "the relay's options have a `version` that is not 0; zero them first");
    if (options->timeout_ms < 0 || options->timeout_ms > LONGEST_TIMEOUT_MS)
        return error_set(err, TROTH_EUSAGE,
                         "a relay's timeout must be from 1 ms to an hour, or 0 for the default");
    if (options->url == NULL)
        return error_set(err, TROTH_ECONFIG,
                         "a relay needs a destination; add `broker = amqp://HOST` to [troth]");
    return retries_check(options->retries, err);
}

troth_result troth_relay_open(troth_tm *tm, const char *resource, const troth_relay_options *options,
                              troth_relay **out, troth_error *err)
{
    HOLD_CANCELLATION;
    troth_relay_options given = options != NULL ? *options : (troth_relay_options){0};
    *out = NULL;
    if (tm == NULL)
        return error_set(err, TROTH_EUSAGE, "the manager is NULL; check the result of troth_open()");
    /* The password callback knows only the configured broker, whose password must go to no other. */
    struct broker broker =
        given.url == NULL ? configured_broker(troth_tm_config(tm)) : (struct broker){.url = given.url};
    given.url = broker.url;
    troth_result result = db_check_resource(troth_tm_config(tm), resource, err);
    if (result != TROTH_OK || (result = check_options(&given, err)) != TROTH_OK)
        return result;
    troth_relay *relay = calloc(1, sizeof *relay);
    if (relay == NULL)
        return error_no_memory(err);
    line_format(relay->resource, sizeof relay->resource, "%s", resource);
    relay->retries = retries_completed(given.retries);
    relay->timeout_ms = given.timeout_ms != 0 ? given.timeout_ms : TIMEOUT_MS;
    bool is_http = strncasecmp(given.url, "http", strlen("http")) == 0;
    result = (is_http ? http_destination_create : amqp_destination_create)(broker, &relay->destination, err);
    if (result == TROTH_OK)
        *out = relay;
    else
        free(relay);
    return result;
}

void troth_relay_close(troth_relay *relay)
{
    HOLD_CANCELLATION;
    if (relay == NULL)
        return;
    relay->destination->destroy(relay->destination);
    free(relay);
}

static void fail_entry(struct round *round, size_t index, const char *why)
{
    round->entries[index].outcome = OUTCOME_FAILED;
    round->entries[index].why = strdup(why);
    while (++index < round->count && round->entries[index].follows)
        round->entries[index].outcome = OUTCOME_HELD;
}

/* Fill the wave with the first unsent message of each key. */
static size_t gather_wave(troth_relay *relay)
{
    struct round *round = &relay->round;
    size_t count = 0;
    for (size_t i = 0; i < round->count; i++) {
        struct entry *entry = &round->entries[i];
        if (entry->outcome != OUTCOME_NONE || (entry->follows && entry[-1].outcome != OUTCOME_GONE))
            continue;
        if (!content_unpack(entry->content, entry->content_size, &entry->message, &entry->headers)) {
            fail_entry(round, i, "its stored content cannot be read");
            continue;
        }
        entry->message.sequence = (uint64_t)entry->seq;
        relay->wave[count] =
            (struct delivery){.message = entry->message, .outbox = relay->resource, .sent_s = entry->sent_s};
        relay->wave_entries[count++] = i;
    }
    return count;
}

static troth_result publish(troth_relay *relay, size_t *published, troth_error *err)
{
    int64_t began_ms = os_now_ms();
    struct fault fault;
    for (size_t count; (count = gather_wave(relay)) > 0;) {
        bool is_up = relay->destination->deliver(relay->destination, relay->wave, count,
                                                 began_ms + relay->timeout_ms, &fault);
        for (size_t i = 0; i < count; i++) {
            if (relay->wave[i].fate == DELIVERY_CONFIRMED) {
                relay->round.entries[relay->wave_entries[i]].outcome = OUTCOME_GONE;
                ++*published;
            } else if (relay->wave[i].fate == DELIVERY_FAILED) {
                fail_entry(&relay->round, relay->wave_entries[i], relay->wave[i].why);
            }
        }
        if (!is_up) {
            fault.kind = FAULT_TRANSIENT;
            return error_from_fault(err, TROTH_ERESOURCE, NULL, &fault);
        }
        if (os_now_ms() - began_ms >= LESSER(WAVES_MS, relay->timeout_ms / 4))
            break;
    }
    return TROTH_OK;
}

/* Leave fresh whatever follows a message that stays fresh. If it were set aside, it could come due first. */
static void keep_unsent_fresh(struct round *round)
{
    for (struct entry *entry = round->entries; entry < round->entries + round->count; entry++) {
        if (entry->follows && !entry[-1].is_aside && entry[-1].outcome == OUTCOME_NONE)
            entry->outcome = OUTCOME_NONE;
    }
}

static bool has_room(const struct round *round)
{
    return round->chain_count < WIDE_ENOUGH && round->count < ROUND_CAPACITY && round->bytes < ROUND_BYTES;
}

/* Each round starts after the last lane taken, so that a busy one starves no other. */
static troth_result take_lanes(troth_relay *relay, struct db *db, troth_error *err)
{
    struct round *round = &relay->round;
    bool ready[OUTBOX_LANES] = {false};
    troth_result result = round_poll(db, ready, err);
    round->share = relay->was_wide ? WIDE_SHARE : NARROW_SHARE;
    for (int i = 0; i < OUTBOX_LANES && result == TROTH_OK && has_room(round); i++) {
        int lane = relay->next_lane;
        relay->next_lane = (lane + 1) % OUTBOX_LANES;
        if (ready[lane])
            result = round_take_lane(round, db, lane, relay->timeout_ms + LEASE_MARGIN_MS, err);
    }
    relay->was_wide = round->chain_count >= WIDE_ENOUGH;
    return result;
}

static troth_result run_round(troth_relay *relay, struct db *db, bool *worked, size_t *published,
                              troth_error *err)
{
    troth_result result = take_lanes(relay, db, err);
    *worked = *worked || relay->round.count > 0;
    if (result == TROTH_OK) {
        result = publish(relay, published, err);
        keep_unsent_fresh(&relay->round);
    } else { /* What was read may be incomplete, so only the lanes are given back. */
        for (size_t i = 0; i < relay->round.count; i++)
            relay->round.entries[i].outcome = OUTCOME_NONE;
    }
    troth_result recorded = round_record(&relay->round, db, &relay->retries, result == TROTH_OK ? err : NULL);
    round_clear(&relay->round);
    return result != TROTH_OK ? result : recorded;
}

/* Settle overdue staged messages. This alternates with rounds while it finds some, and pauses on a failure.
 */
static troth_result check_back(troth_relay *relay, struct db *db, bool *worked, troth_error *err)
{
    const troth_config *config = troth_tm_config(troth_session_tm(db->session));
    troth_result result = TROTH_OK;
    const char *name;
    if (os_now_ms() < relay->next_check_back_ms)
        return result;
    if (relay->destination->idle != NULL)
        relay->destination->idle(relay->destination);
    for (size_t i = 0; (name = troth_config_resource(config, i)) != NULL; i++) {
        bool found = false;
        if (troth_config_has_patterns(config, name) &&
            staged_check_back(db, name, &relay->retries, &found, err) != TROTH_OK) {
            result = err->code;
            if (!found) /* It is the outbox itself that cannot be reached. */
                break;
        }
        *worked = *worked || found;
    }
    if (result != TROTH_OK || !*worked)
        relay->next_check_back_ms = os_now_ms() + CHECK_BACK_PERIOD_MS;
    return result;
}

static troth_result work(troth_relay *relay, struct db *db, int64_t wait_ms, size_t *published,
                         troth_error *err)
{
    int64_t began_ms = os_now_ms();
    for (bool worked = false;;) {
        troth_error unsettled;
        troth_result checked = check_back(relay, db, &worked, &unsettled);
        troth_result result = run_round(relay, db, &worked, published, err);
        if (result == TROTH_OK)
            result = error_pass_on(checked, &unsettled, err);
        int64_t left_ms = wait_ms - (os_now_ms() - began_ms);
        if (result != TROTH_OK || worked || left_ms <= 0)
            return result;
        unwind_if_cancelled();
        os_sleep_ms(LESSER(db->dialect->poll_period_ms, left_ms));
    }
}

troth_result troth_relay_work(troth_relay *relay, troth_session *session, int64_t wait_ms, size_t *published,
                              troth_error *err)
{
    CANCELLATION_POINT;
    ON_LEAVING(db_close) struct db db = {0};
    troth_error failure;
    size_t count = 0;
    if (published != NULL)
        *published = 0;
    if (relay == NULL)
        return error_set(err, TROTH_EUSAGE, "the relay is NULL; check the result of troth_relay_open()");
    if (troth_in_transaction(session))
        return error_set(err, TROTH_EUSAGE,
                         "a transaction is open; end it first, or give the relay its own session");
    troth_result result = db_open(&db, session, relay->resource, &failure);
    if (result == TROTH_OK && !relay->schema_checked)
        relay->schema_checked = (result = schema_check(&db, &outbox_schema, &failure)) == TROTH_OK;
    if (result == TROTH_OK)
        result = work(relay, &db, wait_ms, &count, &failure);
    if (published != NULL)
        *published = count;
    return error_pass_on(result, &failure, err);
}
