/* chaos_audit.c - the senders' rows say what committed; the effects must match them, token by token. */
#include "tests/messages/broker.h"
#include "tests/messages/chaos.h"

#include <stdlib.h>

enum { PATIENCE_MS = 90000 };

static const struct {
    enum server server;
    enum queue queue;
} effects[] = {{ORDERS, QUEUE_SINGLE}, {ORDERS, QUEUE_SHARED}, {BILLING, QUEUE_SHARED}};
enum { EFFECT_COUNT = sizeof effects / sizeof effects[0] };

static bool is_empty(struct bank *bank, enum server outbox)
{
    troth_outbox_summary summary;
    assert_result(troth_outbox_summarize(bank->session, server_name(outbox), &summary, &bank->err), TROTH_OK,
                  &bank->err);
    assert_int_equal(summary.parked, 0);
    return summary.backlog + summary.staged == 0;
}

static bool has_settled(struct bank *bank)
{
    static const char count_sent[] = "SELECT count(*) FROM chaos_sent";
    test_sleep_ms(100);
    if (prepared_count() > 0 || !is_empty(bank, ORDERS) || !is_empty(bank, BILLING))
        return false;
    long long sent = server_number(ORDERS, count_sent) + server_number(BILLING, count_sent);
    for (size_t i = 0; i < EFFECT_COUNT; i++) {
        if (server_number(effects[i].server,
                          text("SELECT count(DISTINCT token) FROM chaos_effects WHERE queue = %d",
                               effects[i].queue)) < sent)
            return false;
    }
    /* A stray or repeated message may be queued behind the last that was due. */
    return broker_count(queue_names[QUEUE_SINGLE]) + broker_count(queue_names[QUEUE_SHARED]) == 0;
}

/* Add 1 to `counts` for each token that the query returns. */
static void tally(struct bank *bank, enum server server, const char *sql, int *counts)
{
    troth_batch *batch;
    assert_result(troth_batch_new(&batch, &bank->err), TROTH_OK, &bank->err);
    troth_batch_add(batch, server_name(server), sql, TROTH_ANY_ROWS);
    assert_result(troth_batch_autocommit(bank->session, batch, &bank->err), TROTH_OK, &bank->err);
    for (size_t row = 0; row < (size_t)troth_batch_rows(batch, 0); row++)
        counts[strtol(troth_batch_value(batch, 0, row, 0, NULL), NULL, 10)]++;
    troth_batch_free(batch);
}

static void check_senders(const struct board *board, const int *sent)
{
    int counts[2][WAY_COUNT][2] = {0};
    for (int token = 0; token < board->token_count; token++) {
        const struct attempt *attempt = &board->attempts[token];
        if (attempt->told != TOLD_NOTHING && sent[token] != (attempt->told == TOLD_COMMITTED))
            fail_msg("the sender of token %d, in way %d, was told wrongly", token, attempt->way);
        counts[attempt->outbox][attempt->way][sent[token] > 0]++;
    }
    EACH_SERVER (outbox) {
        for (enum way way = 0; way < WAY_COUNT; way++) {
            static const char *const names[] = {"local", "two-phase", "staged"};
            const int *count = counts[outbox][way];
            print_message("outbox in %s, %s: %d committed, %d not\n", server_name(outbox), names[way],
                          count[1], count[0]);
            assert_true(count[0] > 0 && count[1] > 0);
        }
    }
}

static void check_effects(struct bank *bank, const struct board *board, const int *sent)
{
    for (size_t i = 0; i < EFFECT_COUNT; i++) {
        int *seen = test_calloc((size_t)board->token_count, sizeof *seen);
        tally(bank, effects[i].server,
              text("SELECT token FROM chaos_effects WHERE queue = %d", effects[i].queue), seen);
        for (int token = 0; token < board->token_count; token++) {
            if (seen[token] != sent[token])
                fail_msg("token %d (outbox in %s, way %d) committed %d times, and took effect %d times from "
                         "queue %d",
                         token, server_name(board->attempts[token].outbox), board->attempts[token].way,
                         sent[token], seen[token], effects[i].queue);
        }
        test_free(seen);
        assert_int_equal(server_number(effects[i].server,
                                       text("SELECT count(*) FROM (SELECT place, row_number() OVER"
                                            " (PARTITION BY k ORDER BY turn) AS taken FROM chaos_effects"
                                            " WHERE queue = %d AND k >= 0) keyed WHERE place <> taken",
                                            effects[i].queue)),
                         0);
    }
}

/* A repeat is allowed, but no message may first appear before the one that committed ahead of it. */
static void check_order(void)
{
    static struct fetched messages[500];
    long reached[2 * KEYS_PER_OUTBOX] = {0};
    int repeats = 0;
    for (size_t count; (count = broker_fetch(queue_names[QUEUE_WITNESS], messages, 500)) > 0;) {
        for (size_t i = 0; i < count; i++) {
            char *rest;
            long key = strtol(strchr(messages[i].body, ',') + 1, &rest, 10);
            long place = strtol(rest + 1, NULL, 10);
            if (key < 0)
                continue;
            if (place > reached[key] + 1)
                fail_msg("key %ld: message %ld came straight after %ld", key, place, reached[key]);
            if (place > reached[key])
                reached[key] = place;
            else
                repeats++;
        }
    }
    for (int key = 0; key < 2 * KEYS_PER_OUTBOX; key++)
        assert_int_equal(reached[key], server_number(key < KEYS_PER_OUTBOX ? ORDERS : BILLING,
                                                     text("SELECT place FROM chaos_keys WHERE k = %d", key)));
    print_message("messages with a key that were published again: %d\n", repeats);
}

void audit(struct bank *bank, const struct board *board)
{
    bool settled = false;
    for (int64_t give_up_ms = test_now_ms() + PATIENCE_MS; !settled && test_now_ms() < give_up_ms;)
        settled = has_settled(bank);
    int *sent = test_calloc((size_t)board->token_count, sizeof *sent);
    EACH_SERVER (server)
        tally(bank, server, "SELECT token FROM chaos_sent", sent);
    check_senders(board, sent);
    check_effects(bank, board, sent);
    check_order();
    assert_true(settled);
    test_free(sent);
}
