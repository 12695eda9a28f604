#include "patterns/queue.h"

#include "tm/base/error.h"

#include <string.h>

enum { SQL_SIZE = 1024, KEY_SIZE = 256, PRUNED_AT_ONCE = 500 };

#define CLAIM "UPDATE %s SET epoch = epoch + 1, attempts = attempts + 1, due_at = {now} + ? WHERE "
#define NEXT_DUE " FROM %s WHERE queue = ? AND due_at <= {now} ORDER BY due_at LIMIT 1 FOR UPDATE SKIP LOCKED"

struct claim {
    const struct queue_table *table;
    const char *queue;
    int64_t lease_ms;
    int statement;
};

static troth_result claim_at_once(struct db *db, struct claim *claim, troth_error *err)
{
    const struct queue_table *table = claim->table;
    char sql[SQL_SIZE];
    line_format(sql, sizeof sql, CLAIM "{row_id} = (SELECT {row_id}" NEXT_DUE ") RETURNING %s", table->name,
                table->name, table->columns);
    db_add(db, TROTH_ANY_ROWS, sql);
    db_int(db, claim->lease_ms);
    db_text(db, claim->queue);
    troth_result result = db_run(db, err);
    claim->statement = result == TROTH_OK && db_rows(db, 0) == 1 ? 0 : NOTHING_CLAIMED;
    return result;
}

static void add_claim_of_selected(struct db *db, const struct claim *claim, const char *second)
{
    const struct queue_table *table = claim->table;
    char sql[SQL_SIZE];
    char keys[2][KEY_SIZE];
    size_t sizes[2];
    for (size_t i = 0; i < 2; i++) {
        const char *value = db_value(db, 0, 0, i, &sizes[i]);
        sizes[i] = LESSER(sizes[i], sizeof keys[i]);
        memcpy(keys[i], value, sizes[i]);
    }
    line_format(sql, sizeof sql, CLAIM "%s = ? AND %s = ?", table->name, table->key[0], second);
    db_add(db, 1, sql);
    db_int(db, claim->lease_ms);
    db_bytes(db, keys[0], sizes[0]);
    db_bytes(db, keys[1], sizes[1]);
    line_format(sql, sizeof sql, "SELECT %s FROM %s WHERE %s = ? AND %s = ?", table->columns, table->name,
                table->key[0], second);
    db_add(db, 1, sql);
    db_bytes(db, keys[0], sizes[0]);
    db_bytes(db, keys[1], sizes[1]);
}

/* MySQL's UPDATE can neither skip a locked row nor return one. */
static troth_result claim_in_steps(struct db *db, struct claim *claim, troth_error *err)
{
    const struct queue_table *table = claim->table;
    const char *second = table->key[table->key[1] != NULL];
    char sql[SQL_SIZE];
    troth_result result = db_begin(db, err);
    if (result != TROTH_OK)
        return result;
    line_format(sql, sizeof sql, "SELECT %s, %s" NEXT_DUE, table->key[0], second, table->name);
    db_add(db, TROTH_ANY_ROWS, sql);
    db_text(db, claim->queue);
    if ((result = db_run(db, err)) != TROTH_OK)
        return result;
    if (db_rows(db, 0) == 0)
        return troth_rollback(db->session, err);
    add_claim_of_selected(db, claim, second);
    result = db_commit(db, err);
    claim->statement = result == TROTH_OK ? 1 : NOTHING_CLAIMED;
    return result;
}

troth_result queue_claim(struct db *db, const struct queue_table *table, const char *queue, int64_t lease_ms,
                         int *statement, troth_error *err)
{
    struct claim claim = {table, queue, lease_ms, NOTHING_CLAIMED};
    troth_error failure;
    troth_result (*attempt)(struct db *, struct claim *, troth_error *) =
        db->dialect->writes_return_rows ? claim_at_once : claim_in_steps;
    troth_result result = attempt(db, &claim, &failure);
    if (result != TROTH_OK &&
        failure.retry == TROTH_RETRY_NOW) /* A stale prepared statement, or a deadlock. */
        result = attempt(db, &claim, &failure);
    *statement = claim.statement;
    return error_pass_on(result, &failure, err);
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
