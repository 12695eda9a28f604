/*
 * A saga with no coordinator. Each service takes an event from its inbox, changes its own table, and puts the
 * next event in its outbox, all in one local transaction. An event's body is "ORDER QUANTITY".
 *
 * choreography order|stock|account     be that service until it is killed
 * choreography place ORDER QUANTITY    place an order
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <troth/patterns.h>
#include <unistd.h>

enum parameter { ORDER, QUANTITY };

static const struct reaction {
    const char *service;
    const char *resource;
    const char *event;
    const char *sql;
    enum parameter parameter;
    const char *if_done;    /* The next event, if there is one, */
    const char *if_refused; /* and the one for when no row matches. */
} reactions[] = {
    {"customer", "orders", "", "INSERT INTO purchases VALUES ($1, 'placed')", ORDER, "order.placed", NULL},
    {"stock", "orders", "order.placed",
     "UPDATE stock SET available = available - $1 WHERE item = 'widget' AND available >= $1", QUANTITY,
     "stock.reserved", "stock.refused"},
    {"account", "billing", "stock.reserved",
     "UPDATE wallets, (SELECT 20 * ? AS price) p SET available = available - price WHERE available >= price",
     QUANTITY, "account.charged", "account.refused"},
    /* The compensation. */
    {"stock", "orders", "account.refused",
     "UPDATE stock SET available = available + $1 WHERE item = 'widget'", QUANTITY, "stock.released", NULL},
    {"order", "orders", "account.charged", "UPDATE purchases SET state = 'paid' WHERE id = $1", ORDER, NULL,
     NULL},
    {"order", "orders", "stock.refused", "UPDATE purchases SET state = 'no stock' WHERE id = $1", ORDER, NULL,
     NULL},
    {"order", "orders", "stock.released", "UPDATE purchases SET state = 'no money' WHERE id = $1", ORDER,
     NULL, NULL},
};
enum { REACTION_COUNT = sizeof reactions / sizeof reactions[0] };

static troth_result react(troth_session *session, const struct reaction *reaction, const char *body,
                          troth_error *err)
{
    char *rest;
    long order = strtol(body, &rest, 10);
    troth_batch *batch;
    troth_result result = troth_batch_new(&batch, err);
    troth_batch_int(batch, troth_batch_add(batch, reaction->resource, reaction->sql, TROTH_ANY_ROWS), 1,
                    reaction->parameter == ORDER ? order : strtol(rest, NULL, 10));
    if (result == TROTH_OK)
        result = troth_batch_run(session, batch, err);
    const char *next = troth_batch_rows(batch, 0) == 1 ? reaction->if_done : reaction->if_refused;
    troth_batch_free(batch);
    if (result != TROTH_OK || next == NULL)
        return result;
    troth_message event = {.exchange = "shop", .routing_key = next, .body = body, .size = strlen(body)};
    return troth_outbox_send(session, reaction->resource, &event, err);
}

static troth_answer handle(troth_session *session, const troth_message *event, void *service)
{
    fprintf(stderr, "  the %s service hears %s\n", (const char *)service, event->routing_key);
    for (const struct reaction *each = reactions; each < reactions + REACTION_COUNT; each++) {
        if (strcmp(each->service, service) == 0 && strcmp(each->event, event->routing_key) == 0)
            return react(session, each, event->body, NULL) == TROTH_OK ? TROTH_DONE : TROTH_AGAIN;
    }
    return TROTH_REFUSED;
}

static troth_result serve(troth_tm *tm, troth_session *session, char *service, troth_error *err)
{
    troth_inbox_options options = {.queue = service, .handle = handle, .context = service};
    troth_binding bindings[REACTION_COUNT];
    size_t count = 0;
    for (const struct reaction *each = reactions; each < reactions + REACTION_COUNT; each++) {
        if (strcmp(each->service, service) == 0) {
            options.resource = each->resource;
            bindings[count++] = (troth_binding){.exchange = "shop", .routing_key = each->event};
        }
    }
    troth_inbox *inbox;
    troth_result result = troth_inbox_open(tm, &options, &inbox, err);
    if (result == TROTH_OK)
        result = troth_inbox_declare(inbox, bindings, count, err);
    while (result == TROTH_OK) {
        result = troth_inbox_work(inbox, session, 1000, NULL, err);
        if (result != TROTH_OK && err->retry != TROTH_RETRY_NEVER) {
            fprintf(stderr, "choreography: %s\n", err->message); /* Nothing is lost, so go on. */
            sleep(1);
            result = TROTH_OK;
        }
    }
    troth_inbox_close(inbox);
    return result;
}

static troth_result place(troth_session *session, const char *order, const char *quantity, troth_error *err)
{
    char body[64];
    snprintf(body, sizeof body, "%.20s %.20s", order, quantity);
    troth_result result = troth_begin(session, NULL, err);
    if (result == TROTH_OK)
        result = react(session, &reactions[0], body, err);
    return result == TROTH_OK ? troth_commit(session, err) : result;
}

int main(int argc, char **argv)
{
    troth_tm *tm = NULL;
    troth_session *session = NULL;
    troth_error err;
    bool places = argc == 4 && strcmp(argv[1], "place") == 0 && strtol(argv[3], NULL, 10) > 0;
    if (!places && argc != 2) {
        fprintf(stderr, "usage: choreography order|stock|account, or choreography place ORDER QUANTITY\n");
        return 2;
    }
    troth_result result = troth_open(NULL, &tm, &err); /* Reads the file that $TROTH_CONFIG names. */
    if (result == TROTH_OK)
        result = troth_session_open(tm, &session, &err);
    if (result == TROTH_OK)
        result = places ? place(session, argv[2], argv[3], &err) : serve(tm, session, argv[1], &err);
    if (result != TROTH_OK)
        fprintf(stderr, "choreography: %s\n", err.message);
    troth_close(tm);
    return result == TROTH_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}
