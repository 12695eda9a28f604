/*
 * Strings are read as each server reads them by default. Where its settings differ, a cut in the wrong place
 * leaves an open quote or two statements in one, and the server refuses either.
 */
#include "cli/exec/split.h"

#include <string.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* What a semicolon may be inside of without ending the statement. */
struct nesting {
    int parentheses;
    int blocks; /* PostgreSQL's BEGIN ATOMIC, and each CASE in it. */
};

static struct words rest_of(const struct script *script)
{
    return (struct words){script->at, script->end, script->dialect->lexical};
}

/* So that the server cannot disagree about whether a lone carriage return ends it. */
static void blank_line_comment(struct script *script)
{
    if (words_at_line_comment(rest_of(script)))
        memset(script->at, ' ', strcspn(script->at, "\r\n"));
}

/* The server would refuse these inside an XA transaction too, but with an error that explains nothing. */
static const char *refusal_by_mysql(struct words statement)
{
    static const char *const committing[] = {"ALTER",    "CREATE",   "DROP",   "FLUSH",  "GRANT",
                                             "LOCK",     "OPTIMIZE", "RENAME", "REPAIR", "REVOKE",
                                             "TRUNCATE", "UNLOCK",   NULL};
    if (words_take(&statement, "DELIMITER") || words_take(&statement, "SOURCE"))
        return "this is a command of the mysql client, not SQL; leave it out, and end statements with `;`";
    const char *verb = words_first_among(statement, committing);
    if (verb == NULL || (words_take(&statement, verb) && words_take(&statement, "TEMPORARY")))
        return NULL;
    return "MySQL and MariaDB commit this kind of statement at once, so it cannot be atomic; run it by "
           "itself "
           "with the mysql client";
}

static void follow_nesting(struct nesting *nesting, struct words token)
{
    nesting->parentheses += (*token.at == '(') - (*token.at == ')');
    if (words_at_blank(token))
        return;
    if (words_take(&token, "BEGIN"))
        nesting->blocks += token.rules->atomic_bodies && words_take(&token, "ATOMIC");
    else if (nesting->blocks > 0)
        nesting->blocks += words_take(&token, "CASE") ? 1 : words_take(&token, "END") ? -1 : 0;
}

static void pass_token(struct script *script)
{
    struct words rest = rest_of(script);
    bool is_closed = words_skip_token(&rest);
    if (!is_closed || *script->at == '\\') {
        script->line = script->lines_passed + 1;
        script->mistake = is_closed ? "a backslash command is for psql or mysql, not the server; leave it out"
                                    : "a quote or comment that opens here is never closed; close it";
        return;
    }
    for (; script->at < rest.at; script->at++)
        script->lines_passed += script->at[0] == '\n' || (script->at[0] == '\r' && script->at[1] != '\n');
}

static void pass_filler(struct script *script)
{
    while (script->mistake == NULL) {
        blank_line_comment(script);
        /* Files that were joined have several marks. */
        if (strncmp(script->at, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
            script->at += strlen(BYTE_ORDER_MARK);
        else if (*script->at == ';' || words_at_blank(rest_of(script)))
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
    script->mistake = script->dialect->transactional_ddl ? NULL : refusal_by_mysql(rest_of(script));
    for (struct nesting nesting = {0}; script->mistake == NULL && *script->at != '\0'; pass_token(script)) {
        if (*script->at == ';' && nesting.parentheses <= 0 && nesting.blocks == 0) {
            *script->at++ = '\0';
            break;
        }
        blank_line_comment(script);
        follow_nesting(&nesting, rest_of(script));
    }
    return script->mistake == NULL ? statement : NULL;
}
