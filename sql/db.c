#include "sql/db.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_ARGUMENTS = 4 };

static const char *macro_text(const struct dialect *dialect, const char *name, size_t length)
{
    const struct macro *macro = dialect->macros;
    while (macro->name != NULL && (strncmp(macro->name, name, length) != 0 || macro->name[length] != '\0'))
        macro++;
    assert(macro->name != NULL);
    return macro->text;
}

/* Expand `sql` to its end, or an argument to the | or } after it. Returns where it stopped. */
/* NOLINTNEXTLINE(misc-no-recursion): only as deep as our own statements nest their macros. */
static const char *expand(struct buffer *out, const struct dialect *dialect, const char *sql,
                          bool is_argument)
{
    for (;;) {
        size_t length = strcspn(sql, is_argument ? "{|}" : "{");
        buffer_add(out, sql, length);
        sql += length;
        if (*sql != '{')
            return sql;

        struct buffer arguments[MOST_ARGUMENTS] = {0};
        length = strcspn(++sql, " }");
        const char *text = macro_text(dialect, sql, length);
        sql += length;
        for (size_t count = 0; *sql != '}'; count++) {
            assert(*sql != '\0' && count < MOST_ARGUMENTS);
            sql = expand(&arguments[count], dialect, sql + 1, true);
        }
        sql++;

        for (const char *at; (at = strchr(text, '%')) != NULL; text = at + 2) {
            size_t index = (size_t)(at[1] - '1');
            buffer_add(out, text, (size_t)(at - text) + (index < MOST_ARGUMENTS ? 0 : 2));
            if (index < MOST_ARGUMENTS && !arguments[index].failed)
                buffer_add(out, arguments[index].data, arguments[index].size);
        }
        buffer_add_text(out, text);
        for (size_t i = 0; i < MOST_ARGUMENTS; i++) {
            out->failed |= arguments[i].failed;
            buffer_release(&arguments[i]);
        }
    }
}

void sql_expand(struct buffer *out, const struct dialect *dialect, const char *sql)
{
    (void)expand(out, dialect, sql, false);
}

void sql_print_all(struct buffer *out, const struct dialect *dialect, const char *const *statements)
{
    for (; *statements != NULL; statements++) {
        size_t before = out->size;
        sql_expand(out, dialect, *statements);
        buffer_add_text(out, out->size > before ? ";\n" : "");
    }
}

static void number_parameters(struct buffer *sql)
{
    struct buffer numbered = {0};
    const char *rest = sql->data;
    size_t count = 0;
    for (const char *at; (at = strchr(rest, '?')) != NULL; rest = at + 1)
        buffer_printf(&numbered, "%.*s$%zu", (int)(at - rest), rest, ++count);
    buffer_add_text(&numbered, rest);
    buffer_release(sql);
    *sql = numbered;
}

void db_close(struct db *db)
{
    troth_batch_free(db->batch);
    buffer_release(&db->text);
}

PRINTF_LIKE(2, 0) static void write_text(struct db *db, const char *format, va_list args)
{
    if (db->has_run) {
        troth_batch_clear(db->batch);
        buffer_clear(&db->text);
        db->count = 0;
        db->has_run = false;
    }
    buffer_vprintf(&db->text, format, args);
}

void db_write(struct db *db, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    write_text(db, format, args);
    va_end(args);
}

size_t db_addf(struct db *db, int64_t rows, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    write_text(db, format, args);
    va_end(args);

    struct buffer sql = {.failed = db->text.failed};
    if (!sql.failed)
        sql_expand(&sql, db->dialect, db->text.data);
    if (!sql.failed && db->dialect->numbers_parameters)
        number_parameters(&sql);
    buffer_clear(&db->text);
    db->text.failed = sql.failed;
    db->skipped_last = !sql.failed && sql.size == 0;
    db->bound_count = 0;
    if (!db->skipped_last)
        troth_batch_add(db->batch, db->resource, sql.failed ? NULL : sql.data, rows);
    buffer_release(&sql);
    return db->skipped_last ? SIZE_MAX : db->count++;
}

size_t db_add(struct db *db, int64_t rows, const char *sql)
{
    return db_addf(db, rows, "%s", sql);
}

void db_add_all(struct db *db, const char *const *statements)
{
    for (; *statements != NULL; statements++)
        db_add(db, TROTH_ANY_ROWS, *statements);
}

/* The batch to bind in. Binding in NULL does nothing. */
static troth_batch *target(const struct db *db)
{
    return db->skipped_last ? NULL : db->batch;
}

void db_int(struct db *db, int64_t value)
{
    troth_batch_int(target(db), db->count - 1, ++db->bound_count, value);
}

void db_text(struct db *db, const char *text)
{
    troth_batch_text(target(db), db->count - 1, ++db->bound_count, text);
}

void db_bytes(struct db *db, const void *bytes, size_t size)
{
    troth_batch_binary(target(db), db->count - 1, ++db->bound_count, size == 0 ? "" : bytes, size);
}

void db_text_as_bytes(struct db *db, const char *text)
{
    db_bytes(db, text, strlen(text));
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
