#include "xa/rows.h"

#include <string.h>

struct cell {
    size_t offset; /* SIZE_MAX for NULL. */
    size_t size;
};

void rows_start_set(struct rows *rows, size_t column_count)
{
    if (rows->column_count > 0 && !rows_failed(rows)) {
        struct rows kept = {.column_count = rows->column_count,
                            .names = rows->names,
                            .cells = rows->cells,
                            .values = rows->values};
        if (!array_append(&rows->earlier, &kept, sizeof kept)) {
            rows->cells.failed = true;
            return;
        }
        rows->names = rows->cells = rows->values = (struct buffer){0};
    }
    rows->column_count = column_count;
}

void rows_add_name(struct rows *rows, const char *name)
{
    buffer_add(&rows->names, name, strlen(name) + 1);
}

void rows_add(struct rows *rows, const char *value, size_t size)
{
    struct cell cell = {value == NULL ? SIZE_MAX : rows->values.size, value == NULL ? 0 : size};
    buffer_add(&rows->cells, &cell, sizeof cell);
    if (value != NULL) {
        buffer_add(&rows->values, value, size);
        buffer_add(&rows->values, "", 1);
    }
}

bool rows_failed(const struct rows *rows)
{
    return rows->names.failed || rows->cells.failed || rows->values.failed;
}

const char *rows_name(const struct rows *rows, size_t column)
{
    size_t at = 0;
    for (; column > 0 && at < rows->names.size; column--)
        at += strlen(rows->names.data + at) + 1;
    return at < rows->names.size ? rows->names.data + at : NULL;
}

size_t rows_count(const struct rows *rows)
{
    if (rows->column_count == 0 || rows_failed(rows))
        return 0;
    return rows->cells.size / sizeof(struct cell) / rows->column_count;
}

const char *rows_value(const struct rows *rows, size_t row, size_t column, size_t *size)
{
    struct cell cell = {SIZE_MAX, 0};
    if (row < rows_count(rows) && column < rows->column_count)
        memcpy(&cell, rows->cells.data + (row * rows->column_count + column) * sizeof cell, sizeof cell);
    if (size != NULL)
        *size = cell.size;
    return cell.offset == SIZE_MAX ? NULL : rows->values.data + cell.offset;
}

const char *rows_text(const struct rows *rows, size_t row, size_t column)
{
    const char *value = rows_value(rows, row, column, NULL);
    return value == NULL ? "" : value;
}

void rows_clear(struct rows *rows)
{
    ARRAY_EACH (struct rows, set, &rows->earlier) {
        buffer_release(&set->names);
        buffer_release(&set->cells);
        buffer_release(&set->values);
    }
    array_release(&rows->earlier);
    rows->column_count = 0;
    buffer_clear(&rows->names);
    buffer_clear(&rows->cells);
    buffer_clear(&rows->values);
}

void rows_release(struct rows *rows)
{
    rows_clear(rows);
    buffer_release(&rows->names);
    buffer_release(&rows->cells);
    buffer_release(&rows->values);
}
