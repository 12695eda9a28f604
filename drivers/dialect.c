#include "drivers/dialect.h"

#include <assert.h>
#include <string.h>
#include <xxhash.h>

int sql_add_found(struct sql_conn *conn, struct rm_scan *scan,
                  bool (*read_xid)(XID *xid, const struct rows *rows, size_t row))
{
    for (size_t row = 0; row < rows_count(&conn->pipeline.rows); row++) {
        XID xid;
        if (!read_xid(&xid, &conn->pipeline.rows, row))
            scan->unnamed_count++;
        else if (!rm_scan_add(scan, &xid))
            return sql_no_memory(conn);
    }
    return XA_OK;
}

bool sql_state_is_in(const char *sqlstate, const char *const *prefixes)
{
    while (*prefixes != NULL && strncmp(sqlstate, *prefixes, strlen(*prefixes)) != 0)
        prefixes++;
    return *prefixes != NULL;
}

const char *sql_isolation_name(enum rm_isolation isolation)
{
    static const char *const names[] = {
        [RM_READ_COMMITTED] = "READ COMMITTED",
        [RM_REPEATABLE_READ] = "REPEATABLE READ",
        [RM_SERIALIZABLE] = "SERIALIZABLE",
    };
    assert(isolation != RM_ISOLATION_DEFAULT);
    return names[isolation];
}

/* Decision stores keep this value, so it must never change. */
uint64_t sql_identity(const char *kind, const char *first, const char *second)
{
    uint64_t hash = XXH3_64bits(kind, strlen(kind));
    hash = XXH3_64bits_withSeed(first, strlen(first), hash);
    return XXH3_64bits_withSeed(second, strlen(second), hash);
}
