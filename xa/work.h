/* work.h - statements that the manager runs in a branch for the application, and what came of them. */
#ifndef TROTH_XA_WORK_H
#define TROTH_XA_WORK_H

#include "xa/base/array.h"
#include "xa/rows.h"

enum rm_type {
    RM_UNBOUND,
    RM_NULL,
    RM_INT32, /* These three are numerals, which the manager wrote or checked, and so are safe as SQL. */
    RM_INT64,
    RM_DECIMAL,
    RM_TEXT,
    RM_BINARY,
};

struct rm_value {
    enum rm_type type;
    struct buffer bytes;
};

struct rm_statement {
    char *sql;
    uint64_t sql_hash;
    bool is_update;
    bool as_login; /* It is the manager's own, so a role that the application has assumed must not apply. */
    struct array values; /* Of struct rm_value. */

    int64_t row_count;     /* Rows that it returned, or else rows that it matched. */
    uint64_t generated_id; /* By AUTO_INCREMENT, or 0. */
    struct rows rows;
};

struct rm_work {
    struct array statements; /* Of pointers to struct rm_statement. */
    int statement_limit_ms;  /* If not 0, a server that can do so fails each statement that takes longer. */

    /* After XAER_RMERR: */
    struct rm_statement *failed; /* NULL if it was none of them. */
    bool stale;       /* It may have failed only for having been prepared before a change of schema. */
    char sqlstate[6]; /* The server's, or empty if the failure came before the statements or after them. */
};

/* False when memory ran out. */
static inline bool rm_work_add(struct rm_work *work, struct rm_statement *statement)
{
    return array_append(&work->statements, &statement, sizeof(struct rm_statement *));
}

#endif
