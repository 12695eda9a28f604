#include "tm/store/sql/dialect.h"

#include "tm/store/shared/registry.h"
#include "tm/store/sql/origin.h"

#include <string.h>

_Static_assert(PRESENCE_S == 6 && REGISTRY_FORMAT == 2 && ENTRY_FORMAT == 86,
               "the SQL below spells these out");

/* clang-format off */

/* Every row is soon deleted, so vacuuming is due after a count of them, whatever the table's size. */
#define VACUUM_OFTEN \
    "WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000,\n" \
    "        autovacuum_vacuum_cost_delay = 0)"

static const char *const postgresql_creation[] = {
    ("CREATE TABLE IF NOT EXISTS troth_leases (\n"
     "    owner bigint NOT NULL,\n"
     "    seat smallint NOT NULL,\n"
     "    PRIMARY KEY (owner, seat)\n"
     ") " VACUUM_OFTEN),
    ("CREATE TABLE IF NOT EXISTS troth_entries (\n"
     "    kind smallint NOT NULL,\n"
     "    owner bigint NOT NULL,\n"
     "    serial bigint NOT NULL,\n"
     "    body bytea NOT NULL,\n"
     "    PRIMARY KEY (kind, owner, serial)\n"
     ") " VACUUM_OFTEN),
    ("INSERT INTO troth_entries VALUES (86, 0, 0, convert_to('2 ' || gen_random_uuid(), 'UTF8'))\n"
     "    ON CONFLICT DO NOTHING"),
    NULL,
};

/* A plan that is made while the table is small must not read all of its dead rows later. */
static const char *const postgresql_settings[] = {
    "SET default_transaction_isolation = 'read committed'",
    "SET lock_timeout = '2s'",
    "SET enable_seqscan = off",
    "SET jit = off",
    "SET client_min_messages = warning", /* Only a warning tells of a commit that the standby lacks. */
    NULL,
};

static const struct dialect postgresql = {
    .driver_kind = "PostgreSQL",
    .numbers_parameters = true,
    .creation_lock = "SELECT pg_advisory_xact_lock(x'74726f7468'::bigint)",
    .creation = postgresql_creation,
    .grants = "GRANT SELECT, INSERT, UPDATE, DELETE ON troth_entries, troth_leases TO application_user;\n",
    .find_tables =
        "SELECT format('%I.%I', nspname, relname), pg_class.oid, (relpersistence = 'p')::int"
        " FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace"
        " WHERE pg_class.oid IN (to_regclass('troth_entries'), to_regclass('troth_leases')) ORDER BY relname",
    .settings = postgresql_settings,
    .limit_idling =
        "SELECT set_config('idle_session_timeout', '6s', false), set_config('tcp_user_timeout', '6s', false),"
        " set_config('idle_in_transaction_session_timeout', '6s', false)",
    .allow_idling = "RESET idle_session_timeout",
    .attend = "SELECT pg_try_advisory_lock(?)::int",
    .is_present = "(NOT pg_try_advisory_xact_lock_shared(entry.owner))::int",
    .share_lock = "FOR KEY SHARE",
    .delete_entries = "DELETE FROM troth_entries",
    .delete_seats = "DELETE FROM troth_leases",
    .overwriting = "ON CONFLICT (kind, owner, serial) DO UPDATE SET body = excluded.body",
    .insert_seats = "INSERT INTO troth_leases",
    .keeping_seats = "ON CONFLICT DO NOTHING",
};

static const char *const mysql_creation[] = {
    ("CREATE TABLE IF NOT EXISTS troth_leases (\n"
     "    owner bigint NOT NULL,\n"
     "    seat smallint NOT NULL,\n"
     "    PRIMARY KEY (owner, seat)\n"
     ") ENGINE = InnoDB"),
    ("CREATE TABLE IF NOT EXISTS troth_entries (\n"
     "    kind smallint NOT NULL,\n"
     "    owner bigint NOT NULL,\n"
     "    serial bigint NOT NULL,\n"
     "    body longblob NOT NULL,\n"
     "    " ORIGIN_COLUMN ",\n"
     "    " SEAL_COLUMN ",\n"
     "    PRIMARY KEY (kind, owner, serial)\n"
     ") ENGINE = InnoDB"),
    "INSERT IGNORE INTO troth_entries VALUES (86, 0, 0, CONCAT('2 ', UUID(), ' ', RAND()))",
    NULL,
};

/* A table's creation time is shown in the session's zone, and no default limit may shorten a read. */
static const char *const mysql_settings[] = {
    "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED",
    "SET innodb_lock_wait_timeout = 2, lock_wait_timeout = 2",
    "SET time_zone = '+00:00', sql_select_limit = 18446744073709551615",
    NULL,
};

static const struct dialect mysql = {
    .driver_kind = "MySQL",
    .locks_past_range = true,
    .records_origin = true,
    .creation = mysql_creation,
    .grants = "GRANT SELECT, INSERT, UPDATE, DELETE ON troth_entries TO application_user;\n"
              "GRANT SELECT, INSERT, DELETE ON troth_leases TO application_user;\n",
    .find_tables =
        "SELECT CONCAT('`', REPLACE(table_schema, '`', '``'), '`.', table_name), create_time, engine = 'InnoDB'"
        " FROM information_schema.tables WHERE table_schema = DATABASE()"
        " AND table_name IN ('troth_entries', 'troth_leases') ORDER BY table_name",
    .settings = mysql_settings,
    .limit_idling = "SET wait_timeout = 6, net_write_timeout = 6",
    .allow_idling = "SET wait_timeout = DEFAULT",
    .attend = "SELECT GET_LOCK(CONCAT('troth:present:', CAST(? AS SIGNED)), 0)",
    .is_present = "IS_USED_LOCK(CONCAT('troth:present:', entry.owner)) IS NOT NULL",
    .share_lock = "LOCK IN SHARE MODE",
    /* Left alone, the server scans a small table, and waits for every row that anyone has locked. */
    .delete_entries = "DELETE troth_entries FROM troth_entries FORCE INDEX (PRIMARY)",
    .delete_seats = "DELETE troth_leases FROM troth_leases FORCE INDEX (PRIMARY)",
    .overwriting = "ON DUPLICATE KEY UPDATE body = VALUES(body)",
    .insert_seats = "INSERT IGNORE INTO troth_leases",
    .keeping_seats = "",
};
/* clang-format on */

const struct dialect *dialect_of(const struct rm_driver *driver)
{
    if (strcmp(driver->kind, postgresql.driver_kind) == 0)
        return &postgresql;
    return strcmp(driver->kind, mysql.driver_kind) == 0 ? &mysql : NULL;
}
