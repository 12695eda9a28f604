/* page.h - reads the Markdown of the manual. Every string returned lasts until the program ends. */
#ifndef TROTH_TESTS_MANUAL_PAGE_H
#define TROTH_TESTS_MANUAL_PAGE_H

#include <stdbool.h>

/* A fenced block, or the prose between two. */
struct block {
    const char *info; /* What follows the opening fence, such as "c file=transfer.c"; NULL for prose. */
    const char *body;
};

const char *file_text(const char *path);

/* Take the next block from `*rest`. False at the end of the page. */
bool block_next(const char **rest, struct block *block);

/* The first group of the next match of an extended regular expression, or NULL. ^ and $ go by lines. */
const char *match_next(const char **rest, const char *pattern);

/* NOLINTBEGIN(bugprone-macro-parentheses): these declare their first argument. */
#define EACH_BLOCK(block, page) for (const char *block##_rest = (page); block_next(&block##_rest, &block);)
#define EACH_MATCH(match, text, pattern) \
    for (const char *match, *match##_rest = (text); (match = match_next(&match##_rest, pattern)) != NULL;)
/* NOLINTEND(bugprone-macro-parentheses) */

#endif
