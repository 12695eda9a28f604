/* diagnostics.c - what `troth doctor` asks MySQL and MariaDB, beyond what every connection checks. */
#include "drivers/mysql/dialect.h"

/* clang-format off */
#define HAS_PRIVILEGE(names) \
    "EXISTS (SELECT 1 FROM information_schema.user_privileges WHERE BINARY grantee = BINARY " ACCOUNT \
    " AND privilege_type IN (" names "))"

/* A user may always end its own sessions. Privileges that come through a role are not listed. */
#define ENDING_SESSIONS(server, privilege) \
    {"privileges", DIAGNOSTIC_NOTE, "it may end any user's sessions", \
     "SELECT 'unless a role allows more, it may end only its own sessions, which is enough if the" \
     " application runs as the same user', CONCAT('otherwise run `GRANT PROCESS, " privilege " ON *.* TO '," \
     ACCOUNT ", '`') FROM DUAL WHERE NOT (" HAS_PRIVILEGE("'PROCESS'") \
     " AND " HAS_PRIVILEGE("'SUPER', '" privilege "'") ")", server}

#define LAGGING_REPLICA(server, schema, setting) \
    {"replication", DIAGNOSTIC_RISK, "no replica that lags is visible to this user", \
     "SELECT 'it has a replica that commits do not wait for, so a failover could lose a vote or a decision'," \
     " 'set up semi-synchronous replication and run `SET GLOBAL " setting " = ON`; or never promote that" \
     " replica' FROM DUAL" \
     " WHERE EXISTS (SELECT 1 FROM information_schema.processlist WHERE command LIKE 'Binlog Dump%')" \
     " AND NOT EXISTS (SELECT 1 FROM " schema ".global_variables WHERE variable_value = 'ON' AND" \
     " variable_name IN ('rpl_semi_sync_master_enabled', 'rpl_semi_sync_source_enabled'))", server}

static bool is_mysql(const struct sql_conn *conn)
{
    return !is_mariadb(conn);
}

const struct question mysql_questions[] = {
    {"connection", DIAGNOSTIC_FINE, NULL,
     "SELECT CONCAT(IF(VERSION() LIKE '%MariaDB%', 'MariaDB ', 'MySQL '), SUBSTRING_INDEX(VERSION(), '-', 1),"
     " ', database ', IFNULL(DATABASE(), 'none'), ', as ', CURRENT_USER()), ''", NULL},
    {"connection", DIAGNOSTIC_NOTE, NULL,
     "SELECT 'the url names no database, so a statement fails unless it names one with each table',"
     " 'add /DATABASE after the host in the url' FROM DUAL WHERE DATABASE() IS NULL", NULL},
    {"settings", DIAGNOSTIC_RISK, NULL,
     "SELECT 'read_only is ON, as on a replica',"
     " 'point the url at the primary, or declare read_only = true' FROM DUAL WHERE @@read_only", NULL},
    {"settings", DIAGNOSTIC_RISK, NULL,
     "SELECT CONCAT('new tables get the engine ', engine, ', which cannot take part in a transaction'),"
     " 'run `SET GLOBAL default_storage_engine = InnoDB`, and set it in the option file too'"
     " FROM information_schema.engines WHERE support = 'DEFAULT' AND xa <> 'YES'", NULL},
    {"tables", DIAGNOSTIC_RISK, "all are transactional",
     "SELECT CONCAT(name, ' is ', engine, ', so a write to it cannot be rolled back'),"
     " CONCAT('run: ALTER TABLE ', name, ' ENGINE=InnoDB') FROM (SELECT engine,"
     " " QUOTED_TABLE_NAME " AS name"
     " FROM information_schema.tables WHERE table_type IN ('BASE TABLE', 'SYSTEM VERSIONED')"
     " AND (table_schema = DATABASE() OR DATABASE() IS NULL)"
     " AND table_schema NOT IN ('mysql', 'sys', 'performance_schema')"
     " AND engine NOT IN (SELECT engine FROM information_schema.engines WHERE xa = 'YES')) t ORDER BY 1",
     NULL},
    ENDING_SESSIONS(is_mariadb, "CONNECTION ADMIN"),
    ENDING_SESSIONS(is_mysql, "CONNECTION_ADMIN"),
    LAGGING_REPLICA(is_mariadb, "information_schema", "rpl_semi_sync_master_enabled"),
    LAGGING_REPLICA(is_mysql, "performance_schema", "rpl_semi_sync_source_enabled"),
    {"replication", DIAGNOSTIC_NOTE, NULL,
     "SELECT 'it cannot show the filters of its replicas, and one with a filter can stop at a prepared"
     " transaction', 'run `troth doctor` with each replica as a read_only resource' FROM DUAL"
     " WHERE EXISTS (SELECT 1 FROM information_schema.processlist WHERE command LIKE 'Binlog Dump%')", NULL},
    {0},
};
/* clang-format on */

static void tell_filters(struct sql_conn *conn)
{
    const char *const *filters = WORDS("BINLOG_DO_DB", "BINLOG_IGNORE_DB", "REPLICATE_DO_DB",
                                       "REPLICATE_IGNORE_DB", "REPLICATE_DO_TABLE", "REPLICATE_IGNORE_TABLE",
                                       "REPLICATE_WILD_DO_TABLE", "REPLICATE_WILD_IGNORE_TABLE");
    const struct rows *status = &conn->pipeline.rows;
    for (size_t row = 0; row < rows_count(status); row++) {
        for (size_t column = 0; rows_name(status, column) != NULL; column++) {
            const char *name = rows_name(status, column);
            const char *value = rows_text(status, row, column);
            if (*value == '\0' || words_first_among(words_of(name, &mysql_lexical), filters) == NULL)
                continue;
            char message[512];
            line_format(
                message, sizeof message,
                "%s is %.200s, and a replica can stop at a prepared transaction that a filter cuts, or "
                "lose part of it in a failover",
                name, value);
            sql_tell(
                conn, DIAGNOSTIC_RISK, "replication", message,
                "remove the filter, also from the option file, and copy what it left out to the replica");
        }
    }
}

/* Only SHOW has the filters on every server. MySQL 8.2 renamed the binary log's. */
bool mysql_diagnose_filters(struct sql_conn *conn, bool may_replicate)
{
    static const char purpose[] = "look for replication filters";
    int code = pipeline_query(conn, purpose, "SHOW BINARY LOG STATUS");
    if (code == XAER_RMERR)
        code = pipeline_query(conn, purpose, "SHOW MASTER STATUS");
    bool is_hidden = code != XA_OK;
    if (code == XA_OK)
        tell_filters(conn);
    if (code != XAER_RMFAIL)
        code = pipeline_query(conn, purpose,
                              is_mariadb(conn) ? "SHOW ALL REPLICAS STATUS" : "SHOW REPLICA STATUS");
    if (code == XA_OK)
        tell_filters(conn);
    if (code != XAER_RMFAIL && may_replicate && (is_hidden || code != XA_OK))
        sql_tell(conn, DIAGNOSTIC_NOTE, "replication",
                 "it does not show this user its replication filters, which can stop a replica",
                 is_mariadb(conn)
                     ? "run `troth doctor` once as a user with BINLOG MONITOR and REPLICA MONITOR"
                     : "run `troth doctor` once as a user with REPLICATION CLIENT");
    return code != XAER_RMFAIL;
}
