/* script.h - statements for the tables, written once with ? for either server, and held in a batch. */
#ifndef TROTH_TM_STORE_SQL_SCRIPT_H
#define TROTH_TM_STORE_SQL_SCRIPT_H

#include "tm/resource/batch.h"
#include "tm/store/shared/registry.h"
#include "tm/store/sql/dialect.h"

/* A failure in building one is kept as the batch's mistake. */
struct script {
    const struct dialect *dialect;
    troth_batch batch;
    struct buffer sql; /* Of the statement that is being written. */
    size_t bound_count;
};

void script_clear(struct script *script);
void script_release(struct script *script);

/* Write part of a statement, in which every ? is a parameter. */
PRINTF_LIKE(2, 3) void script_write(struct script *script, const char *format, ...);
/* End it, as one that must count `rows`, or TROTH_ANY_ROWS. */
void script_end(struct script *script, int64_t rows);
/* Add a whole statement, or a list that ends in NULL, with no row count to check. */
void script_add(struct script *script, const char *sql);
void script_add_all(struct script *script, const char *const *statements);

/* Bind the next parameters of the last statement. Numbers are stored as signed. */
void script_bind(struct script *script, uint64_t number);
void script_bind_key(struct script *script, struct entry_key key);
void script_bind_body(struct script *script, const char *body, size_t size);

/* Delete those entries of the key's kind and owner that meet `condition`, whose parameters are left to bind.
 */
void script_delete(struct script *script, struct entry_key key, const char *condition, int64_t rows);
void script_delete_entry(struct script *script, struct entry_key key, int64_t rows);

uint64_t script_number(const struct script *script, size_t statement, size_t row, size_t column);
const struct rows *script_rows(const struct script *script, size_t statement);

#endif
