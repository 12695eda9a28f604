/* durable.c - whether what MySQL or MariaDB has done outside a branch's own steps will last. */
#include "drivers/mysql/dialect.h"

#include "xa/base/os.h"

#include <stdlib.h>

enum { REDO_POLL_MS = 20, REDO_PATIENCE_MS = 100 };

static int read_redo_position(struct sql_conn *conn, const char *name, uint64_t *position)
{
    int code = pipeline_query(conn, "read the state of the redo log", "SHOW GLOBAL STATUS LIKE '%s'", name);
    *position = strtoull(rows_text(&conn->pipeline.rows, 0, 1), NULL, 10);
    return code;
}

/*
 * MariaDB does not sync a rollback, and lets no ordinary user ask it to. A busy server soon does so with
 * another write. An idle one takes a second, for which it is better to ask again than to hold recovery up.
 */
static int flush_rollbacks(struct sql_conn *conn)
{
    int64_t give_up_ms = os_now_ms() + REDO_PATIENCE_MS;
    uint64_t written = 0;
    uint64_t synced = 0;
    int code = read_redo_position(conn, "Innodb_lsn_current", &written);
    while (code == XA_OK) {
        code = read_redo_position(conn, "Innodb_lsn_flushed", &synced);
        if (code != XA_OK || synced >= written)
            break;
        if (os_now_ms() >= give_up_ms)
            return sql_fail(conn, XA_RETRY, FAULT_TRANSIENT, "the server has not synced its redo log yet");
        os_sleep_ms(REDO_POLL_MS);
    }
    return code;
}

int mysql_flush(struct sql_conn *conn, enum rm_flush scope)
{
    int code = mysql_await_replica(conn);
    return code == XA_OK && scope == RM_FLUSH_ALL && is_mariadb(conn) ? flush_rollbacks(conn) : code;
}

static bool only_reads(const struct rm_work *work)
{
    ARRAY_EACH (struct rm_statement *const, statement, &work->statements) {
        struct words sql = words_of((*statement)->sql, &mysql_lexical);
        bool reads = words_take(&sql, "SELECT") || words_take(&sql, "SHOW") ||
                     (words_take(&sql, "SET") && !words_take(&sql, "STATEMENT"));
        if (!reads)
            return false;
    }
    return true;
}

int mysql_confirm_run(struct sql_conn *conn)
{
    if (!my_session(conn)->has_binlog || only_reads(conn->request.work))
        return XA_OK;
    return mysql_check_replicated(conn);
}
