/*
 * shop order-saga|order-tcc KEY QUANTITY    place an order
 * shop work                                 be a worker until no order is unfinished
 */
#include "shop.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static troth_result place(troth_engine *engine, troth_session *session, char **words, troth_error *err)
{
    troth_saga_state state;
    troth_result result =
        troth_saga_run(engine, session, words[0], words[1], words[2], strlen(words[2]), &state, err);
    if (result == TROTH_OK)
        printf("%s: %s\n", words[1],
               state == TROTH_SAGA_DONE     ? "done"
               : state == TROTH_SAGA_UNDONE ? "undone"
                                            : "unfinished");
    return result;
}

static troth_result work(troth_engine *engine, troth_session *session, troth_error *err)
{
    troth_result result = TROTH_OK;
    for (size_t left = 1; result == TROTH_OK && left > 0;) {
        result = troth_engine_work(engine, session, 200, NULL, err);
        if (result == TROTH_OK)
            result =
                troth_saga_list(session, "orders", TROTH_SAGA_LIST_UNFINISHED, 0, NULL, NULL, &left, err);
    }
    return result;
}

int main(int argc, char **argv)
{
    troth_tm *tm = NULL;
    troth_session *session = NULL;
    troth_engine *engine = NULL;
    troth_error err;
    bool works = argc == 2 && strcmp(argv[1], "work") == 0;
    if (!works && argc != 4) {
        fprintf(stderr, "usage: shop order-saga|order-tcc KEY QUANTITY, or shop work\n");
        return 2;
    }

    troth_result result = troth_open(NULL, &tm, &err); /* Reads the file that $TROTH_CONFIG names. */
    if (result == TROTH_OK)
        result = troth_session_open(tm, &session, &err);
    if (result == TROTH_OK)
        result = troth_session_open(tm, &payments_session, &err);
    if (result == TROTH_OK)
        result = troth_engine_open(tm, "orders", (const troth_saga *[]){&order_saga, &order_tcc, NULL},
                                   &engine, &err);
    if (result == TROTH_OK)
        result = works ? work(engine, session, &err) : place(engine, session, argv + 1, &err);

    if (result != TROTH_OK)
        fprintf(stderr, "shop: %s\n", err.message);
    troth_engine_close(engine);
    troth_close(tm);
    return result == TROTH_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}
