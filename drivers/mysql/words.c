#include "drivers/mysql/words.h"

#include <string.h>

static bool is_space(char c)
{
    return (unsigned char)c <= ' ';
}

/* Not by <ctype.h>, which follows the application's locale. */
static char to_upper(char c)
{
    return (char)(c >= 'a' && c <= 'z' ? c - 'a' + 'A' : c);
}

static bool is_in_word(char c)
{
    return (to_upper(c) >= 'A' && to_upper(c) <= 'Z') || (c >= '0' && c <= '9') || c == '_' || c == '$' ||
           (unsigned char)c >= 0x80;
}

static bool starts_with(struct words words, const char *upper_case)
{
    for (; *upper_case != '\0'; upper_case++, words.at++) {
        if (words.at == words.end || to_upper(*words.at) != *upper_case)
            return false;
    }
    return true;
}

static void skip_past(struct words *words, const char *closer)
{
    const char *found = memmem(words->at, (size_t)(words->end - words->at), closer, strlen(closer));
    words->at = found == NULL ? words->end : found + strlen(closer);
}

/* The server runs what is in a comment that opens with ! or M!, so that is not skipped. */
static bool skip_comment(struct words *words)
{
    bool has_dashes = starts_with(*words, "--") && (words->end - words->at == 2 || is_space(words->at[2]));
    if (has_dashes || starts_with(*words, "#")) {
        skip_past(words, "\n");
        return true;
    }
    if (!starts_with(*words, "/*") || starts_with(*words, "/*!") || starts_with(*words, "/*M!"))
        return false;
    words->at += 2;
    skip_past(words, "*/");
    return true;
}

static void skip_blanks(struct words *words)
{
    do {
        while (words->at < words->end && is_space(*words->at))
            words->at++;
    } while (skip_comment(words));
}

static size_t word_size(struct words words)
{
    size_t size = 0;
    while (words.at + size < words.end && is_in_word(words.at[size]))
        size++;
    return size;
}

static bool is_keyword(struct words words, size_t size, const char *keyword)
{
    return starts_with(words, keyword) && size == strlen(keyword);
}

static bool is_quote(char c)
{
    return c == '\'' || c == '"' || c == '`';
}

/* A doubled quote reads as two strings in a row, which ends in the same place. */
static void skip_quoted(struct words *words, bool backslash_escapes)
{
    char quote = *words->at++;
    while (words->at < words->end) {
        char c = *words->at++;
        if (c == quote)
            return;
        if (c == '\\' && backslash_escapes && quote != '`' && words->at < words->end)
            words->at++;
    }
}

struct words words_of(const char *sql)
{
    return (struct words){sql, sql + strlen(sql)};
}

bool words_take(struct words *words, const char *keyword)
{
    skip_blanks(words);
    size_t size = word_size(*words);
    if (!is_keyword(*words, size, keyword))
        return false;
    words->at += size;
    return true;
}

uint64_t words_name(struct words words)
{
    skip_blanks(&words);
    struct words rest = {words.at + word_size(words), words.end};
    while (rest.at < rest.end && is_quote(*rest.at))
        skip_quoted(&rest, false);
    uint64_t hash = 0;
    for (; words.at < rest.at; words.at++) {
        if (!is_quote(*words.at))
            hash = (hash ^ (unsigned char)to_upper(*words.at)) * 0x100000001b3; /* FNV-1a's step. */
    }
    return hash;
}

bool words_mention(struct words words, const char *const *keywords)
{
    while (words.at < words.end) {
        size_t size = word_size(words);
        for (size_t i = 0; size > 0 && keywords[i] != NULL; i++) {
            if (is_keyword(words, size, keywords[i]))
                return true;
        }
        words.at += size > 0 ? size : 1;
    }
    return false;
}

struct words words_head(struct words words)
{
    skip_blanks(&words);
    const char *end = words.at;
    while (end < words.end && *end != '(' && *end != '\'' && *end != '"')
        end++;
    return (struct words){words.at, end};
}

const char *words_find_placeholder(struct words words, bool backslash_escapes)
{
    for (skip_blanks(&words); words.at < words.end; skip_blanks(&words)) {
        if (*words.at == '?')
            return words.at;
        if (is_quote(*words.at))
            skip_quoted(&words, backslash_escapes);
        else
            words.at++;
    }
    return NULL;
}
