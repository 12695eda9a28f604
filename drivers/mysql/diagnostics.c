/* diagnostics.c - what `troth doctor` asks MySQL and MariaDB, beyond what every connection checks. */
#include "drivers/mysql/dialect.h"

/* clang-format off */
#define HOST "SUBSTRING_INDEX(CURRENT_USER(), '@', -1)"
#define ACCOUNT \
    "CONCAT(QUOTE(LEFT(CURRENT_USER(), CHAR_LENGTH(CURRENT_USER()) - CHAR_LENGTH(" HOST ") - 1)), '@'," \
    " QUOTE(" HOST "))"
#define HAS_PRIVILEGE(names) \
    "EXISTS (SELECT 1 FROM information_schema.user_privileges WHERE BINARY grantee = BINARY " ACCOUNT \
    " AND privilege_type IN (" names "))"

/* A user may always end its own sessions. Privileges that come through a role are not listed. */
#define ENDING_SESSIONS(privilege) \
    {"privileges", DIAGNOSTIC_NOTE, "it may end any user's sessions", \
     "SELECT 'unless a role allows more, it may end only its own sessions, which is enough if the" \
     " application runs as the same user', CONCAT('otherwise run `GRANT PROCESS, " privilege " ON *.* TO '," \
     ACCOUNT ", '`') FROM DUAL WHERE NOT (" HAS_PRIVILEGE("'PROCESS'") \
     " AND " HAS_PRIVILEGE("'SUPER', '" privilege "'") ")"}

#define LAGGING_REPLICA(schema, setting) \
    {"replication", DIAGNOSTIC_RISK, "no replica that lags is visible to this user", \
     "SELECT 'it has a replica that commits do not wait for, so a failover could lose a vote or a decision'," \
     " 'set up semi-synchronous replication and run `SET GLOBAL " setting " = ON`; or never promote that" \
     " replica' FROM DUAL" \
     " WHERE EXISTS (SELECT 1 FROM information_schema.processlist WHERE command LIKE 'Binlog Dump%')" \
     " AND NOT EXISTS (SELECT 1 FROM " schema ".global_variables WHERE variable_value = 'ON' AND" \
     " variable_name IN ('rpl_semi_sync_master_enabled', 'rpl_semi_sync_source_enabled'))"}

static const struct question for_mariadb[] = {
    ENDING_SESSIONS("CONNECTION ADMIN"),
    LAGGING_REPLICA("information_schema", "rpl_semi_sync_master_enabled"),
    {0},
};

static const struct question for_mysql[] = {
    ENDING_SESSIONS("CONNECTION_ADMIN"),
    LAGGING_REPLICA("performance_schema", "rpl_semi_sync_source_enabled"),
    {0},
};

static const struct question for_both[] = {
    {"connection", DIAGNOSTIC_FINE, NULL,
     "SELECT CONCAT(IF(VERSION() LIKE '%MariaDB%', 'MariaDB ', 'MySQL '), SUBSTRING_INDEX(VERSION(), '-', 1),"
     " ', database ', IFNULL(DATABASE(), 'none'), ', as ', CURRENT_USER()), ''"},
    {"settings", DIAGNOSTIC_RISK, NULL,
     "SELECT 'read_only is ON, as on a replica',"
     " 'point the url at the primary, or declare read_only = true' FROM DUAL WHERE @@read_only"},
    {"settings", DIAGNOSTIC_RISK, NULL,
     "SELECT CONCAT('new tables get the engine ', engine, ', which cannot take part in a transaction'),"
     " 'run `SET GLOBAL default_storage_engine = InnoDB`, and set it in the option file too'"
     " FROM information_schema.engines WHERE support = 'DEFAULT' AND xa <> 'YES'"},
    {"tables", DIAGNOSTIC_RISK, "all are transactional",
     "SELECT CONCAT(name, ' is ', engine, ', so a write to it cannot be rolled back'),"
     " CONCAT('run: ALTER TABLE ', name, ' ENGINE=InnoDB') FROM (SELECT engine,"
     " " QUOTED_TABLE_NAME " AS name"
     " FROM information_schema.tables WHERE table_type IN ('BASE TABLE', 'SYSTEM VERSIONED')"
     " AND (table_schema = DATABASE() OR DATABASE() IS NULL)"
     " AND table_schema NOT IN ('mysql', 'sys', 'performance_schema')"
     " AND engine NOT IN (SELECT engine FROM information_schema.engines WHERE xa = 'YES')) t ORDER BY 1"},
    {0},
};
/* clang-format on */

bool mysql_diagnose(struct sql_conn *conn)
{
    return sql_ask(conn, for_both) && sql_ask(conn, is_mariadb(conn) ? for_mariadb : for_mysql);
}
