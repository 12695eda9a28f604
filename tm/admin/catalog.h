/* catalog.h - runs the statements of a driver's catalog (struct rm_catalog), if it has one. */
#ifndef TROTH_TM_ADMIN_CATALOG_H
#define TROTH_TM_ADMIN_CATALOG_H

#include "tm/recovery/pass.h"

/* The names of all that is prepared, XIDs or not. After success the caller releases the rows. */
bool catalog_list_names(const struct visit *visit, struct rows *names);
/* Finish one of those whose name is not an XID. Returns an XA code. */
int catalog_finish_named(const struct visit *visit, const char *name, bool commit);

/* `xid` is an XID's text, or such a name. */
void catalog_spell(const struct visit *visit, const char *xid, struct buffer *spelling);

struct waiters {
    struct rows rows; /* Of session, user and seconds waited. The caller releases them. */
    bool certain;
    const char *obstacle; /* "" if the server could tell. */
};
struct waiters catalog_list_waiters(const struct visit *visit, const char *xid);

#endif
