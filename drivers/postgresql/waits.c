/*
 * waits.c - who waits for whom on PostgreSQL, which shows its locks to every user.
 *
 * A post is two shared advisory locks, whose keys are the branch's process id and a number: the transaction's
 * sequence in one, and its age in the other. Its owner is in that process's name. A session that makes posts
 * also holds a marker, so that an application's advisory locks are not taken for posts.
 */
#include "drivers/postgresql/dialect.h"
#include "xa/xid.h"

#include <inttypes.h>
#include <stdlib.h>

#define MARKER "1953656692" /* "trot", and above any process id. */
#define SETTINGS "SET LOCAL ROLE NONE; SET LOCAL enable_nestloop = off; SET LOCAL jit = off;"

/*
 * Waits for rows are joined here, since pg_blocking_pids() lists all that are ahead in a queue, which for a
 * thousand waiters on one row is half a million. The columns are those of the enum below.
 */
/* clang-format off */
static const char read_sql[] =
    "WITH locks AS MATERIALIZED (SELECT *, locktype IN ('transactionid', 'tuple') AS is_row,"
    "  ROW(transactionid, database, relation, page, tuple)::text AS object FROM pg_locks"
    "  WHERE locktype IN ('advisory', 'transactionid', 'tuple') OR NOT granted),"
    " posts AS (SELECT classid::bigint AS pid, max(objid::bigint) FILTER (WHERE objsubid = 2) AS sequence,"
    "  max(objid::bigint) FILTER (WHERE objsubid = 1) AS since FROM locks"
    "  WHERE locktype = 'advisory' AND classid <> " MARKER " AND pid IN (SELECT pid FROM locks"
    "   WHERE classid = " MARKER " AND objid = " MARKER
    "   AND database = (SELECT oid FROM pg_database WHERE datname = current_database())) GROUP BY 1)"
    " SELECT pid, substring(application_name FROM 'troth:([0-9a-f]+)'), sequence, since, NULL"
    "  FROM posts JOIN pg_stat_activity USING (pid) WHERE sequence + since IS NOT NULL"
    " UNION ALL SELECT wanted.pid, NULL, held.pid, NULL, gid FROM locks wanted"
    "  JOIN locks held ON held.object = wanted.object AND held.granted AND held.is_row"
    "  LEFT JOIN pg_prepared_xacts ON transaction = held.transactionid WHERE NOT wanted.granted AND wanted.is_row"
    " UNION ALL SELECT pid, NULL, unnest(pg_blocking_pids(pid)), NULL, NULL FROM locks"
    "  WHERE NOT granted AND NOT is_row ORDER BY 2";
/* clang-format on */
enum {
    COLUMN_SESSION,
    COLUMN_OWNER,
    COLUMN_SEQUENCE,
    COLUMN_HOLDER = COLUMN_SEQUENCE,
    COLUMN_SINCE,
    COLUMN_GID
};

static void add_posts(struct buffer *sql, const struct array *posts)
{
    char name[FENCE_NAME_SIZE];
    buffer_add_text(
        sql, "SELECT pg_try_advisory_xact_lock_shared(" MARKER ", " MARKER "),"
             " count(pg_try_advisory_xact_lock_shared(pid, sequence)),"
             " count(pg_try_advisory_xact_lock_shared((pid::bigint << 32) + since)) FROM (VALUES ('', 0, 0)");
    ARRAY_EACH (const struct rm_post, post, posts) {
        postgresql_name_fence(name, (struct rm_fence){post->owner, post->connection});
        buffer_printf(sql, ", ('%s', %" PRIu32 ", %" PRIu32 ")", name, post->sequence, post->since);
    }
    buffer_add_text(sql, ") post (name, sequence, since) JOIN pg_stat_activity ON name = "
                         "substring(application_name FROM 'troth:.*');");
}

static uint64_t number_at(const struct rows *rows, size_t row, size_t column)
{
    return strtoull(rows_text(rows, row, column), NULL, column == COLUMN_OWNER ? 16 : 10);
}

static bool take_row(const struct rows *rows, size_t row, struct rm_waits *waits)
{
    uint64_t session = number_at(rows, row, COLUMN_SESSION);
    if (rows_value(rows, row, COLUMN_SINCE, NULL) != NULL) {
        struct rm_post post = {
            number_at(rows, row, COLUMN_OWNER), (uint32_t)number_at(rows, row, COLUMN_SEQUENCE),
            (uint32_t)number_at(rows, row, COLUMN_SINCE), .has_worked = true, .session = session};
        return array_append(&waits->posts, &post, sizeof post);
    }
    struct rm_wait wait = {.waiter = session, .holder = number_at(rows, row, COLUMN_HOLDER)};
    const char *gid = rows_value(rows, row, COLUMN_GID, NULL);
    XID xid;
    if (gid != NULL && !xid_from_text(&xid, gid))
        return true; /* It is no branch of ours, and waits for nothing. */
    if (gid != NULL && !array_append(&waits->prepared, &xid, sizeof xid))
        return false;
    wait.prepared = gid == NULL ? 0 : waits->prepared.count;
    return array_append(&waits->waits, &wait, sizeof wait);
}

/* The statements go as one text, and so run as one transaction, which holds the posts to its end. */
int postgresql_read_waits(struct sql_conn *conn, const struct array *posts, int64_t pause_ms,
                          struct rm_waits *waits)
{
    struct buffer posting = {0};
    add_posts(&posting, posts);
    int code = posting.failed ? sql_no_memory(conn)
                              : pipeline_query(conn, "see who waits for locks",
                                               SETTINGS "%s SELECT pg_sleep(%" PRId64
                                                        " / 1000.0), pg_stat_clear_snapshot(); %s",
                                               posting.data, pause_ms, read_sql);
    buffer_release(&posting);
    for (size_t row = 0; code == XA_OK && row < rows_count(&conn->pipeline.rows); row++)
        code = take_row(&conn->pipeline.rows, row, waits) ? XA_OK : sql_no_memory(conn);
    return code;
}

/* Only a wait for a lock is cut short, never one for a synchronous standby. */
int postgresql_interrupt(struct sql_conn *conn, struct rm_fence fence)
{
    char name[FENCE_NAME_SIZE];
    postgresql_name_fence(name, fence);
    return pipeline_query(conn, "cancel a statement",
                          "SET LOCAL ROLE NONE; SELECT pg_cancel_backend(pid) FROM pg_stat_activity"
                          " WHERE strpos(application_name, '%s') > 0 AND wait_event_type = 'Lock'",
                          name);
}
