#include "xa/base/words.h"

#include <string.h>

const struct lexical_rules postgresql_lexical = {
    .nested_comments = true, .escape_strings = true, .dollar_quotes = true, .atomic_bodies = true};
const struct lexical_rules mysql_lexical = {
    .hash_comments = true, .executable_comments = true, .backslash_escapes = true, .backtick_quotes = true};

/* Not by <ctype.h>, which follows the application's locale. */
static char to_upper(char c)
{
    return (char)(c >= 'a' && c <= 'z' ? c - 'a' + 'A' : c);
}

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static bool is_letter(char c)
{
    return (to_upper(c) >= 'A' && to_upper(c) <= 'Z') || is_digit(c) || c == '_' || (unsigned char)c >= 0x80;
}

static bool starts_with(struct words words, const char *upper_case)
{
    for (; *upper_case != '\0'; upper_case++, words.at++) {
        if (words.at == words.end || to_upper(*words.at) != *upper_case)
            return false;
    }
    return true;
}

static size_t word_size(struct words words)
{
    size_t size = 0;
    while (words.at + size < words.end && (is_letter(words.at[size]) || words.at[size] == '$'))
        size++;
    return size;
}

static bool is_keyword(struct words words, size_t size, const char *keyword)
{
    return starts_with(words, keyword) && size == strlen(keyword);
}

static bool at_quote(struct words words)
{
    return starts_with(words, "'") || starts_with(words, "\"") ||
           (words.rules->backtick_quotes && starts_with(words, "`"));
}

static bool skip_quoted(struct words *words, bool has_escapes)
{
    for (char quote = *words->at++; words->at < words->end;) {
        char c = *words->at++;
        if (c == quote && (words->at == words->end || *words->at != quote))
            return true;
        words->at += words->at < words->end && (c == quote || (has_escapes && c == '\\'));
    }
    return false;
}

static bool skip_block_comment(struct words *words)
{
    for (int depth = 0; words->at < words->end;) {
        bool opens = starts_with(*words, "/*") && (words->rules->nested_comments || depth == 0);
        int change = starts_with(*words, "*/") ? -1 : opens;
        words->at += change == 0 ? 1 : 2;
        if ((depth += change) == 0)
            return true;
    }
    return false;
}

static bool skip_dollar(struct words *words)
{
    const char *tag = words->at++;
    const char *last = words->at;
    while (last < words->end && is_letter(*last))
        last++;
    if (last == words->end || *last != '$' || is_digit(tag[1]))
        return true; /* It is a parameter. */
    size_t size = (size_t)(++last - tag);
    const char *closer = memmem(last, (size_t)(words->end - last), tag, size);
    words->at = closer == NULL ? words->end : closer + size;
    return closer != NULL;
}

struct words words_of(const char *sql, const struct lexical_rules *rules)
{
    return (struct words){sql, sql + strlen(sql), rules};
}

bool words_at_line_comment(struct words words)
{
    if (!starts_with(words, "--"))
        return words.rules->hash_comments && starts_with(words, "#");
    return !words.rules->hash_comments || words.end - words.at == 2 || (unsigned char)words.at[2] <= ' ';
}

bool words_at_blank(struct words words)
{
    if (!starts_with(words, "/*"))
        return words.at < words.end && ((unsigned char)*words.at <= ' ' || words_at_line_comment(words));
    return !words.rules->executable_comments || !(starts_with(words, "/*!") || starts_with(words, "/*M!"));
}

bool words_skip_token(struct words *words)
{
    const struct lexical_rules *rules = words->rules;
    if (starts_with(*words, "/*"))
        return skip_block_comment(words);
    if (at_quote(*words))
        return skip_quoted(words, rules->backslash_escapes && *words->at != '`');
    if (rules->dollar_quotes && *words->at == '$')
        return skip_dollar(words);
    if (rules->escape_strings && starts_with(*words, "E'")) {
        words->at++;
        return skip_quoted(words, true);
    }
    if (!words_at_line_comment(*words)) {
        words->at += is_letter(*words->at) ? word_size(*words) : 1;
        return true;
    }
    while (words->at < words->end && *words->at != '\n' && (rules->hash_comments || *words->at != '\r'))
        words->at++;
    return true;
}

void words_skip_blanks(struct words *words)
{
    while (words_at_blank(*words))
        (void)words_skip_token(words);
}

bool words_take(struct words *words, const char *keyword)
{
    words_skip_blanks(words);
    size_t size = word_size(*words);
    if (!is_keyword(*words, size, keyword))
        return false;
    words->at += size;
    return true;
}

static const char *keyword_among(struct words words, size_t size, const char *const *keywords)
{
    while (*keywords != NULL && !is_keyword(words, size, *keywords))
        keywords++;
    return *keywords;
}

const char *words_first_among(struct words words, const char *const *keywords)
{
    while (words_at_blank(words) || starts_with(words, ";"))
        (void)words_skip_token(&words);
    return keyword_among(words, word_size(words), keywords);
}

uint64_t words_name(struct words words)
{
    words_skip_blanks(&words);
    struct words rest = {words.at + word_size(words), words.end, words.rules};
    while (at_quote(rest))
        (void)skip_quoted(&rest, false);
    uint64_t hash = 0;
    for (; words.at < rest.at; words.at++) {
        if (!at_quote(words))
            hash = (hash ^ (unsigned char)to_upper(*words.at)) * 0x100000001b3; /* FNV-1a's step. */
    }
    return hash;
}

bool words_mention(struct words words, const char *const *keywords)
{
    while (words.at < words.end) {
        size_t size = word_size(words);
        if (size > 0 && keyword_among(words, size, keywords) != NULL)
            return true;
        words.at += size > 0 ? size : 1;
    }
    return false;
}

struct words words_head(struct words words)
{
    words_skip_blanks(&words);
    const char *end = words.at;
    while (end < words.end && *end != '(' && *end != '\'' && *end != '"')
        end++;
    return (struct words){words.at, end, words.rules};
}

/* The server runs what is in an executable comment, so that is entered and not skipped. */
const char *words_find_placeholder(struct words words)
{
    for (words_skip_blanks(&words); words.at < words.end && *words.at != '?'; words_skip_blanks(&words)) {
        if (at_quote(words))
            (void)words_skip_token(&words);
        else
            words.at++;
    }
    return words.at < words.end ? words.at : NULL;
}
