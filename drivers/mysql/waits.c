/*
 * waits.c - who waits for whom on MySQL and MariaDB.
 *
 * Posts travel in a comment at the start of each statement here, which other sessions read in the process
 * list. That list also shows which sessions are running a statement. Whom they wait for takes a privilege to
 * see.
 *
 * InnoDB's tables of transactions are a cache, which is filled again only after 0.1 s without a reader. So
 * all processes read them at the same moments of the server's clock, with a longer gap between. A reader
 * knows that the cache is fresh by finding a transaction of its own there. It takes its posts just
 * before each moment, so that they are recent, and keeps them up for a while after it, so that nobody misses
 * them.
 */
#include "drivers/mysql/dialect.h"
#include "xa/base/os.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#define POSTS_START "/* troth-posts "
#define READING_PERIOD "0.14"
#define UNTIL_READING READING_PERIOD " - MOD(UNIX_TIMESTAMP(NOW(6)), " READING_PERIOD ")"
#define POSTING_LEAD "0.02"
enum { MOST_STALE_READINGS = 3, MOST_AWAITED = 3, DUE_FOR_MS = 20, LEAST_SHOWN_MS = 10, SHORT_PAUSE_MS = 20 };

/* Of those that are merely ahead in the same queue one is enough, since it waits for the rest. */
#define WAITS_SQL(table, waiter, holder, lock)                             \
    "SELECT w.trx_mysql_thread_id, MIN(h.trx_mysql_thread_id) FROM " table \
    " JOIN information_schema.innodb_trx w ON w.trx_id = " waiter          \
    " JOIN information_schema.innodb_trx h ON h.trx_id = " holder          \
    " GROUP BY w.trx_mysql_thread_id, IF(h.trx_requested_lock_id <=> " lock ", 0, h.trx_id)"

static const char *waits_sql(const struct sql_conn *conn)
{
    return is_mariadb(conn)
               ? WAITS_SQL("information_schema.innodb_lock_waits", "requesting_trx_id", "blocking_trx_id",
                           "blocking_lock_id")
               : WAITS_SQL("performance_schema.data_lock_waits", "requesting_engine_transaction_id",
                           "blocking_engine_transaction_id", "blocking_engine_lock_id");
}

struct reading {
    struct sql_conn *conn;
    struct rm_waits *waits;
    struct buffer comment;
    uint64_t number; /* It starts the comment, so that this reading can be told from the last. */
    bool must_guess;
};

/* The server knows a fence only as a named lock, so look up the session that holds each. */
static int write_comment(struct reading *reading, const struct array *posts)
{
    struct sql_conn *conn = reading->conn;
    struct buffer locks = {0};
    buffer_add_text(&locks, "0");
    ARRAY_EACH (const struct rm_post, post, posts)
        buffer_printf(&locks, ", IFNULL(IS_USED_LOCK('" CONNECTION_LOCK "'), 0)", post->owner,
                      post->connection);
    int code = locks.failed
                   ? sql_no_memory(conn)
                   : pipeline_query(conn, "find the stuck sessions", "SELECT CONCAT_WS(' ', %s)", locks.data);
    buffer_release(&locks);
    char *rest;
    (void)strtoull(rows_text(&conn->pipeline.rows, 0, 0), &rest, 10);
    buffer_printf(&reading->comment, POSTS_START "%" PRIx64, reading->number);
    ARRAY_EACH (const struct rm_post, post, posts)
        buffer_printf(&reading->comment, " %llx %" PRIx64 " %" PRIx32 " %" PRIx32 " %d",
                      strtoull(rest, &rest, 10), post->owner, post->sequence, post->since, post->has_worked);
    buffer_add_text(&reading->comment, " */");
    return code == XA_OK && reading->comment.failed ? sql_no_memory(conn) : code;
}

static bool take_posts(struct rm_waits *waits, const char *comment, uint64_t database)
{
    char *rest;
    (void)strtoull(comment + strlen(POSTS_START), &rest, 16);
    while (rest[0] == ' ' && rest[1] != '*') {
        const char *start = rest;
        struct rm_post post = {.session = strtoull(rest, &rest, 16), .database = database};
        post.owner = strtoull(rest, &rest, 16);
        post.sequence = (uint32_t)strtoull(rest, &rest, 16);
        post.since = (uint32_t)strtoull(rest, &rest, 16);
        post.has_worked = strtoull(rest, &rest, 16) != 0;
        if (rest == start || *rest != ' ') /* The server has cut the text short. */
            return true;
        if (post.session != 0 && !array_append(&waits->posts, &post, sizeof post))
            return false;
    }
    return true;
}

/* InnoDB knows nothing of a wait for a table's metadata or for a named lock, so its holder is always a guess.
 */
static bool take_session(const struct reading *reading, const struct rows *rows, size_t row)
{
    enum { ID, DATABASE, WAITS_OUTSIDE_INNODB, COMMENT };
    const char *name = rows_text(rows, row, DATABASE);
    struct rm_wait wait = {strtoull(rows_text(rows, row, ID), NULL, 10), UNKNOWN_HOLDER,
                           XXH3_64bits(name, strlen(name)), 0};
    if (rows_value(rows, row, COMMENT, NULL) != NULL)
        return take_posts(reading->waits, rows_text(rows, row, COMMENT), wait.database);
    bool is_guessed = reading->must_guess || strcmp(rows_text(rows, row, WAITS_OUTSIDE_INNODB), "1") == 0;
    return !is_guessed || array_append(&reading->waits->waits, &wait, sizeof wait);
}

static int show_posts(const struct reading *reading, int64_t pause_ms)
{
    return pipeline_query(reading->conn, "post the stuck sessions", "%s DO SLEEP(%" PRId64 " / 1000)",
                          reading->comment.data, pause_ms);
}

static int read_sessions(struct reading *reading)
{
    struct sql_conn *conn = reading->conn;
    int code = pipeline_query(conn, "see who is running a statement",
                              "%s SELECT id, db, state LIKE 'Waiting for%%lock' OR state = 'User lock', "
                              "IF(info LIKE '" POSTS_START "%%', info, NULL)"
                              " FROM information_schema.processlist WHERE command IN ('Query', 'Execute', "
                              "'Fetch') LIMIT 100000",
                              reading->comment.data);
    for (size_t row = 0; code == XA_OK && row < rows_count(&conn->pipeline.rows); row++)
        code = take_session(reading, &conn->pipeline.rows, row) ? XA_OK : sql_no_memory(conn);
    return code;
}

/* A row with no waiter says that the cache is fresh, and names this session's database. */
static int take_waits(struct reading *reading)
{
    const struct rows *rows = &reading->conn->pipeline.rows;
    struct my_session *session = my_session(reading->conn);
    uint64_t database = 0;
    session->stale_count++;
    for (size_t row = 0; row < rows_count(rows); row++) {
        if (rows_value(rows, row, 0, NULL) != NULL)
            continue;
        session->stale_count = 0;
        database = XXH3_64bits(rows_text(rows, row, 1), strlen(rows_text(rows, row, 1)));
    }
    for (size_t row = 0; session->stale_count == 0 && row < rows_count(rows); row++) {
        struct rm_wait wait = {strtoull(rows_text(rows, row, 0), NULL, 10),
                               strtoull(rows_text(rows, row, 1), NULL, 10), database, 0};
        if (wait.waiter != 0 && !array_append(&reading->waits->waits, &wait, sizeof wait))
            return sql_no_memory(reading->conn);
    }
    return XA_OK;
}

static int read_innodb(struct reading *reading)
{
    static const char purpose[] = "see who waits for locks";
    struct sql_conn *conn = reading->conn;
    const char *comment = reading->comment.data;
    int code = pipeline_query(conn, purpose, "%s START TRANSACTION WITH CONSISTENT SNAPSHOT", comment);
    if (code == XA_OK)
        code = pipeline_query(conn, purpose, "%s DO SLEEP(" UNTIL_READING ")", comment);
    if (code == XA_OK)
        code = pipeline_query(conn, purpose,
                              "%s %s UNION ALL SELECT NULL, DATABASE() FROM information_schema.innodb_trx"
                              " WHERE trx_mysql_thread_id = CONNECTION_ID() AND (trx_query LIKE '" POSTS_START
                              "%" PRIx64 " %%') IS NOT FALSE%s LIMIT 100000",
                              comment, waits_sql(conn), reading->number,
                              is_mariadb(conn) ? "" : " AND @@performance_schema");
    my_session(conn)->hides_waits = code == XAER_RMERR;
    if (code == XA_OK)
        code = take_waits(reading);
    return code == XAER_RMFAIL ? code
                               : pipeline_query(conn, purpose, "%s COMMIT AND NO CHAIN NO RELEASE", comment);
}

static int await_reading(struct sql_conn *conn)
{
    int code = pipeline_query(conn, "wait for the next reading",
                              "DO SLEEP(GREATEST(0, " UNTIL_READING " - " POSTING_LEAD "))");
    my_session(conn)->reading_due_until_ms = os_now_ms() + DUE_FOR_MS;
    my_session(conn)->awaited_count++;
    return code == XA_OK ? RM_NOT_DUE : code;
}

int mysql_read_waits(struct sql_conn *conn, const struct array *posts, int64_t pause_ms,
                     struct rm_waits *waits)
{
    struct my_session *session = my_session(conn);
    bool is_periodic = !session->hides_waits;
    /* A process that is too busy ever to come back in time must still get to read. */
    if (is_periodic && os_now_ms() >= session->reading_due_until_ms && session->awaited_count < MOST_AWAITED)
        return await_reading(conn);
    session->reading_due_until_ms = session->awaited_count = 0;
    struct reading reading = {conn, waits, .number = os_random()};
    int code = write_comment(&reading, posts);
    if (code == XA_OK && is_periodic)
        code = read_innodb(&reading);
    /* Posts vanish between statements, so the pause, which is random, keeps the readers out of step. */
    if (code == XA_OK)
        code = show_posts(&reading, is_periodic ? GREATER((pause_ms - SHORT_PAUSE_MS) / 2, 1) : pause_ms);
    reading.must_guess = session->hides_waits || session->stale_count >= MOST_STALE_READINGS;
    if (code == XA_OK)
        code = read_sessions(&reading);
    if (code == XA_OK && is_periodic)
        code = show_posts(&reading, LEAST_SHOWN_MS);
    buffer_release(&reading.comment);
    return code;
}

int mysql_interrupt(struct sql_conn *conn, struct rm_fence fence)
{
    static const char purpose[] = "cancel a statement";
    int code = pipeline_query(conn, purpose, "SELECT IS_USED_LOCK('" CONNECTION_LOCK "')", fence.owner,
                              fence.connection);
    unsigned long long session = strtoull(rows_text(&conn->pipeline.rows, 0, 0), NULL, 10);
    return code != XA_OK || session == 0 ? code : pipeline_query(conn, purpose, "KILL QUERY %llu", session);
}

bool mysql_diagnose_waits(struct sql_conn *conn)
{
    int code =
        pipeline_query(conn, "see who waits for locks", "%s UNION ALL SELECT 0, 0 FROM DUAL WHERE %s LIMIT 1",
                       waits_sql(conn), is_mariadb(conn) ? "1" : "@@performance_schema");
    if (code == XA_OK && rows_count(&conn->pipeline.rows) > 0) {
        sql_tell(conn, DIAGNOSTIC_FINE, "deadlocks", "it shows who waits for locks", "");
        return true;
    }
    if (code != XAER_RMFAIL)
        code = pipeline_query(
            conn, "name the account", "SELECT CONCAT('run `GRANT PROCESS ON *.* TO ', " ACCOUNT ", '`'%s)",
            is_mariadb(conn) ? ""
                             : ", ', grant it SELECT on performance_schema.data_lock_waits, and leave "
                               "performance_schema on'");
    if (code == XA_OK)
        sql_tell(conn, DIAGNOSTIC_NOTE, "deadlocks",
                 "it does not show this user who waits for locks. Deadlocks across databases are still "
                 "broken, but where "
                 "transactions take the resources in different orders, one that is only slow may be rolled "
                 "back and repeated",
                 rows_text(&conn->pipeline.rows, 0, 0));
    return code != XAER_RMFAIL;
}
