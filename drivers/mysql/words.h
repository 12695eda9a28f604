/* words.h - reads just enough of an application's SQL to tell what kind of statement it is. */
#ifndef TROTH_DRIVERS_MYSQL_WORDS_H
#define TROTH_DRIVERS_MYSQL_WORDS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* What is left of a statement, which need not end in a NUL. */
struct words {
    const char *at;
    const char *end;
};

struct words words_of(const char *sql);
/* Step past the keyword if it comes next, in any case and behind any comments. */
bool words_take(struct words *words, const char *keyword);
/* A hash of the name that comes next, which is the same whatever its case and quoting. */
uint64_t words_name(struct words words);
/* Whether any of the keywords stands anywhere, even in quotes. The list ends with NULL. */
bool words_mention(struct words words, const char *const *keywords);
/* The statement up to its first parenthesis or string, so without its data. */
struct words words_head(struct words words);
/* The next ? that is outside quotes and comments, or NULL. */
const char *words_find_placeholder(struct words words, bool backslash_escapes);

#endif
