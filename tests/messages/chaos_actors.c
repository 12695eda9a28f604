/* chaos_actors.c - the senders and consumers. They run in children, so they assert nothing. */
#include "tests/messages/chaos.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { ROLL_BACK_ONE_IN = 4, PAUSE_MS = 50, BETWEEN_SENDS_MS = 15, TIMEOUT_MS = 3000 };

const char *const queue_names[] = {"chaos-single", "chaos-shared", "chaos-witness"};

static troth_session *open_session(troth_tm **tm)
{
    troth_session *session;
    while (troth_open(NULL, tm, NULL) != TROTH_OK)
        test_sleep_ms(PAUSE_MS);
    if (troth_session_open(*tm, &session, NULL) != TROTH_OK)
        _exit(1);
    return session;
}

struct sending {
    int token;
    int key; /* Negative for none. */
    bool rolls_back;
    enum server work_at;
};

static troth_answer record(troth_session *session, void *context)
{
    const struct sending *sending = context;
    if (!session_run(session, sending->work_at, text("INSERT INTO chaos_sent VALUES (%d)", sending->token)))
        return TROTH_AGAIN;
    return sending->rolls_back ? TROTH_REFUSED : TROTH_DONE;
}

/* The key's row stays locked until the transaction ends, so places are given out in the order of commits. */
static long take_place(troth_session *session, enum server outbox, int key)
{
    troth_batch *batch;
    if (troth_batch_new(&batch, NULL) != TROTH_OK)
        return 0;
    troth_batch_add(batch, server_name(outbox),
                    text("UPDATE chaos_keys SET place = place + 1 WHERE k = %d", key), 1);
    troth_batch_add(batch, server_name(outbox), text("SELECT place FROM chaos_keys WHERE k = %d", key), 1);
    long place = troth_batch_run(session, batch, NULL) == TROTH_OK
                     ? strtol(troth_batch_value(batch, 1, 0, 0, NULL), NULL, 10)
                     : 0;
    troth_batch_free(batch);
    return place;
}

/* The body is the values of its row in chaos_effects. */
static troth_message message_of(const struct sending *sending, long place)
{
    const char *body = text("%d, %d, %ld", sending->token, sending->key, place);
    return (troth_message){.exchange = "chaos",
                           .routing_key = "sent",
                           .body = body,
                           .size = strlen(body),
                           .ordering_key = sending->key < 0 ? NULL : text("key %d", sending->key)};
}

static troth_result send_in_transaction(troth_session *session, enum server outbox, struct sending *sending)
{
    if (troth_begin(session, &(troth_options){.timeout_ms = TIMEOUT_MS}, NULL) != TROTH_OK)
        return TROTH_ROLLED_BACK;
    long place = take_place(session, outbox, sending->key);
    troth_message message = message_of(sending, place);
    if (place > 0 && troth_outbox_send(session, server_name(outbox), &message, NULL) == TROTH_OK &&
        record(session, sending) == TROTH_DONE)
        return troth_commit(session, NULL);
    (void)troth_rollback(session, NULL);
    return TROTH_ROLLED_BACK;
}

static troth_result send_staged(troth_session *session, enum server outbox, struct sending *sending)
{
    troth_staging staging = {
        .outbox = server_name(outbox), .resource = server_name(sending->work_at), .check_after_ms = 200};
    sending->key = -1;
    troth_message message = message_of(sending, 0);
    return troth_outbox_send_with(session, &staging, &message, record, sending, NULL);
}

void sender_live(struct board *board, unsigned seed)
{
    troth_tm *tm;
    troth_session *session = open_session(&tm);
    for (int token; (token = board->token_count++) < MOST_TOKENS;) {
        struct attempt *attempt = &board->attempts[token];
        enum server outbox = attempt->outbox = rand_r(&seed) % 2 == 0 ? ORDERS : BILLING;
        attempt->way = (enum way)(rand_r(&seed) % WAY_COUNT);
        struct sending sending = {token, (int)outbox * KEYS_PER_OUTBOX + rand_r(&seed) % KEYS_PER_OUTBOX,
                                  false, attempt->way == WAY_LOCAL ? outbox : other_server(outbox)};
        sending.rolls_back = rand_r(&seed) % ROLL_BACK_ONE_IN == 0;
        troth_result result = attempt->way == WAY_STAGED ? send_staged(session, outbox, &sending)
                                                         : send_in_transaction(session, outbox, &sending);
        attempt->told = result == TROTH_OK         ? TOLD_COMMITTED
                        : result == TROTH_IN_DOUBT ? TOLD_NOTHING
                                                   : TOLD_ROLLED_BACK;
        test_sleep_ms(rand_r(&seed) % (2 * BETWEEN_SENDS_MS));
    }
    _exit(1);
}

static bool add_effect(troth_session *session, enum server server, enum queue queue,
                       const troth_message *message)
{
    return session_run(session, server,
                       text("INSERT INTO chaos_effects (queue, token, k, place) VALUES (%d, %s)", queue,
                            (const char *)message->body));
}

static troth_answer handle_single(troth_session *session, const troth_message *message, void *unused)
{
    (void)unused;
    return add_effect(session, ORDERS, QUEUE_SINGLE, message) ? TROTH_DONE : TROTH_AGAIN;
}

static troth_answer handle_shared(troth_session *session, const troth_message *message, void *unused)
{
    (void)unused;
    return add_effect(session, ORDERS, QUEUE_SHARED, message) &&
                   add_effect(session, BILLING, QUEUE_SHARED, message)
               ? TROTH_DONE
               : TROTH_AGAIN;
}

static troth_inbox_options inbox_options(enum queue queue)
{
    bool single = queue == QUEUE_SINGLE;
    return (troth_inbox_options){.resource = server_name(single ? ORDERS : BILLING),
                                 .queue = queue_names[queue],
                                 .handle = single ? handle_single : handle_shared,
                                 .transaction.timeout_ms = TIMEOUT_MS,
                                 .retries = {.attempts = 1000, .longest_pause_ms = 200}};
}

void consumer_live(enum queue queue)
{
    troth_tm *tm;
    troth_inbox *inbox;
    troth_session *session = open_session(&tm);
    troth_inbox_options options = inbox_options(queue);
    if (troth_inbox_open(tm, &options, &inbox, NULL) != TROTH_OK)
        _exit(1);
    for (;;) {
        if (troth_inbox_work(inbox, session, 1000, NULL, NULL) != TROTH_OK)
            test_sleep_ms(PAUSE_MS);
    }
}
