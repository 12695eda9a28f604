/* batch.c - building a batch, and reading its results. */
#include "tm/resource/batch.h"

#include "tm/base/error.h"
#include "tm/base/txid.h"
#include "xa/base/words.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

troth_result troth_batch_new(troth_batch **out, troth_error *err)
{
    *out = calloc(1, sizeof **out);
    return *out == NULL ? error_no_memory(err) : TROTH_OK;
}

static bool may_change(troth_batch *batch)
{
    if (batch != NULL && batch->queued != NULL)
        batch->was_touched = true;
    return batch != NULL && batch->queued == NULL;
}

void troth_batch_clear(troth_batch *batch)
{
    if (!may_change(batch))
        return;
    ARRAY_EACH (struct statement, statement, &batch->statements) {
        ARRAY_EACH (struct rm_value, value, &statement->work.values)
            buffer_release(&value->bytes);
        array_release(&statement->work.values);
        rows_release(&statement->work.rows);
        free(statement->work.sql);
    }
    array_release(&batch->statements);
    batch->failed = NULL;
    batch->scope = SCOPE_STATEMENT;
    batch->label = (struct label){0};
    batch->mistake.code = TROTH_OK;
}

void troth_batch_free(troth_batch *batch)
{
    if (batch != NULL && batch->queued != NULL) {
        batch->was_freed = true;
        return;
    }
    troth_batch_clear(batch);
    free(batch);
}

void troth_batch_keep_order(troth_batch *batch)
{
    if (may_change(batch))
        batch->keeps_order = true;
}

void troth_batch_allow_merge(troth_batch *batch)
{
    if (may_change(batch))
        batch->may_merge = true;
}

/* Where to write a mistake: nowhere, if there is an earlier one. */
static troth_error *first_mistake(troth_batch *batch)
{
    return batch->mistake.code == TROTH_OK ? &batch->mistake : NULL;
}

void troth_batch_label(troth_batch *batch, const char *label)
{
    if (may_change(batch))
        (void)label_set(&batch->label, label, first_mistake(batch));
}

/* Comments nest, as on PostgreSQL, the one server that would obey a COMMIT hidden behind them. */
static const char *first_word_among(const char *sql, const char *const *words)
{
    return words_first_among(words_of(sql, &postgresql_lexical), words);
}

/* ROLLBACK TO a savepoint, or MariaDB's BEGIN NOT ATOMIC. */
static bool stays_in_transaction(struct words sql)
{
    if (words_take(&sql, "BEGIN"))
        return words_take(&sql, "NOT") && words_take(&sql, "ATOMIC");
    if (!words_take(&sql, "ROLLBACK"))
        return false;
    (void)(words_take(&sql, "WORK") || words_take(&sql, "TRANSACTION"));
    return words_take(&sql, "TO");
}

/* These would end the transaction, or take the connection out of step with what is sent behind them. */
static const char *forbidden_word(const char *sql)
{
    static const char *const words[] = {"ABORT",   "BEGIN",    "COMMIT", "COPY", "DEALLOCATE", "END", "LOAD",
                                        "PREPARE", "ROLLBACK", "START",  "USE",  "XA",         NULL};
    return stays_in_transaction(words_of(sql, &postgresql_lexical)) ? NULL : first_word_among(sql, words);
}

static bool check_statement(troth_batch *batch, const char *resource, const char *sql, int64_t rows)
{
    size_t number = batch->statements.count;
    const char *word = sql == NULL ? NULL : forbidden_word(sql);
    if (number == TROTH_MAX_STATEMENTS)
        error_set(first_mistake(batch), TROTH_EUSAGE, "a batch holds at most %d statements; split it",
                  TROTH_MAX_STATEMENTS);
    else if (resource == NULL || strlen(resource) >= TROTH_NAME_SIZE || sql == NULL ||
             sql[strspn(sql, " \t\r\n;")] == '\0' || rows < TROTH_ANY_ROWS)
        error_set(first_mistake(batch), TROTH_EUSAGE,
                  "statement %zu needs a resource's name, SQL, and a row count or TROTH_ANY_ROWS", number);
    else if (word != NULL)
        error_set(
            first_mistake(batch), TROTH_EUSAGE,
            "statement %zu: %s cannot be part of a batch; Troth begins and ends the transaction, and each "
            "statement must be plain SQL that stays inside it",
            number, word);
    return batch->mistake.code == TROTH_OK;
}

size_t troth_batch_add(troth_batch *batch, const char *resource, const char *sql, int64_t rows)
{
    if (!may_change(batch) || !check_statement(batch, resource, sql, rows))
        return SIZE_MAX;
    char *copy = strdup(sql);
    struct statement *statement = copy == NULL ? NULL : array_push(&batch->statements, sizeof *statement);
    batch->failed = NULL;
    if (statement == NULL) {
        free(copy);
        error_no_memory(&batch->mistake);
        return SIZE_MAX;
    }
    statement->work = (struct rm_statement){.sql = copy, .sql_hash = name_hash(copy), .row_count = -1};
    statement->work.is_update = first_word_among(sql, WORDS("UPDATE")) != NULL;
    statement->batch = batch;
    statement->expected_rows = rows;
    statement->scope = scope_of(sql);
    batch->scope = GREATER(batch->scope, statement->scope);
    memcpy(statement->resource, resource, strlen(resource));
    return batch->statements.count - 1;
}

static struct statement *statement_at(const troth_batch *batch, size_t number)
{
    return batch != NULL && number < batch->statements.count
               ? (struct statement *)batch->statements.items + number
               : NULL;
}

size_t batch_number_of(const struct statement *statement)
{
    return (size_t)(statement - (const struct statement *)statement->batch->statements.items);
}

void batch_set_failed(const struct statement *statement, const char *sqlstate, troth_error *err)
{
    if (err != NULL)
        err->statement = (int32_t)batch_number_of(statement);
    statement->batch->failed = statement;
    line_format(statement->batch->sqlstate, sizeof statement->batch->sqlstate, "%s", sqlstate);
}

const struct statement *batch_find_miscount(const struct rm_work *work)
{
    ARRAY_EACH (struct rm_statement *const, each, &work->statements) {
        const struct statement *statement = (const struct statement *)*each;
        if (statement->expected_rows != TROTH_ANY_ROWS &&
            statement->expected_rows != statement->work.row_count)
            return statement;
    }
    return NULL;
}

static void bind(troth_batch *batch, size_t number, size_t parameter, enum rm_type type, const void *bytes,
                 size_t size)
{
    struct statement *statement = statement_at(batch, number);
    if (!may_change(batch))
        return;
    if (statement == NULL || parameter == 0 || parameter > TROTH_MAX_PARAMETERS || size > INT32_MAX / 4) {
        error_set(
            first_mistake(batch), TROTH_EUSAGE,
            "cannot bind parameter %zu of statement %zu: statements count from 0, parameters from 1 to %d, "
            "and a value must be under 512 MiB",
            parameter, number, TROTH_MAX_PARAMETERS);
        return;
    }
    struct array *values = &statement->work.values;
    while (values->count < parameter && array_push(values, sizeof(struct rm_value)) != NULL)
        continue;
    struct rm_value *value =
        values->count < parameter ? NULL : (struct rm_value *)values->items + parameter - 1;
    if (value != NULL) {
        value->type = type;
        buffer_clear(&value->bytes);
        buffer_add(&value->bytes, bytes, size);
    }
    if (value == NULL || value->bytes.failed)
        error_no_memory(first_mistake(batch));
}

void troth_batch_null(troth_batch *batch, size_t statement, size_t parameter)
{
    bind(batch, statement, parameter, RM_NULL, "", 0);
}

void troth_batch_int(troth_batch *batch, size_t statement, size_t parameter, int64_t value)
{
    char digits[24];
    line_format(digits, sizeof digits, "%" PRId64, value);
    bind(batch, statement, parameter, value >= INT32_MIN && value <= INT32_MAX ? RM_INT32 : RM_INT64, digits,
         strlen(digits));
}

/* Past these, MySQL would round, or turn to floating point. */
enum { MOST_DIGITS = 65, MOST_PLACES = 30 };

static bool is_decimal(const char *text)
{
    static const char digits[] = "0123456789";
    text += *text == '-' || *text == '+';
    size_t whole = strspn(text, digits);
    const char *fraction = text + whole + (text[whole] == '.');
    size_t places = strspn(fraction, digits);
    return fraction[places] == '\0' && whole + places > 0 && whole + places <= MOST_DIGITS &&
           places <= MOST_PLACES;
}

void troth_batch_decimal(troth_batch *batch, size_t statement, size_t parameter, const char *number)
{
    if (number == NULL)
        troth_batch_null(batch, statement, parameter);
    else if (is_decimal(number))
        bind(batch, statement, parameter, RM_DECIMAL, number, strlen(number));
    else if (may_change(batch))
        error_set(
            first_mistake(batch), TROTH_EUSAGE,
            "parameter %zu of statement %zu is not a decimal; write it like -1234.50, with no grouping or "
            "exponent, and at most %d digits, %d of them after the point",
            parameter, statement, MOST_DIGITS, MOST_PLACES);
}

void troth_batch_text(troth_batch *batch, size_t statement, size_t parameter, const char *text)
{
    bind(batch, statement, parameter, text == NULL ? RM_NULL : RM_TEXT, text,
         text == NULL ? 0 : strlen(text));
}

void troth_batch_binary(troth_batch *batch, size_t statement, size_t parameter, const void *bytes,
                        size_t size)
{
    bind(batch, statement, parameter, bytes == NULL ? RM_NULL : RM_BINARY, bytes, bytes == NULL ? 0 : size);
}

troth_result batch_check_is_callers(const troth_batch *batch, troth_error *err)
{
    if (batch != NULL && batch->queued != NULL)
        return error_set(err, TROTH_EUSAGE,
                         "the batch is still in a queue; wait for its completion, or use another batch");
    return TROTH_OK;
}

troth_result batch_check(troth_batch *batch, troth_error *err)
{
    if (batch == NULL)
        return error_set(err, TROTH_EUSAGE, "the batch is NULL; check the result of troth_batch_new()");
    batch->failed = NULL;
    batch->sqlstate[0] = '\0';
    ARRAY_EACH (struct statement, statement, &batch->statements) {
        statement->work.row_count = -1;
        statement->work.generated_id = 0;
        statement->chosen = NULL;
        rows_clear(&statement->work.rows);
    }
    if (batch->mistake.code != TROTH_OK)
        return error_copy(err, &batch->mistake);
    ARRAY_EACH (const struct statement, statement, &batch->statements) {
        const struct rm_value *values = statement->work.values.items;
        for (size_t i = 0; i < statement->work.values.count; i++) {
            if (values[i].type == RM_UNBOUND)
                return error_set(err, TROTH_EUSAGE, "parameter %zu of statement %zu is not bound", i + 1,
                                 batch_number_of(statement));
        }
    }
    return TROTH_OK;
}

bool troth_batch_failed(const troth_batch *batch, size_t statement)
{
    return statement_at(batch, statement) != NULL && statement_at(batch, statement) == batch->failed;
}

const char *troth_batch_sqlstate(const troth_batch *batch)
{
    return batch == NULL || batch->failed == NULL ? "" : batch->sqlstate;
}

size_t troth_batch_result_sets(const troth_batch *batch, size_t statement)
{
    const struct statement *found = statement_at(batch, statement);
    return found == NULL || found->work.rows.column_count == 0 ? 0 : found->work.rows.earlier.count + 1;
}

bool troth_batch_choose_result_set(troth_batch *batch, size_t statement, size_t set)
{
    if (set >= troth_batch_result_sets(batch, statement))
        return false;
    struct statement *found = statement_at(batch, statement);
    const struct array *earlier = &found->work.rows.earlier;
    found->chosen = set < earlier->count ? (const struct rows *)earlier->items + set : NULL;
    return true;
}

static const struct rows *chosen_rows(const troth_batch *batch, size_t statement)
{
    static const struct rows none;
    const struct statement *found = statement_at(batch, statement);
    if (found == NULL)
        return &none;
    return found->chosen != NULL ? found->chosen : &found->work.rows;
}

int64_t troth_batch_rows(const troth_batch *batch, size_t statement)
{
    const struct statement *found = statement_at(batch, statement);
    if (found == NULL)
        return -1;
    return found->chosen != NULL ? (int64_t)rows_count(found->chosen) : found->work.row_count;
}

size_t troth_batch_columns(const troth_batch *batch, size_t statement)
{
    return chosen_rows(batch, statement)->column_count;
}

const char *troth_batch_value(const troth_batch *batch, size_t statement, size_t row, size_t column,
                              size_t *size)
{
    return rows_value(chosen_rows(batch, statement), row, column, size);
}

const char *troth_batch_column_name(const troth_batch *batch, size_t statement, size_t column)
{
    return rows_name(chosen_rows(batch, statement), column);
}

bool troth_batch_value_int(const troth_batch *batch, size_t statement, size_t row, size_t column,
                           int64_t *value)
{
    size_t size = 0;
    const char *text = troth_batch_value(batch, statement, row, column, &size);
    if (text == NULL)
        return false;
    char *end = NULL;
    errno = 0;
    int64_t number = strtoll(text, &end, 10);
    size_t zeros = *end == '.' ? 1 + strspn(end + 1, "0") : 0;
    if (errno != 0 || end == text || end + zeros != text + size)
        return false;
    *value = number;
    return true;
}

uint64_t troth_batch_generated_id(const troth_batch *batch, size_t statement)
{
    const struct statement *found = statement_at(batch, statement);
    return found == NULL ? 0 : found->work.generated_id;
}
