/*
 * dialect.h - all that Troth's own SQL needs to know about a kind of server.
 *
 * A statement is written once. Each ? in it is a parameter, and where servers differ it has a macro in
 * braces: {name}, or {name first|second} with arguments. Each server's file defines the macros, with %1 to
 * %4 for the arguments, and postgresql.c says what each one means. A statement that expands to nothing is
 * left out. Where a server needs other steps, and not only other words, it has a trait below.
 *
 * To teach Troth a server, add a file like postgresql.c and list it in dialect.c.
 */
#ifndef TROTH_SQL_DIALECT_H
#define TROTH_SQL_DIALECT_H

#include "xa/base/words.h"

#include <troth/troth.h>

struct macro {
    const char *name;
    const char *text;
};

/* Each list ends with a zeroed item. */
struct dialect {
    const struct macro *macros;
    const struct lexical_rules *lexical;
    bool numbers_parameters; /* As $1, in place of ?. */
    bool transactional_ddl;  /* Otherwise CREATE commits at once, and a batch goes on after a failure. */
    bool writes_return_rows; /* It has {returning} and {row_id}. */
    bool locks_past_range;   /* A DELETE also waits for the first row beyond its range. */
    bool forgets_read_locks; /* After a crash, a prepared transaction locks only the rows that it changed. */
    bool records_origin;     /* See tm/store/sql/origin.h. */
    int poll_period_ms;      /* How often an idle relay can cheaply look for messages. */

    /* SQLSTATEs. */
    const char *no_such_table;
    const char *no_privilege;
    const char *no_schema;

    const char *const *store_settings;   /* For the store's own session. */
    const char *const *fail_transaction; /* Keeps the open transaction from ever committing its work. */
};

extern const struct dialect postgresql_dialect;
extern const struct dialect mysql_dialect;

/* NULL if Troth writes no SQL for such a resource. */
const struct dialect *dialect_of(troth_dialect id);

#endif
