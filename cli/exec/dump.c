/*
 * The tools write for a client that commits each statement and then disconnects. So their locks and commits
 * are left out, and their settings last only as long as the dump. They spell each statement in one way, which
 * is matched exactly.
 */
#include "cli/exec/dump.h"

#include <jansson.h>
#include <string.h>

#define SEVERAL_ROWS "21000"

static bool starts_with(const char *sql, const char *prefix)
{
    return strncmp(sql, prefix, strlen(prefix)) == 0;
}

static bool starts_with_any(const char *sql, const char *const *prefixes)
{
    while (*prefixes != NULL && !starts_with(sql, *prefixes))
        prefixes++;
    return *prefixes != NULL;
}

static bool is_utf8(const char *sql)
{
    json_t *text = json_string(sql);
    json_decref(text);
    return text != NULL;
}

static void keep(struct dump *dump, const char *sql, const struct advice *advice)
{
    dump->take(dump->context, (struct step){.sql = sql, .advice = advice});
}

static void add(struct dump *dump, const char *sql, const char *parameter, const struct advice *advice)
{
    dump->take(dump->context, (struct step){sql, parameter, advice, true});
}

/* The prefix, and then `text` up to `end` with each doubled `quote` made single. */
static const char *join(struct dump *dump, const char *prefix, const char *text, const char *end, char quote,
                        const char *suffix)
{
    buffer_clear(&dump->scratch);
    buffer_add_text(&dump->scratch, prefix);
    for (; text < end; text += *text == quote ? 2 : 1)
        buffer_add(&dump->scratch, text, 1);
    buffer_add_text(&dump->scratch, suffix);
    dump->is_out_of_memory |= dump->scratch.failed;
    return dump->scratch.failed ? "" : dump->scratch.data;
}

/* Whether the statement inserts into another table than the last did. If so, that is now `dump->table`. */
static bool turns_to_table(struct dump *dump, struct words sql)
{
    if (!words_take(&sql, "INSERT") && !words_take(&sql, "REPLACE"))
        return false;
    (void)words_take(&sql, "IGNORE");
    if (!words_take(&sql, "INTO"))
        return false;
    words_skip_blanks(&sql);
    const char *name = sql.at;
    while (sql.at < sql.end && *sql.at != '(' && !words_at_blank(sql))
        (void)words_skip_token(&sql);
    size_t size = (size_t)(sql.at - name);
    if (size == 0 || (size == dump->table.size && memcmp(name, dump->table.data, size) == 0))
        return false;
    buffer_clear(&dump->table);
    buffer_add(&dump->table, name, size);
    dump->is_out_of_memory |= dump->table.failed;
    return !dump->table.failed;
}

/* The settings that pg_dump changes, and how it starts to. */
static const struct {
    const char *name;
    const char *change;
} postgresql_settings[] = {
    {"SESSION AUTHORIZATION", "SET SESSION AUTHORIZATION '"},
    {"role", "SET ROLE "},
    {"check_function_bodies", "SET check_function_bodies "},
    {"default_table_access_method", "SET default_table_access_method "},
    {"default_tablespace", "SET default_tablespace "},
    {"row_security", "SET row_security "},
    {"search_path", "SELECT pg_catalog.set_config('search_path', '', false)"},
    {"standard_conforming_strings", "SET standard_conforming_strings = off"},
    {"xmloption", "SET xmloption "},
};

/* Behind a pooler, a setting for the session would pass to other clients. */
static bool change_setting(struct dump *dump, struct words sql)
{
    bool is_known = false;
    for (size_t i = 0; i < COUNT_OF(postgresql_settings); i++) {
        if (starts_with(sql.at, postgresql_settings[i].change)) {
            dump->changed_settings |= 1U << i;
            is_known = true;
        }
    }
    if (starts_with(sql.at, "SET ") && !starts_with(sql.at, "SET LOCAL "))
        keep(dump, join(dump, "SET LOCAL ", sql.at + strlen("SET "), sql.end, '\0', ""), NULL);
    else if (is_known)
        keep(dump, "SET LOCAL search_path = ''", NULL);
    else
        return false;
    return true;
}

/* Later statements need the usual settings, and so does a decision that is kept in this database. */
static void restore_settings(struct dump *dump)
{
    for (size_t i = 0; i < COUNT_OF(postgresql_settings); i++) {
        const char *name = postgresql_settings[i].name;
        if ((dump->changed_settings >> i & 1) != 0)
            add(dump,
                join(dump, "SET LOCAL ", name, name + strlen(name), '\0',
                     i == 0 ? " DEFAULT" : " TO DEFAULT"),
                NULL, NULL);
    }
    dump->changed_settings = 0;
}

/* A rollback does not undo setval(), unless the transaction has given the sequence new storage. */
static void restart_sequence(struct dump *dump, struct words sql)
{
    static const char call[] = "SELECT pg_catalog.setval(";
    static const struct advice advice[] = {
        {"42501",
         "only the owner of a sequence can set it in a way that rolls back; load the dump as that role"},
        {0}};
    if (!starts_with(sql.at, call) || sql.at[strlen(call)] != '\'')
        return;
    sql.at += strlen(call);
    const char *name = sql.at + 1;
    (void)words_skip_token(&sql);
    add(dump, join(dump, "ALTER SEQUENCE ", name, sql.at - 1, '\'', " RESTART"), NULL, advice);
}

static const char *adapt_postgresql(struct dump *dump, struct words sql)
{
    /* With a trigger, the subquery has a row too many, and its error stops the load before the trigger runs.
     */
    static const char check[] =
        "SELECT WHERE 0 = (SELECT 1 UNION ALL SELECT 1 FROM pg_trigger WHERE NOT tgisinternal AND tgtype & 4 "
        "<> 0"
        " AND tgrelid IN (SELECT $1::text::regclass UNION SELECT relid FROM "
        "pg_partition_tree($1::text::regclass))"
        " AND tgenabled IN ('A', CASE current_setting('session_replication_role') WHEN 'replica' THEN 'R'"
        " ELSE 'O' END::\"char\"))";
    static const struct advice trigger_advice[] = {
        {SEVERAL_ROWS, "the table has a trigger that would run again on the dump's rows; dump with "
                       "--disable-triggers, or put ALTER TABLE ... DISABLE TRIGGER USER before the dump and "
                       "ENABLE TRIGGER USER after it"},
        {0}};
    static const struct advice advice[] = {
        {"23503", "if the tables refer to each other, dump with --disable-triggers"}, {0}};
    /* Only the rows of large objects are in a transaction, and the time limit is exec's own. */
    if (strcmp(sql.at, "BEGIN") == 0 || strcmp(sql.at, "COMMIT") == 0 ||
        starts_with_any(sql.at,
                        WORDS("SET statement_timeout ", "SET lock_timeout ", "SET transaction_timeout ",
                              "SET idle_in_transaction_session_timeout ")))
        return NULL;
    if (!is_utf8(sql.at) || (starts_with(sql.at, "SET client_encoding ") && strstr(sql.at, "'UTF8'") == NULL))
        return "this dump is not UTF-8; dump again with --encoding=UTF8";
    if (starts_with(sql.at, "COPY "))
        return "exec cannot run COPY; dump again with --inserts or --rows-per-insert=1000";
    if (starts_with_any(sql.at, WORDS("CREATE DATABASE ", "DROP DATABASE ")))
        return "a database cannot be made in a transaction; make it first, and dump again without --create";
    if (change_setting(dump, sql))
        return NULL;
    restart_sequence(dump, sql);
    if (turns_to_table(dump, sql))
        add(dump, check, dump->table.data, trigger_advice);
    keep(dump, sql.at, advice);
    return NULL;
}

static void check_mysql_triggers(struct dump *dump)
{
    static const char check[] =
        "SELECT 1 FROM DUAL WHERE 0 = (SELECT 1 UNION ALL SELECT 1 FROM information_schema.triggers"
        " WHERE event_manipulation = 'INSERT' AND event_object_schema = DATABASE()"
        " AND BINARY event_object_table = BINARY ?)";
    static const struct advice advice[] = {
        {SEVERAL_ROWS, "the table has a trigger that would run again on the dump's rows; drop it, load the "
                       "dump, and then create it again"},
        {0}};
    const char *name = dump->table.data;
    bool is_quoted = *name == '`' || *name == '"';
    char quote = (char)(is_quoted ? *name : 0);
    add(dump, check, join(dump, "", name + is_quoted, name + dump->table.size - is_quoted, quote, ""),
        advice);
}

/*
 * Blobs are dumped as they are, and the server takes them so. But in the dump's lax mode it would also take
 * text that was saved in another encoding, and garble it.
 */
static void keep_raw_bytes(struct dump *dump, const char *sql)
{
    static const struct advice advice[] = {
        {"", "these rows are not UTF-8, so they are checked strictly; dump again with --hex-blob, and do not "
             "convert the file"},
        {0}};
    add(dump,
        "SET @troth_mode = @@sql_mode, sql_mode = CONCAT(@@sql_mode, "
        "',STRICT_ALL_TABLES,ALLOW_INVALID_DATES')",
        NULL, NULL);
    keep(dump, sql, advice);
    add(dump, "SET sql_mode = @troth_mode", NULL, NULL);
}

static const char *adapt_mysql(struct dump *dump, struct words sql)
{
    if (dump->has_foreign_charset)
        return "this dump is not UTF-8; dump again with --default-character-set=utf8mb4";
    if (starts_with_any(sql.at,
                        WORDS("LOCK TABLES ", "UNLOCK TABLES", "/*!40000 ALTER TABLE ", "COMMIT", "commit",
                              "set autocommit=", "SET AUTOCOMMIT=", "SET @OLD_AUTOCOMMIT=")))
        return NULL;
    if (starts_with_any(sql.at, WORDS("CREATE DATABASE ", "/*!40000 DROP DATABASE ", "USE ")))
        return "a resource is one database; dump each by itself, without --databases or --all-databases";
    if (starts_with_any(sql.at, WORDS("DELIMITER ", "/*!50003 DROP ", "/*!50032 DROP ", "/*!50106 DROP ")))
        return "stored code cannot be made in a transaction; dump again with --skip-triggers and without "
               "--routines or --events, and create it with the mysql client after the load";
    if (starts_with_any(sql.at, WORDS("CREATE ", "DROP ", "/*!50001 ")))
        return "tables cannot be made in a transaction; make them first with the mysql client, from a dump "
               "with --no-data --skip-triggers, and dump the rows with --no-create-info";
    if (starts_with_any(sql.at, WORDS("CHANGE ", "STOP ")))
        return "replication cannot be set up in a transaction; dump again without --source-data, "
               "--master-data or the like";
    if (turns_to_table(dump, sql))
        check_mysql_triggers(dump);
    if (is_utf8(sql.at))
        keep(dump, sql.at, NULL);
    else
        keep_raw_bytes(dump, sql.at);
    return NULL;
}

/* Some of what mysqldump writes comes before the mark by which a dump is known, or in a dump that has none.
 */
static const char *adapt_other(struct dump *dump, struct words sql)
{
    if (!is_utf8(sql.at))
        return "this is not UTF-8; save text as UTF-8, but that would corrupt binary values, so first write "
               "any "
               "of those in hex, as mysqldump does with --hex-blob";
    if (starts_with_any(sql.at, WORDS("/*!40101 SET NAMES ", "/*!50503 SET NAMES ")))
        dump->has_foreign_charset = strstr(sql.at, " utf8") == NULL && strstr(sql.at, " binary") == NULL;
    /* Without that check, MariaDB can undo a load in silence, so Troth may refuse to commit it. */
    bool stops_checks =
        starts_with(sql.at, "/*!40014 SET @OLD_UNIQUE_CHECKS=@@UNIQUE_CHECKS, UNIQUE_CHECKS=0 ");
    keep(dump, stops_checks ? "SET @OLD_UNIQUE_CHECKS=@@UNIQUE_CHECKS" : sql.at, NULL);
    return NULL;
}

const char *dump_adapt(struct dump *dump, struct words statement, bool is_in_dump)
{
    if (starts_with(statement.at, "SET @MYSQLDUMP_TEMP_LOG_BIN "))
        return "the server's GTIDs cannot be set in a transaction; dump again with --set-gtid-purged=OFF";
    if (is_in_dump)
        return (statement.rules == &postgresql_lexical ? adapt_postgresql : adapt_mysql)(dump, statement);
    restore_settings(dump);
    return adapt_other(dump, statement);
}

void dump_finish(struct dump *dump)
{
    restore_settings(dump);
    buffer_release(&dump->table);
    buffer_release(&dump->scratch);
}
