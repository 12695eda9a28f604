/*
 * visits.c - tells which branches belong to one global transaction.
 *
 * A detached branch is a database transaction of its own, so it cannot see what another branch of its global
 * transaction has written, and waits for that one's locks. Each dialect therefore refuses a branch that
 * starts, or ends having run a statement, while another is prepared. The second check is for nested calls.
 */
#include "drivers/dialect.h"

#include <xxhash.h>

/* Enduro/X ends the gtrid with the resource's id and then the number of the visit. */
enum { ENDUROX_FORMAT = 0x6194F7A1, ENDUROX_VISIT_SIZE = 8 };

bool sql_gtrid_names_resource(const XID *xid)
{
    return xid->formatID == ENDUROX_FORMAT && xid->gtrid_length == MAXGTRIDSIZE;
}

uint64_t sql_transaction_key(const XID *xid)
{
    size_t size = (size_t)xid->gtrid_length - (sql_gtrid_names_resource(xid) ? ENDUROX_VISIT_SIZE : 0);
    return XXH3_64bits_withSeed(xid->data, size, ~(uint64_t)xid->formatID) >>
           1; /* No branch has this seed. */
}

int sql_refuse_visit(struct sql_conn *conn, int code)
{
    return sql_fail(conn, code, FAULT_PERMANENT,
                    "this transaction has visited the database in another branch, and neither can see the "
                    "other's writes; use the joinable switch (Enduro/X: without NOJOIN), or if its visits "
                    "never need the same rows, add separate_visits=true to the URL");
}
