/* postgresql.c - PostgreSQL's dialect, and the meaning of each macro. */
#include "sql/dialect.h"

/* clang-format off */
static const struct macro macros[] = {
    {"now", "(extract(epoch FROM statement_timestamp()) * 1000)::bigint"}, /* In Unix milliseconds. */
    {"hex", "decode('%1', 'hex')"},
    {"row_id", "ctid"},

    /* Reading. Some servers need a lock to read the {latest} row; others fail in {check_snapshot} if it changed. */
    {"for_share", "FOR SHARE"},
    {"for_key_share", "FOR KEY SHARE"},
    {"latest", ""},
    {"check_snapshot", "%1 AND current_setting('transaction_isolation') <> 'read committed' FOR SHARE"},
    /* Keep the planner to an index: after a table's name, and as a statement that lasts for the transaction. */
    {"index", ""},
    {"insist_on_indexes", "SELECT set_config('enable_seqscan', 'off', true), set_config('enable_sort', 'off', true),"
                          " set_config('enable_bitmapscan', 'off', true), set_config('jit', 'off', true),"
                          " set_config('plan_cache_mode', 'force_generic_plan', true)"},

    /* Inserting. The first two surround an INSERT that does nothing, and counts no row, if the key exists. */
    {"insert_new", "INSERT"},
    {"if_absent", "ON CONFLICT DO NOTHING"},
    {"or_update", "ON CONFLICT (%1) DO UPDATE SET %2"},
    {"proposed", "excluded.%1"},
    {"returning", "RETURNING %1"},
    /* Statements around an INSERT that numbers its row, so that the application's last such number is kept. */
    {"save_last_id", ""},
    {"restore_last_id", ""},

    /* Changing rows of the table %1 without waiting for its others. A list is one parameter, such as '1,2'. */
    {"delete_by_key", "DELETE FROM %1"},
    {"delete_listed", "DELETE FROM %1 WHERE %2 = ANY (string_to_array(?, ',')::bigint[])"},
    {"update_listed", "UPDATE %1 %3 WHERE %2 = ANY (string_to_array(?, ',')::bigint[])"},
    /* %2 is the primary key, and the last argument is a condition with ORDER BY and LIMIT. */
    {"delete_first", "DELETE FROM %1 WHERE ctid = ANY (ARRAY(SELECT ctid FROM %1 WHERE %3))"},
    {"update_first", "UPDATE %1 %3 WHERE %2 = ANY (ARRAY(SELECT %2 FROM %1 WHERE %4))"},
    /* This one sets %3 in the rows that %4 locks. Only %4 may have parameters. */
    {"update_locked", "UPDATE %1 SET %3 WHERE %2 = ANY (ARRAY(SELECT %2 FROM %1 WHERE %4))"},

    /* Creating tables. The first three types compare byte by byte. */
    {"name", "text COLLATE \"C\""},
    {"key", "bytea"},
    {"blob", "bytea"},
    {"serial", "bigint GENERATED ALWAYS AS IDENTITY"},
    /* For the session: read without locking, and do not make others queue for long behind a wait. */
    {"spare_running_work", ""},
    {"lock_creation", "SELECT pg_advisory_xact_lock(x'74726f7468'::bigint)"},
    /* Each index is given both ways: after the table's last column, and as a statement. */
    {"inline_index", ""},
    /* IF NOT EXISTS would lock the table before it looked. */
    {"create_index", "DO $$DECLARE wanted text := $index$%1$index$;\n"
                     "BEGIN IF to_regclass(quote_ident(current_schema()) || '.' || split_part(wanted, ' ', 1)) IS NULL\n"
                     "    THEN EXECUTE 'CREATE INDEX ' || wanted; END IF; END$$"},
    /* Rows come and go, so vacuuming is due after a count of them, whatever the table's size. */
    {"busy_table", "WITH (autovacuum_vacuum_scale_factor = 0.01, autovacuum_vacuum_threshold = 1000)"},
    {"store_table", "WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000,\n"
                    "        autovacuum_vacuum_cost_delay = 0)"},

    /* Statements that start a merged group. The first lasts for the transaction, and takes milliseconds. */
    {"limit_lock_wait", "SET LOCAL lock_timeout = %1"},
    {"refuse_lock_wait", "SET LOCAL lock_timeout = 1"},
    {"take_turn", "SELECT pg_advisory_xact_lock(%1)"},

    /* The decision store. */
    {"origin_columns", ""},
    {"with_random_id", "convert_to('%1 ' || gen_random_uuid(), 'UTF8')"},
    {"grant_store", "GRANT SELECT, INSERT, UPDATE, DELETE ON troth_entries, troth_leases TO %1"},
    /* For each table: its quoted full name, a value that a restore changes, and 1 if it survives a crash. */
    {"find_store", "SELECT format('%I.%I', nspname, relname), pg_class.oid, (relpersistence = 'p')::int"
                   " FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace"
                   " WHERE pg_class.oid IN (to_regclass('troth_entries'), to_regclass('troth_leases')) ORDER BY relname"},
    /* End the session once it has been silent for %1 seconds, or %2 where it can hold locks; and stop doing so. */
    {"limit_idling", "SELECT set_config('idle_session_timeout', '%1s', false), set_config('tcp_user_timeout', '%2s', false),"
                     " set_config('idle_in_transaction_session_timeout', '%2s', false)"},
    {"allow_idling", "RESET idle_session_timeout"},
    /* 1 if this session now holds the presence lock of the owner %1; and 1 if another session does. */
    {"lock_presence", "pg_try_advisory_lock(%1)::int"},
    {"is_present", "(NOT pg_try_advisory_xact_lock_shared(%1))::int"},
    {0},
};
/* clang-format on */

static const char *const store_settings[] = {
    "SET default_transaction_isolation = 'read committed'",
    "SET lock_timeout = '2s'",
    "SET enable_seqscan = off", /* A plan made for a small table must not read all its dead rows later. */
    "SET jit = off",
    "SET client_min_messages = warning", /* Only a warning tells of a commit that the standby lacks. */
    NULL,
};

const struct dialect postgresql_dialect = {
    .macros = macros,
    .lexical = &postgresql_lexical,
    .numbers_parameters = true,
    .transactional_ddl = true,
    .writes_return_rows = true,
    .poll_period_ms = 3,
    .no_such_table = "42P01",
    .no_privilege = "42501",
    .no_schema = "3F000",
    .store_settings = store_settings,
    .fail_transaction = (const char *const[]){"SELECT 'a send to the outbox failed'::int", NULL},
};
