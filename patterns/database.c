#include "patterns/database.h"

#include "patterns/failure.h"
#include "xa/base/placeholders.h"

#include <stdlib.h>
#include <string.h>

enum { OWN_TIMEOUT_MS = 10000 };

/* clang-format off */
static const struct {
    const char *word;
    const char *spellings[2];
} words[] = {
    {"{now}", {"(extract(epoch FROM statement_timestamp()) * 1000)::bigint",
               "(TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(3)) DIV 1000)"}},
    /* Around an INSERT that counts no row, and does nothing, if the key exists. */
    {"{insert_new}", {"INSERT", "INSERT IGNORE"}},
    {"{if_absent}", {"ON CONFLICT DO NOTHING", ""}},
    {"{for_share}", {"FOR SHARE", "LOCK IN SHARE MODE"}},
    /* Types. Each compares byte by byte. */
    {"{name}", {"text COLLATE \"C\"", "varbinary(255)"}},
    {"{key}", {"bytea", "varbinary(255)"}},
    {"{blob}", {"bytea", "longblob"}},
    /* Rows come and go, so vacuuming is due after a count of them, whatever the table's size. */
    {"{busy_table}", {"WITH (autovacuum_vacuum_scale_factor = 0.01, autovacuum_vacuum_threshold = 1000)",
                      "ENGINE = InnoDB"}},
};
/* clang-format on */

troth_result db_dialect(const troth_config *config, const char *resource, enum dialect *dialect,
                        troth_error *err)
{
    troth_dialect spoken;
    troth_result result = troth_config_dialect(config, resource, &spoken, err);
    if (result != TROTH_OK)
        return result;
    *dialect = spoken == TROTH_DIALECT_MYSQL ? DIALECT_MYSQL : DIALECT_POSTGRESQL;
    if (spoken == TROTH_DIALECT_NONE)
        return fail(err, TROTH_ECONFIG,
                    "resource \"%s\" cannot hold the patterns' tables; choose one with a postgresql:// or "
                    "mysql:// url",
                    resource);
    if (!troth_config_has_patterns(config, resource))
        return fail(err, TROTH_ECONFIG, "add `patterns = true` to [resource %s], and run `troth init`",
                    resource);
    return TROTH_OK;
}

/* Returns how much of `sql` that stood for. */
static size_t add_word(struct buffer *out, enum dialect dialect, const char *sql)
{
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (strncmp(sql, words[i].word, strlen(words[i].word)) == 0) {
            buffer_add_text(out, words[i].spellings[dialect]);
            return strlen(words[i].word);
        }
    }
    buffer_add(out, sql, 1);
    return 1;
}

void db_translate(struct buffer *out, enum dialect dialect, const char *sql)
{
    while (*sql != '\0') {
        size_t plain = strcspn(sql, "{");
        buffer_add(out, sql, plain);
        sql += plain;
        if (*sql == '{')
            sql += add_word(out, dialect, sql);
    }
}

troth_result db_open(struct db *db, troth_session *session, const char *resource, troth_error *err)
{
    *db = (struct db){.session = session, .resource = resource};
    if (session == NULL)
        return fail(err, TROTH_EUSAGE, "the session is NULL; check the result of troth_session_open()");
    troth_result result = db_dialect(troth_tm_config(troth_session_tm(session)), resource, &db->dialect, err);
    return result != TROTH_OK ? result : troth_batch_new(&db->batch, err);
}

void db_close(struct db *db)
{
    troth_batch_free(db->batch);
    buffer_release(&db->sql);
}

size_t db_add(struct db *db, int64_t rows, const char *sql)
{
    if (db->has_run)
        troth_batch_clear(db->batch);
    db->has_run = false;
    buffer_clear(&db->sql);
    db_translate(&db->sql, db->dialect, sql);
    if (db->dialect == DIALECT_POSTGRESQL)
        placeholders_number(&db->sql);
    db->last = troth_batch_add(db->batch, db->resource, db->sql.failed ? NULL : db->sql.data, rows);
    db->bound_count = 0;
    return db->last;
}

void db_int(struct db *db, int64_t value)
{
    troth_batch_int(db->batch, db->last, ++db->bound_count, value);
}

void db_text(struct db *db, const char *text)
{
    troth_batch_text(db->batch, db->last, ++db->bound_count, text);
}

void db_bytes(struct db *db, const void *bytes, size_t size)
{
    troth_batch_binary(db->batch, db->last, ++db->bound_count, size == 0 ? "" : bytes, size);
}

void db_text_as_bytes(struct db *db, const char *text)
{
    db_bytes(db, text, strlen(text));
}

static troth_result explain(struct db *db, troth_result result, troth_error *err)
{
    const char *state = troth_batch_sqlstate(db->batch);
    db->has_run = true;
    if (result == TROTH_OK || (strcmp(state, "42P01") != 0 && strcmp(state, "42S02") != 0))
        return result;
    return fail(err, result, "resource \"%s\" lacks the patterns' tables; run `troth init`", db->resource);
}

troth_result db_run(struct db *db, troth_error *err)
{
    bool inside = troth_in_transaction(db->session);
    troth_result result = (inside ? troth_batch_run : troth_batch_autocommit)(db->session, db->batch, err);
    if (result != TROTH_OK && inside && strcmp(db->own_id, troth_id(db->session)) == 0)
        (void)troth_rollback(db->session, NULL);
    return explain(db, result, err);
}

troth_options db_own_options(int64_t timeout_ms)
{
    return (troth_options){.isolation = TROTH_READ_COMMITTED, .timeout_ms = timeout_ms};
}

troth_result db_commit_within(struct db *db, int64_t timeout_ms, troth_error *err)
{
    troth_options own = db_own_options(timeout_ms);
    const troth_options *options = troth_in_transaction(db->session) ? NULL : &own;
    return explain(db, troth_batch_commit(db->session, db->batch, options, err), err);
}

troth_result db_commit(struct db *db, troth_error *err)
{
    return db_commit_within(db, OWN_TIMEOUT_MS, err);
}

troth_result db_begin(struct db *db, troth_error *err)
{
    troth_options own = db_own_options(OWN_TIMEOUT_MS);
    troth_result result = troth_begin(db->session, &own, err);
    if (result == TROTH_OK)
        line_format(db->own_id, sizeof db->own_id, "%s", troth_id(db->session));
    return result;
}

int64_t db_rows(const struct db *db, size_t statement)
{
    return troth_batch_rows(db->batch, statement);
}

const char *db_value(const struct db *db, size_t statement, size_t row, size_t column, size_t *size)
{
    const char *value = troth_batch_value(db->batch, statement, row, column, size);
    if (value == NULL && size != NULL)
        *size = 0;
    return value == NULL ? "" : value;
}

int64_t db_number(const struct db *db, size_t statement, size_t row, size_t column)
{
    return strtoll(db_value(db, statement, row, column, NULL), NULL, 10);
}
