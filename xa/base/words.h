/* words.h - reads just enough of an application's SQL to tell where its tokens end, and what kind it is. */
#ifndef TROTH_BASE_WORDS_H
#define TROTH_BASE_WORDS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* How a server reads SQL by default. */
struct lexical_rules {
    bool nested_comments;
    bool hash_comments;       /* Then -- starts a comment only before a blank, and only \n ends either. */
    bool executable_comments; /* Those whose text starts with ! or M!. */
    bool backslash_escapes;   /* In every string. */
    bool escape_strings;      /* E'...' */
    bool backtick_quotes;
    bool dollar_quotes;
    bool atomic_bodies; /* BEGIN ATOMIC ... END */
};
extern const struct lexical_rules postgresql_lexical;
extern const struct lexical_rules mysql_lexical;

/* What is left of some SQL, which need not end in a NUL. Keywords are given in upper case. */
struct words {
    const char *at;
    const char *end;
    const struct lexical_rules *rules;
};

struct words words_of(const char *sql, const struct lexical_rules *rules);

/* Step past one word, quoted text, comment or other character. False if it is never closed. */
bool words_skip_token(struct words *words);
bool words_at_line_comment(struct words words);
bool words_at_blank(struct words words); /* Or at a comment that the server ignores. */

void words_skip_blanks(struct words *words);

/* A list of keywords, for the functions that take one. */
#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* Step past the keyword if it comes next, in any case and behind any comments. */
bool words_take(struct words *words, const char *keyword);
/* The keyword that comes next, behind any empty statements too, or NULL. The list ends with NULL. */
const char *words_first_among(struct words words, const char *const *keywords);
/* A hash of the name that comes next, which is the same whatever its case and quoting. */
uint64_t words_name(struct words words);
/* Whether any of the keywords stands anywhere, even in quotes. The list ends with NULL. */
bool words_mention(struct words words, const char *const *keywords);
/* The statement up to its first parenthesis or string, so without its data. */
struct words words_head(struct words words);
/* The next ? that is outside quotes and comments, or NULL. */
const char *words_find_placeholder(struct words words);

#endif
