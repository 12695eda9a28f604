#include "patterns/queue.h"

#include "tm/base/error.h"

#include <string.h>

enum { KEY_SIZE = 256, PRUNED_AT_ONCE = 500 };

#define CLAIM "UPDATE %s SET epoch = epoch + 1, attempts = attempts + 1, due_at = {now} + ? WHERE "
#define NEXT_DUE " FROM %s WHERE queue = ? AND due_at <= {now} ORDER BY due_at LIMIT 1 FOR UPDATE SKIP LOCKED"

static troth_result claim_at_once(struct db *db, const struct queue_table *table, const char *queue,
                                  int64_t lease_ms, int *statement, troth_error *err)
{
    db_addf(db, TROTH_ANY_ROWS, CLAIM "{row_id} = (SELECT {row_id}" NEXT_DUE ") {returning %s}", table->name,
            table->name, table->columns);
    db_int(db, lease_ms);
    db_text(db, queue);
    troth_result result = db_run(db, err);
    *statement = result == TROTH_OK && db_rows(db, 0) == 1 ? 0 : NOTHING_CLAIMED;
    return result;
}

/* Lock a row, update it and read it, for a server whose UPDATE neither skips locked rows nor returns any. */
static troth_result claim_in_steps(struct db *db, const struct queue_table *table, const char *queue,
                                   int64_t lease_ms, int *statement, troth_error *err)
{
    const char *second = table->key[table->key[1] != NULL];
    *statement = NOTHING_CLAIMED;
    troth_result result = db_begin(db, err);
    if (result != TROTH_OK)
        return result;
    db_addf(db, TROTH_ANY_ROWS, "SELECT %s, %s" NEXT_DUE, table->key[0], second, table->name);
    db_text(db, queue);
    if ((result = db_run(db, err)) != TROTH_OK)
        return result;
    if (db_rows(db, 0) == 0)
        return troth_rollback(db->session, err);

    char keys[2][KEY_SIZE];
    size_t sizes[2];
    for (size_t i = 0; i < 2; i++) {
        const char *value = db_value(db, 0, 0, i, &sizes[i]);
        sizes[i] = LESSER(sizes[i], sizeof keys[i]);
        memcpy(keys[i], value, sizes[i]);
    }
    db_addf(db, 1, CLAIM "%s = ? AND %s = ?", table->name, table->key[0], second);
    db_int(db, lease_ms);
    db_bytes(db, keys[0], sizes[0]);
    db_bytes(db, keys[1], sizes[1]);
    db_addf(db, 1, "SELECT %s FROM %s WHERE %s = ? AND %s = ?", table->columns, table->name, table->key[0],
            second);
    db_bytes(db, keys[0], sizes[0]);
    db_bytes(db, keys[1], sizes[1]);
    if ((result = db_commit(db, err)) == TROTH_OK)
        *statement = 1;
    return result;
}

/* Try a second time after a deadlock or a stale prepared statement. */
troth_result queue_claim(struct db *db, const struct queue_table *table, const char *queue, int64_t lease_ms,
                         int *statement, troth_error *err)
{
    for (int attempt = 1;; attempt++) {
        troth_error failure;
        troth_result result = (db->dialect->writes_return_rows ? claim_at_once : claim_in_steps)(
            db, table, queue, lease_ms, statement, &failure);
        if (result == TROTH_OK || failure.retry != TROTH_RETRY_NOW || attempt == 2)
            return error_pass_on(result, &failure, err);
    }
}

troth_result queue_prune(struct db *db, const struct queue_table *table, const char *expired, bool *more,
                         troth_error *err)
{
    db_addf(db, TROTH_ANY_ROWS, "{delete_first %s|%s, %s|%s LIMIT ? FOR UPDATE SKIP LOCKED}", table->name,
            table->key[0], table->key[1], expired);
    db_int(db, PRUNED_AT_ONCE);
    troth_result result = db_commit(db, err);
    *more = result == TROTH_OK && db_rows(db, 0) == PRUNED_AT_ONCE;
    return result;
}
