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
    {0},
};
/* clang-format on */
