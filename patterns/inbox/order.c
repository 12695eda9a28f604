#include "patterns/inbox/order.h"

#include "patterns/inbox/receipts.h"

#include <stdio.h>

troth_result order_release(struct db *db, const char *queue, const char *id, enum order_release how,
                           bool *found, troth_error *err)
{
    db_addf(db, TROTH_ANY_ROWS,
            "UPDATE troth_inbox SET epoch = epoch + 1, attempts = 0, hopeless = 0, due_at = {now}%s"
            " WHERE queue = ? AND id = ? AND hopeless = %d",
            how == ORDER_DROP ? ", expires_at = {now} + ?, message = NULL, reason = NULL" : "", RECEIPT_DEAD);
    if (how == ORDER_DROP)
        db_int(db, FOR_GOOD_MS);
    db_text(db, queue);
    db_text_as_bytes(db, id);
    troth_result result = db_commit(db, err);
    *found = result == TROTH_OK && db_rows(db, 0) == 1;
    return result;
}

#define TURNS " FROM troth_inbox_order o {index troth_inbox_turns} WHERE o.queue = ?"
#define OF_KEY " AND o.ordering_key = ?"
#define FIRST " ORDER BY o.ordering_key, o.turn LIMIT 1"

troth_result order_has_any(struct db *db, const char *queue, bool *has_any, troth_error *err)
{
    db_add(db, TROTH_ANY_ROWS, "{insist_on_indexes}");
    size_t statement = db_add(db, TROTH_ANY_ROWS, "SELECT 1" TURNS FIRST);
    db_text(db, queue);
    troth_result result = db_run(db, err);
    *has_any = result != TROTH_OK || db_rows(db, statement) > 0;
    return result;
}

size_t order_ask(struct db *db, const char *queue, const char *key)
{
    if (db->has_run)
        db_add(db, TROTH_ANY_ROWS, "{insist_on_indexes}");
    size_t statement = db_add(db, TROTH_ANY_ROWS, "SELECT 1" TURNS OF_KEY FIRST);
    db_text(db, queue);
    db_text_as_bytes(db, key);
    return statement;
}

#define IS_HELD "expires_at IS NULL AND due_at IS NULL AND hopeless < 2"
/* 1 if the turn's message is held, 0 if it is retrying or dead, and NULL if it is finished. */
#define HELD_OR_NOT                                                                              \
    "(SELECT CASE WHEN " IS_HELD " THEN 1 WHEN expires_at IS NULL THEN 0 END FROM troth_inbox i" \
    " WHERE i.queue = o.queue AND i.id = o.id)"

/*
 * If the key's first unfinished message is held, add the statement that makes it due. Read before writing,
 * since a write would wait for a handler that has the row.
 */
static troth_result add_waking(struct db *db, const char *queue, const char *key, bool *woke,
                               troth_error *err)
{
    char id[LONGEST_STRING + 1];
    db_add(db, TROTH_ANY_ROWS, "{insist_on_indexes}");
    size_t first = db_add(db, TROTH_ANY_ROWS,
                          "SELECT o.id, " HELD_OR_NOT TURNS OF_KEY " AND " HELD_OR_NOT " >= 0" FIRST);
    db_text(db, queue);
    db_text_as_bytes(db, key);
    troth_result result = db_run(db, err);
    *woke = result == TROTH_OK && db_number(db, first, 0, 1) == 1;
    if (!*woke)
        return result;
    (void)snprintf(id, sizeof id, "%s", db_value(db, first, 0, 0, NULL));
    db_add(db, TROTH_ANY_ROWS,
           "UPDATE troth_inbox {index PRIMARY} SET due_at = {now} WHERE queue = ? AND id = ? AND " IS_HELD);
    db_text(db, queue);
    db_text_as_bytes(db, id);
    return TROTH_OK;
}

troth_result order_wake(struct db *db, const char *queue, const char *key, bool *woke, troth_error *err)
{
    troth_result result = add_waking(db, queue, key, woke, err);
    return *woke ? db_commit(db, err) : result;
}

static void add_for_message(struct db *db, const char *sql, const char *queue, const char *id)
{
    db_addf(db, TROTH_ANY_ROWS, "%s WHERE queue = ? AND id = ?", sql);
    db_text(db, queue);
    db_text_as_bytes(db, id);
}

troth_result order_advance(struct db *db, const char *queue, const char *id, bool *woke, troth_error *err)
{
    char key[LONGEST_STRING + 1];
    *woke = false;
    add_for_message(db, "SELECT ordering_key FROM troth_inbox_order", queue, id);
    troth_result result = db_run(db, err);
    if (result != TROTH_OK)
        return result;
    (void)snprintf(key, sizeof key, "%s", db_value(db, 0, 0, 0, NULL));
    if ((result = add_waking(db, queue, key, woke, err)) != TROTH_OK)
        return result;
    add_for_message(db, "{delete_by_key troth_inbox_order}", queue, id);
    add_for_message(db, "UPDATE troth_inbox SET due_at = NULL", queue, id);
    return db_commit(db, err);
}
