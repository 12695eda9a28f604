/* diagnostics.c - what `troth doctor` asks PostgreSQL, beyond what every connection checks. */
#include "drivers/postgresql/dialect.h"

static bool is_pooled(const struct sql_conn *conn)
{
    return conn->base.is_pooled;
}

/* clang-format off */
#define NOTIFIES "'\\m(pg_notify\\s*[(]|notify\\s+[[:alpha:]_\"%''])'"

const struct question postgresql_questions[] = {
    {"connection", DIAGNOSTIC_FINE, NULL,
     "SELECT format('PostgreSQL %s, database %I, as %I', split_part(current_setting('server_version'), ' ', 1),"
     " current_database(), current_user), ''", NULL},
    {"connection", DIAGNOSTIC_FINE, NULL,
     "SELECT 'the url leads through a pooler, so statements are not kept prepared, and recovery shares the"
     " pool unless direct_url is set', ''", is_pooled},
    {"settings", DIAGNOSTIC_RISK, NULL,
     "SELECT 'full_page_writes is off, so a power cut could tear a page, unless the file system prevents it',"
     " 'run `ALTER SYSTEM SET full_page_writes = on` and `SELECT pg_reload_conf()`'"
     " WHERE current_setting('full_page_writes') = 'off'", NULL},
    {"settings", DIAGNOSTIC_NOTE, NULL,
     "SELECT format('only %s of its %s connections can prepare at once', slots, connections),"
     " format('run `ALTER SYSTEM SET max_prepared_transactions = %s` and restart it', connections)"
     " FROM (SELECT current_setting('max_prepared_transactions')::int AS slots,"
     " current_setting('max_connections')::int AS connections) s WHERE slots BETWEEN 1 AND connections - 1",
     NULL},
    {"privileges", DIAGNOSTIC_RISK, "it may finish Troth's branches and end its sessions",
     "SELECT format('role %I may not end sessions, as recovery must', session_user),"
     " format('run `GRANT EXECUTE ON FUNCTION pg_terminate_backend TO %I`', session_user)"
     " WHERE NOT has_function_privilege(session_user, 'pg_terminate_backend(int, bigint)', 'EXECUTE')"
     /* In a gid, this is how "troth" starts in base64. */
     " UNION SELECT format('role %I has prepared Troth transactions, which %I may not finish', owner,"
     " session_user), format('if they are this application''s, put the user %I in the url', owner)"
     " FROM pg_prepared_xacts WHERE database = current_database() AND strpos(gid, '_dHJvdG') > 0"
     " AND NOT pg_has_role(session_user, owner, 'MEMBER')", NULL},
    {"privileges", DIAGNOSTIC_NOTE, NULL,
     "SELECT DISTINCT format('role %I runs Troth here too, and %I may not end its sessions', usename,"
     " session_user), format('if it runs this application, put the user %I in the url', usename)"
     " FROM pg_stat_activity WHERE datname = current_database() AND strpos(application_name, 'troth:') > 0"
     " AND NOT pg_has_role(session_user, usesysid, 'USAGE')", NULL},
    {"tables", DIAGNOSTIC_RISK, "none is unlogged",
     "SELECT format('%s is unlogged, so a crash empties it even of committed rows', oid::regclass),"
     " format('run `ALTER TABLE %s SET LOGGED`, or revoke this user''s right to write to it', oid::regclass)"
     " FROM pg_class WHERE relkind = 'r' AND relpersistence = 'u'"
     " AND has_table_privilege(oid, 'INSERT, UPDATE, DELETE') ORDER BY 1", NULL},
    {"tables", DIAGNOSTIC_NOTE, NULL,
     "SELECT format('%s is a foreign table, and a write to it cannot be prepared', oid::regclass),"
     " 'to write there, make its server a resource of its own' FROM pg_class WHERE relkind = 'f'"
     " AND has_table_privilege(oid, 'INSERT, UPDATE, DELETE') ORDER BY 1", NULL},
    /* A trigger may notify only now and then, or only in transactions with one writer, so this is a note. */
    {"tables", DIAGNOSTIC_NOTE, NULL,
     "WITH RECURSIVE code AS (SELECT p.oid, proname,"
     " regexp_replace(coalesce(pg_get_function_sqlbody(p.oid), prosrc), '--[^\\n]*', '', 'g') AS body"
     " FROM pg_proc p JOIN pg_namespace n ON n.oid = pronamespace"
     " WHERE nspname NOT IN ('pg_catalog', 'information_schema')),"
     /* The tcn extension's function is written in C. */
     " notifier AS (SELECT oid, proname FROM code WHERE body ~* " NOTIFIES " OR body = 'triggered_change_notification'"
     " UNION SELECT c.oid, c.proname FROM notifier n JOIN code c ON strpos(lower(c.body), lower(n.proname)) > 0"
     " AND c.body ~* ('(?<![[:alnum:]_])' || regexp_replace(n.proname, '\\W', '.', 'g') || '\"?\\s*[(]'))"
     " SELECT format('%s on %s can NOTIFY, and a transaction that does cannot be prepared', name,"
     " relation::regclass), 'if a transaction writes there and to another resource, have it insert a row"
     " instead, and let the listener poll or use the outbox' FROM ("
     "SELECT format('trigger %I', tgname) AS name, tgrelid AS relation FROM pg_trigger"
     " WHERE tgenabled IN ('O', 'A') AND tgfoid IN (SELECT oid FROM notifier)"
     " UNION SELECT format('rule %I', rulename), ev_class FROM pg_rewrite WHERE ev_type <> '1'"
     " AND ev_enabled IN ('O', 'A') AND pg_get_ruledef(oid) ~* " NOTIFIES ") found"
     " WHERE has_table_privilege(relation, 'INSERT, UPDATE, DELETE, TRUNCATE') ORDER BY 1", NULL},
    {"replication", DIAGNOSTIC_RISK, "no standby that lags is connected",
     "SELECT 'it has a standby that commits do not wait for, so a failover could lose a vote or a decision',"
     " 'run `ALTER SYSTEM SET synchronous_standby_names = ''*''`, `ALTER SYSTEM SET synchronous_commit = on`"
     " and `SELECT pg_reload_conf()`, after which commits stall while no standby is up; or never"
     " promote that standby'"
     " WHERE (current_setting('synchronous_standby_names') = ''"
     " OR current_setting('synchronous_commit') = 'local') AND EXISTS (SELECT FROM pg_stat_replication r"
     " WHERE application_name <> 'pg_basebackup' AND NOT EXISTS (SELECT FROM pg_replication_slots"
     " WHERE active_pid = r.pid AND slot_type = 'logical'))"
     " UNION ALL SELECT format('synchronous_standby_names is %L, and too few synchronous standbys are"
     " connected, so every commit stalls', names), 'start the standby; or, to go on without one, run"
     " `ALTER SYSTEM RESET synchronous_standby_names` and `SELECT pg_reload_conf()`'"
     " FROM current_setting('synchronous_standby_names') names WHERE " HAS_STANDBY " = 1"
     " AND coalesce(substring(names FROM '([0-9]+) *[(]')::int, 1) > (SELECT count(*)"
     /* A role without pg_read_all_stats sees each standby, but not its state. */
     " FROM pg_stat_replication WHERE coalesce(sync_state, 'sync') IN ('sync', 'quorum'))", NULL},
    {0},
};
/* clang-format on */
