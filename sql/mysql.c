/* mysql.c - the dialect of MySQL and MariaDB. */
#include "sql/dialect.h"

/* Given IN (...), even with a hint, MariaDB scans a short table, and so waits for every locked row. */
#define LISTED                                                                   \
    "JSON_TABLE(concat('[', ?, ']'), '$[*]' COLUMNS (n bigint PATH '$')) listed" \
    " STRAIGHT_JOIN %1 FORCE INDEX (PRIMARY) ON %2 = listed.n"

/* A binary log of statements refuses writes at this level, and each kind of server has its own name for it.
 */
#define READ_COMMITTED                                                     \
    "SET SESSION /*M! tx_isolation */ /*!80000 transaction_isolation */ =" \
    " IF(@@log_bin AND @@binlog_format = 'STATEMENT', 'REPEATABLE-READ', 'READ-COMMITTED')"

/* clang-format off */
static const struct macro macros[] = {
    {"now", "(TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(3)) DIV 1000)"},
    {"hex", "X'%1'"},

    {"for_share", "LOCK IN SHARE MODE"},
    {"for_key_share", "LOCK IN SHARE MODE"},
    {"latest", "LOCK IN SHARE MODE"},
    {"check_snapshot", ""},
    {"index", "FORCE INDEX (%1)"},
    {"insist_on_indexes", ""},

    {"insert_new", "INSERT IGNORE"},
    {"if_absent", ""},
    {"or_update", "ON DUPLICATE KEY UPDATE %2"},
    {"proposed", "VALUES(%1)"},
    {"returning", ""},
    {"save_last_id", "SET @troth_last_id = LAST_INSERT_ID()"},
    {"restore_last_id", "SET last_insert_id = @troth_last_id, @troth_last_id = NULL"},

    /* Without the hint, the server scans a small table, and waits for every locked row. */
    {"delete_by_key", "DELETE %1 FROM %1 FORCE INDEX (PRIMARY)"},
    {"delete_listed", "DELETE %1 FROM " LISTED},
    {"update_listed", "UPDATE " LISTED " %3"},
    /* A plain DELETE would also wait for the row after its range, which someone may be adding. */
    {"delete_first", "DELETE kept FROM (SELECT %2 FROM %1 WHERE %3) expired"
                     " STRAIGHT_JOIN %1 kept FORCE INDEX (PRIMARY) USING (%2)"},
    {"update_first", "UPDATE %1 %3 WHERE %4"},
    {"update_locked", "UPDATE (SELECT %2 FROM %1 WHERE %4) chosen STRAIGHT_JOIN %1 FORCE INDEX (PRIMARY) USING (%2) SET %3"},

    {"name", "varbinary(255)"},
    {"key", "varbinary(255)"},
    {"blob", "longblob"},
    {"serial", "bigint AUTO_INCREMENT"},
    {"spare_running_work", READ_COMMITTED ", innodb_lock_wait_timeout = 1"},
    {"lock_creation", ""},
    {"inline_index", ",\n    KEY %1"},
    {"create_index", ""},
    {"busy_table", "ENGINE = InnoDB"},
    {"store_table", "ENGINE = InnoDB"},

    /* The server counts a wait in whole seconds, and only MariaDB allows none. */
    {"limit_lock_wait", ""},
    {"refuse_lock_wait", "SET innodb_lock_wait_timeout = (VERSION() NOT LIKE '%MariaDB%')"},
    {"take_turn", ""},

    {"origin_columns", "    %1,\n    %2,\n"},
    {"with_random_id", "CONCAT('%1 ', UUID(), ' ', RAND())"},
    {"grant_store", "GRANT SELECT, INSERT, UPDATE, DELETE ON troth_entries TO %1;\n"
                    "GRANT SELECT, INSERT, DELETE ON troth_leases TO %1"},
    {"find_store", "SELECT CONCAT('`', REPLACE(table_schema, '`', '``'), '`.', table_name), create_time, engine = 'InnoDB'"
                   " FROM information_schema.tables WHERE table_schema = DATABASE()"
                   " AND table_name IN ('troth_entries', 'troth_leases') ORDER BY table_name"},
    {"limit_idling", "SET wait_timeout = %1, net_write_timeout = %2"},
    {"allow_idling", "SET wait_timeout = DEFAULT"},
    {"lock_presence", "GET_LOCK(CONCAT('troth:present:', CAST(%1 AS SIGNED)), 0)"},
    {"is_present", "IS_USED_LOCK(CONCAT('troth:present:', %1)) IS NOT NULL"},
    {0},
};
/* clang-format on */

/*
 * No default of the server's may change what the store's SQL means, refuse it, or shorten a read. A table's
 * creation time is shown in the session's zone.
 */
static const char *const store_settings[] = {
    "SET sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION', sql_safe_updates = 0",
    (READ_COMMITTED),
    "SET innodb_lock_wait_timeout = 2, lock_wait_timeout = 2",
    "SET time_zone = '+00:00', sql_select_limit = 18446744073709551615",
    NULL,
};

const struct dialect mysql_dialect = {
    .macros = macros,
    .lexical = &mysql_lexical,
    .locks_past_range = true,
    .forgets_read_locks = true,
    .records_origin = true,
    .poll_period_ms = 10,
    .no_such_table = "42S02",
    .no_privilege = "42000",
    .no_schema = "3D000",
    .store_settings = store_settings,
    /* A transaction has no failed state here. So roll it back, and refuse writes until the caller ends it. */
    .fail_transaction =
        (const char *const[]){"ROLLBACK AND NO CHAIN NO RELEASE", "START TRANSACTION READ ONLY", NULL},
};
