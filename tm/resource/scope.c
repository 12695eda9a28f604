#include "tm/resource/scope.h"

#include "xa/base/words.h"

#include <string.h>

/* A batch may go to either kind of server, and they write comments differently. */
static bool starts_with(const char *sql, const char *const *verbs)
{
    return words_first_among(words_of(sql, &postgresql_lexical), verbs) != NULL ||
           words_first_among(words_of(sql, &mysql_lexical), verbs) != NULL;
}

/* MySQL's @name. In PostgreSQL, @ is only part of operators. */
static bool names_a_variable(struct words sql)
{
    for (bool more = strchr(sql.at, '@') != NULL; more && sql.at < sql.end; (void)words_skip_token(&sql)) {
        if (sql.at[0] == '@' && sql.at[1] > ' ' && strchr("@>?-(", sql.at[1]) == NULL)
            return true;
    }
    return false;
}

/* Whether what follows SET LOCAL is for PostgreSQL. To MySQL, LOCAL is another word for SESSION. */
static bool is_postgresql_setting(struct words sql)
{
    if (words_first_among(sql, WORDS("LOCK_TIMEOUT", "ROLE", "SEARCH_PATH", "STATEMENT_TIMEOUT",
                                     "SYNCHRONOUS_COMMIT", "TIME", "TIMEZONE", "WORK_MEM")) != NULL)
        return true;
    words_skip_blanks(&sql);
    return sql.at < sql.end && words_skip_token(&sql) && (*sql.at == '.' || words_take(&sql, "TO"));
}

static bool sets_for_transaction(struct words sql)
{
    if (!words_take(&sql, "SET"))
        return false;
    if (words_take(&sql, "LOCAL"))
        return is_postgresql_setting(sql);
    return words_first_among(sql, WORDS("CONSTRAINTS", "TRANSACTION", "STATEMENT")) != NULL;
}

static bool changes_session(const char *text, struct words sql)
{
    if (starts_with(text, WORDS("SET")))
        return !sets_for_transaction(words_of(text, &postgresql_lexical));
    if (starts_with(text,
                    WORDS("BEGIN", "DECLARE", "DISCARD", "DO", "EXECUTE", "HANDLER", "LISTEN", "RESET")))
        return true;
    if (words_mention(sql, WORDS("SET_CONFIG"))) /* Its last argument says whether it is local. */
        return !words_mention(sql, WORDS("TRUE")) || words_mention(sql, WORDS("FALSE"));
    bool may_create =
        starts_with(text, WORDS("CREATE", "SELECT")) && words_mention(sql, WORDS("CREATE", "INTO"));
    return (may_create && words_mention(sql, WORDS("TEMP", "TEMPORARY", "PG_TEMP"))) ||
           names_a_variable(sql) || strstr(text, "/*!") != NULL || strstr(text, "/*M!") != NULL ||
           words_mention(sql, WORDS("GET_LOCK", "PG_ADVISORY_LOCK", "PG_ADVISORY_LOCK_SHARED", "PG_SETTINGS",
                                    "PG_TRY_ADVISORY_LOCK", "PG_TRY_ADVISORY_LOCK_SHARED", "SETSEED"));
}

enum scope scope_of(const char *text)
{
    struct words sql = words_of(text, &mysql_lexical);
    if (changes_session(text, sql))
        return SCOPE_SESSION;
    bool is_plain = starts_with(
        text, WORDS("DELETE", "INSERT", "MERGE", "REPLACE", "SELECT", "UPDATE", "VALUES", "WITH"));
    bool sees_others = words_mention(sql, WORDS("CURRVAL", "ERROR_COUNT", "FOUND_ROWS", "LAST_INSERT_ID",
                                                "LASTVAL", "PG_CURRENT_XACT_ID", "PG_NOTIFY", "PREVIOUS",
                                                "ROW_COUNT", "SET_CONFIG", "TXID_CURRENT", "WARNING_COUNT"));
    return is_plain && !sees_others ? SCOPE_STATEMENT : SCOPE_TRANSACTION;
}
