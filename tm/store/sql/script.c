#include "tm/store/sql/script.h"

#include "tm/base/error.h"
#include "xa/base/placeholders.h"

#include <stdlib.h>

void script_clear(struct script *script)
{
    troth_batch_clear(&script->batch);
    buffer_clear(&script->sql);
}

void script_release(struct script *script)
{
    troth_batch_clear(&script->batch);
    buffer_release(&script->sql);
}

void script_write(struct script *script, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    buffer_vprintf(&script->sql, format, args);
    va_end(args);
}

void script_end(struct script *script, int64_t rows)
{
    if (script->dialect->numbers_parameters)
        placeholders_number(&script->sql);
    if (script->sql.failed)
        error_no_memory(&script->batch.mistake);
    else
        troth_batch_add(&script->batch, "", script->sql.data, rows);
    buffer_clear(&script->sql);
    script->bound_count = 0;
}

void script_add(struct script *script, const char *sql)
{
    buffer_add_text(&script->sql, sql);
    script_end(script, TROTH_ANY_ROWS);
}

void script_add_all(struct script *script, const char *const *statements)
{
    for (; *statements != NULL; statements++)
        script_add(script, *statements);
}

void script_bind(struct script *script, uint64_t number)
{
    troth_batch_int(&script->batch, script->batch.statements.count - 1, ++script->bound_count,
                    (int64_t)number);
}

void script_bind_key(struct script *script, struct entry_key key)
{
    script_bind(script, key.kind);
    script_bind(script, key.owner);
    script_bind(script, key.serial);
}

void script_bind_body(struct script *script, const char *body, size_t size)
{
    troth_batch_binary(&script->batch, script->batch.statements.count - 1, ++script->bound_count,
                       size == 0 ? "" : body, size);
}

void script_delete(struct script *script, struct entry_key key, const char *condition, int64_t rows)
{
    script_write(script, "%s WHERE kind = ? AND owner = ? AND %s", script->dialect->delete_entries,
                 condition);
    script_end(script, rows);
    script_bind(script, key.kind);
    script_bind(script, key.owner);
}

void script_delete_entry(struct script *script, struct entry_key key, int64_t rows)
{
    script_delete(script, key, "serial = ?", rows);
    script_bind(script, key.serial);
}

const struct rows *script_rows(const struct script *script, size_t statement)
{
    return &((const struct statement *)script->batch.statements.items)[statement].work.rows;
}

uint64_t script_number(const struct script *script, size_t statement, size_t row, size_t column)
{
    return (uint64_t)strtoll(rows_text(script_rows(script, statement), row, column), NULL, 10);
}
