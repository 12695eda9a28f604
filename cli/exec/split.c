/*
 * Strings are read as each server reads them by default. Where its settings differ, a cut in the wrong place
 * leaves an open quote or two statements in one, and the server refuses either.
 */
#include "cli/exec/split.h"

#include "xa/base/macros.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>
#include <strings.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define BLANKS " \t\r\n\f\v"

/* What a semicolon may be inside of without ending the statement. */
struct nesting {
    int parentheses;
    int blocks; /* PostgreSQL's BEGIN ATOMIC, and each CASE in it. */
};

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

static bool is_letter(char c)
{
    return isalnum((unsigned char)c) || c == '_' || (unsigned char)c >= 0x80;
}

static bool is_word(const char *text, const char *word)
{
    size_t length = strlen(word);
    return strncasecmp(text, word, length) == 0 && !is_letter(text[length]) && text[length] != '$';
}

static bool is_followed_by(const char *text, const char *word)
{
    text += strcspn(text, BLANKS);
    return is_word(text + strspn(text, BLANKS), word);
}

static void advance(struct script *script, const char *to)
{
    for (; script->at < to; script->at++)
        script->lines_passed += script->at[0] == '\n' || (script->at[0] == '\r' && script->at[1] != '\n');
}

/* The functions below give the end of what starts at `at`, or NULL if it is never closed. */

static const char *end_of_quoted(const char *at, bool has_escapes)
{
    for (char quote = *at++; *at != '\0'; at++) {
        if (*at == quote && at[1] != quote)
            return at + 1;
        at += *at == quote || (has_escapes && *at == '\\' && at[1] != '\0');
    }
    return NULL;
}

static const char *end_of_comment(const char *at, bool nests)
{
    for (int depth = 0; *at != '\0';) {
        int change = starts_with(at, "*/") ? -1 : starts_with(at, "/*") && (nests || depth == 0);
        at += change == 0 ? 1 : 2;
        depth += change;
        if (depth == 0)
            return at;
    }
    return NULL;
}

static const char *end_of_dollar(const char *at)
{
    size_t length = 1;
    while (is_letter(at[length]))
        length++;
    if (at[length++] != '$' || isdigit((unsigned char)at[1]))
        return at + 1; /* A parameter. */
    for (const char *end = at + length; (end = strchr(end, '$')) != NULL; end++) {
        if (strncmp(end, at, length) == 0)
            return end + length;
    }
    return NULL;
}

static const char *end_of_token(const char *at, const struct dialect *dialect)
{
    const struct lexical_rules *rules = &dialect->lexical;
    if (starts_with(at, "/*"))
        return end_of_comment(at, rules->nested_comments);
    if (*at == '\'' || *at == '"')
        return end_of_quoted(at, rules->backslash_escapes);
    if (rules->backtick_quotes && *at == '`')
        return end_of_quoted(at, false);
    if (rules->escape_strings && strncasecmp(at, "e'", 2) == 0)
        return end_of_quoted(at + 1, true);
    if (rules->dollar_quotes && *at == '$')
        return end_of_dollar(at);
    if (!is_letter(*at))
        return at + 1;
    while (is_letter(*at) || *at == '$')
        at++;
    return at;
}

/* So that the server cannot disagree about whether a lone carriage return ends it. */
static void blank_line_comment(char *at, const struct dialect *dialect)
{
    bool dashes = starts_with(at, "--");
    if (dialect->lexical.hash_comments ? *at == '#' || (dashes && (unsigned char)at[2] <= ' ') : dashes)
        memset(at, ' ', strcspn(at, "\r\n"));
}

static bool is_filler(const char *at, const struct dialect *dialect)
{
    bool is_executable =
        dialect->lexical.executable_comments && (starts_with(at, "/*!") || starts_with(at, "/*M!"));
    return isspace((unsigned char)*at) || *at == ';' || (starts_with(at, "/*") && !is_executable);
}

/* The server would refuse these inside an XA transaction too, but with an error that explains nothing. */
static const char *refusal_by_mysql(const char *statement)
{
    static const char *const committing[] = {"ALTER",    "CREATE", "DROP",   "FLUSH",  "GRANT",    "LOCK",
                                             "OPTIMIZE", "RENAME", "REPAIR", "REVOKE", "TRUNCATE", "UNLOCK"};
    if (is_word(statement, "DELIMITER") || is_word(statement, "SOURCE"))
        return "this is a command of the mysql client, not SQL; leave it out, and end statements with `;`";
    for (size_t i = 0; i < COUNT_OF(committing); i++) {
        if (is_word(statement, committing[i]) && !is_followed_by(statement, "TEMPORARY"))
            return "MySQL and MariaDB commit this kind of statement at once, so it cannot be atomic; run it "
                   "by itself with the mysql client";
    }
    return NULL;
}

static void follow_nesting(struct nesting *nesting, const char *token, const struct dialect *dialect)
{
    nesting->parentheses += (*token == '(') - (*token == ')');
    if (dialect->lexical.atomic_bodies && is_word(token, "BEGIN") && is_followed_by(token, "ATOMIC"))
        nesting->blocks++;
    else if (nesting->blocks > 0)
        nesting->blocks += is_word(token, "CASE") - is_word(token, "END");
}

static void pass_token(struct script *script)
{
    const char *end = end_of_token(script->at, script->dialect);
    if (end != NULL && *script->at != '\\') {
        advance(script, end);
        return;
    }
    script->line = script->lines_passed + 1;
    script->mistake = end == NULL ? "a quote or comment that opens here is never closed; close it"
                                  : "a backslash command is for psql or mysql, not the server; leave it out";
}

static void pass_filler(struct script *script)
{
    while (script->mistake == NULL) {
        blank_line_comment(script->at, script->dialect);
        if (starts_with(script->at, BYTE_ORDER_MARK)) /* Files that were joined have several. */
            script->at += strlen(BYTE_ORDER_MARK);
        else if (is_filler(script->at, script->dialect))
            pass_token(script);
        else
            return;
    }
}

const char *script_next(struct script *script)
{
    pass_filler(script);
    const char *statement = script->at;
    if (script->mistake != NULL || *statement == '\0')
        return NULL;
    script->line = script->lines_passed + 1;
    script->mistake = script->dialect->transactional_ddl ? NULL : refusal_by_mysql(statement);
    for (struct nesting nesting = {0}; script->mistake == NULL && *script->at != '\0'; pass_token(script)) {
        if (*script->at == ';' && nesting.parentheses <= 0 && nesting.blocks == 0) {
            *script->at++ = '\0';
            break;
        }
        blank_line_comment(script->at, script->dialect);
        follow_nesting(&nesting, script->at, script->dialect);
    }
    return script->mistake == NULL ? statement : NULL;
}
