/* dump.h - makes what pg_dump and mysqldump write fit into one transaction, with the same data as a result.
 */
#ifndef TROTH_CLI_EXEC_DUMP_H
#define TROTH_CLI_EXEC_DUMP_H

#include "xa/base/buffer.h"
#include "xa/base/words.h"

/* What to add to the server's words if a statement fails with this SQLSTATE. A list ends with a zeroed one.
 */
struct advice {
    const char *sqlstate;
    const char *text;
};

/* A statement to run. */
struct step {
    const char *sql;
    const char *parameter;       /* Optional. */
    const struct advice *advice; /* Optional. */
    bool is_added;               /* The script does not have it. */
};

/* Set `take` and `context`, and zero the rest. */
struct dump {
    void (*take)(void *context, struct step step);
    void *context;
    unsigned changed_settings; /* A bit for each that must be put back. */
    bool has_foreign_charset;
    bool is_out_of_memory;
    struct buffer table; /* The last that rows went into, as the dump spells it. */
    struct buffer scratch;
};

/* Pass on whatever should run for one statement of a script. Returns a mistake and its cure, or NULL. */
const char *dump_adapt(struct dump *dump, struct words statement, bool is_in_dump);
/* Pass on what must follow the last statement, and free its memory. */
void dump_finish(struct dump *dump);

#endif
