/*
 * Strings are read as each server reads them by default. Where its settings differ, a cut in the wrong place
 * leaves an open quote or two statements in one, and the server refuses either.
 */
#include "cli/exec/split.h"

#include "cli/exec/nesting.h"

#include <string.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

#define SANDBOX_MODE "/*M!999999\\- enable the sandbox mode */"
#define CUT_SHORT "the dump that starts here is cut short; dump again, and check that the tool succeeds"

static bool is_at(const struct script *script, const char *text)
{
    return strncmp(script->at, text, strlen(text)) == 0;
}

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

static void fail_here(struct script *script, const char *mistake)
{
    script->line = script->lines_passed + 1;
    script->mistake = mistake;
}

/* A dump's tool that dies between two statements leaves a script that is sound, but for its last mark. */
static void follow_dump(struct script *script)
{
    static const char title[] = "-- PostgreSQL database dump";
    bool has_title = is_at(script, title);
    script->awaits_dump |= is_at(script, SANDBOX_MODE);
    if (is_at(script, "-- PostgreSQL database dump complete") || is_at(script, "/*!40101 SET SQL_MODE=")) {
        script->dump_line = 0;
    } else if (has_title || is_at(script, "/*!40101 SET @OLD_SQL_MODE=")) {
        if (script->dump_line != 0) {
            script->line = script->dump_line;
            script->mistake = CUT_SHORT;
        }
        script->awaits_dump = false;
        script->dump_line = script->lines_passed + 1;
        script->dump_has_crlf = has_title && script->at[strlen(title)] == '\r';
    }
}

static void pass_token(struct script *script)
{
    struct words rest = rest_of(script);
    bool is_closed = words_skip_token(&rest);
    if (!is_closed)
        fail_here(script,
                  script->dump_line != 0
                      ? "the dump ends inside this quote; dump again, and check that the tool succeeds"
                      : "a quote or comment that opens here is never closed; close it");
    else if (*script->at == '\\')
        fail_here(script, "a backslash command is for psql or mysql, not the server; say the same in SQL, or "
                          "with --on and --file");
    else if (script->dump_line != 0 && script->dump_has_crlf && *script->at == '\'' &&
             memchr(script->at, '\r', (size_t)(rest.at - script->at)) != NULL)
        fail_here(script, "the dump's line endings were converted, which changed this value; dump again with "
                          "--file, and copy the file as binary");
    if (script->mistake != NULL)
        return;
    for (; script->at < rest.at; script->at++)
        script->lines_passed += script->at[0] == '\n' || (script->at[0] == '\r' && script->at[1] != '\n');
}

static void pass_filler(struct script *script)
{
    while (script->mistake == NULL) {
        follow_dump(script);
        blank_line_comment(script);
        /* Files that were joined have several marks. The rest only turn a client's own commands off or on. */
        if (is_at(script, BYTE_ORDER_MARK))
            script->at += strlen(BYTE_ORDER_MARK);
        else if (is_at(script, SANDBOX_MODE))
            script->at += strlen(SANDBOX_MODE);
        else if (is_at(script, "\\restrict ") || is_at(script, "\\unrestrict "))
            script->at += strcspn(script->at, "\r\n");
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
    if (script->mistake == NULL && *statement == '\0' && script->dump_line != 0) {
        script->line = script->dump_line;
        script->mistake = CUT_SHORT;
    }
    if (script->mistake != NULL || *statement == '\0')
        return NULL;
    script->line = script->lines_passed + 1;
    if (script->awaits_dump && !is_at(script, "/*"))
        script->mistake =
            "this dump lacks its settings, so times and ids could change as it loads; dump again "
            "without --compact";
    for (struct nesting nesting = {0}; script->mistake == NULL && *script->at != '\0'; pass_token(script)) {
        if (*script->at == ';' && !nesting_is_open(&nesting)) {
            *script->at++ = '\0';
            break;
        }
        blank_line_comment(script);
        nesting_follow(&nesting, rest_of(script));
    }
    return script->mistake == NULL ? statement : NULL;
}
