/*
 * nontransactional.c - what a rollback's warning about non-transactional tables means.
 *
 * MariaDB gives the same one for a temporary table, which no other session sees and which ends with this one.
 * So it is passed over if the session has made a temporary table and no lasting one can have been written.
 */
#include "drivers/mysql/dialect.h"

#include "xa/base/os.h"

#include <inttypes.h>
#include <string.h>

/* Times on the server are in whole seconds, and the file system's may be coarser. */
enum { TIME_SLACK_S = 2 };

/* Only MyISAM's update_time moves with every statement, so a table of another engine always counts. */
static bool wrote_only_temporary_tables(struct sql_conn *conn)
{
    int64_t age_s = (os_now_ms() - my_session(conn)->began_ms) / 1000 + TIME_SLACK_S;
    int code = pipeline_query(
        conn, "look for non-transactional tables",
        "SELECT EXISTS (SELECT 1 FROM information_schema.session_status"
        " WHERE variable_name = 'COM_CREATE_TEMPORARY_TABLE' AND variable_value > 0)"
        " AND NOT EXISTS (SELECT 1 FROM information_schema.tables"
        " WHERE table_schema NOT IN ('information_schema', 'mysql', 'performance_schema', 'sys')"
        " AND table_type IN ('BASE TABLE', 'SYSTEM VERSIONED')"
        " AND engine NOT IN (SELECT engine FROM information_schema.engines WHERE xa = 'YES')"
        " AND (engine = 'MyISAM' AND update_time < SYSDATE() - INTERVAL %" PRId64
        " SECOND) IS NOT TRUE) LIMIT 1",
        age_s);
    if (code == XAER_RMFAIL)
        sql_disconnect(&conn->base);
    return code == XA_OK && strcmp(rows_text(&conn->pipeline.rows, 0, 0), "1") == 0;
}

int mysql_judge_rollback(struct sql_conn *conn, int code)
{
    if (!conn->pipeline.reply.warned)
        return code;
    bool is_own_branch = conn->request.step != STEP_ROLLBACK_OTHER;
    if (is_mariadb(conn) && is_own_branch && wrote_only_temporary_tables(conn))
        return code;
    return sql_fail(conn, XA_HEURMIX, FAULT_PERMANENT,
                    "a write to a non-transactional table, such as MyISAM, could not be rolled back; check "
                    "the data, and convert the table with ALTER TABLE ... ENGINE=InnoDB");
}
