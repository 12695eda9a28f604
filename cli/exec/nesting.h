/* nesting.h - follows the tokens of a statement, to tell whether a semicolon ends it. */
#ifndef TROTH_CLI_EXEC_NESTING_H
#define TROTH_CLI_EXEC_NESTING_H

#include "xa/base/words.h"

/* Where a token stands among the statements of a block. */
enum place {
    PLACE_FIRST,
    PLACE_IN_TEST,      /* Before the THEN or DO that opens a body. */
    PLACE_AT_CONDITION, /* Of a handler, whose statement follows its last condition. */
    PLACE_PAST_CONDITION,
    PLACE_ELSEWHERE,
};

/* Zeroed at the start of each statement. */
struct nesting {
    int parentheses;
    int blocks;
    int cases; /* CASE expressions that are open in a test. */
    enum place place;
    bool is_name; /* The token follows . or @, and so is no keyword. */
};

void nesting_follow(struct nesting *nesting, struct words token);
bool nesting_is_open(const struct nesting *nesting);

#endif
