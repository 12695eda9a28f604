/*
 * ecpg.h - ECPG's run-time library, which Troth uses if the program has loaded it and never links.
 *
 * ECPG cannot be given a connection, nor rename one, and a thread's branches do not all use the same. So
 * Troth writes to ECPG's private record of a connection. Its layout has been the same throughout
 * libecpg.so.6, and is checked each time that one is made.
 */
#ifndef TROTH_DRIVERS_POSTGRESQL_ECPG_H
#define TROTH_DRIVERS_POSTGRESQL_ECPG_H

#include "xa/base/buffer.h"
#include "xa/base/fault.h"

#include <libpq-fe.h>

struct ecpg_prepared {
    const char *name;
    bool is_prepared;
    const struct {
        int line;
        const char *sql;
    } * statement;
    const struct ecpg_prepared *next;
};

struct ecpg_record {
    char *name;
    PGconn *handle;
    bool autocommit;
    void *types;
    const struct ecpg_prepared *prepared;
};

/* The others may be called only once this has been true. */
bool ecpg_is_loaded(void);
/* Log in, in autocommit mode, and make that the thread's default connection. NULL on failure. */
struct ecpg_record *ecpg_connect(const char *url, const char *name, struct fault *fault);
void ecpg_disconnect(const char *name); /* Does nothing if there is no such connection. */
PGconn *ecpg_default_handle(void);
void ecpg_set_default(const char *name);
void ecpg_report_notice(const PGresult *notice); /* In the thread's sqlca, as ECPG's own connections do. */

/* Replace `list` with the name and text of each statement that ECPG has prepared. */
void ecpg_list_prepared(const struct ecpg_record *record, struct buffer *list);
/* Replace the statements of one such list with those of another, in a session. False if any is missing. */
bool ecpg_prepare_again(PGconn *handle, const struct buffer *old_list, const struct buffer *new_list);

#endif
