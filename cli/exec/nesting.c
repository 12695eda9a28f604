/*
 * BEGIN and END are also good names for columns, and IF and REPEAT are also functions. So a word opens or
 * closes a block only where a statement could start.
 */
#include "cli/exec/nesting.h"

static bool is_among(struct words token, const char *const *keywords)
{
    return *token.at != ';' && words_first_among(token, keywords) != NULL;
}

/* PostgreSQL's one block is the body of a function, and it holds no others. */
static enum place follow_postgresql(struct nesting *nesting, struct words token)
{
    if (nesting->blocks == 0) {
        nesting->blocks = words_take(&token, "BEGIN") && words_take(&token, "ATOMIC");
        return PLACE_FIRST;
    }
    if (nesting->place != PLACE_FIRST)
        return PLACE_ELSEWHERE;
    nesting->blocks -= is_among(token, WORDS("END"));
    return is_among(token, WORDS("ATOMIC")) ? PLACE_FIRST : PLACE_ELSEWHERE;
}

static enum place follow_first_word(struct nesting *nesting, struct words token)
{
    struct words rest = token;
    if (nesting->blocks == 0 && words_take(&rest, "BEGIN") && !words_take(&rest, "NOT"))
        return PLACE_ELSEWHERE; /* It begins a transaction. */
    nesting->blocks += is_among(token, WORDS("BEGIN", "CASE", "FOR", "IF", "LOOP", "REPEAT", "WHILE"));
    nesting->blocks -= is_among(token, WORDS("END", "UNTIL")); /* The END after UNTIL starts no statement. */
    if (is_among(token, WORDS("ATOMIC", "BEGIN", "ELSE", "LOOP", "NOT", "REPEAT")))
        return PLACE_FIRST;
    return is_among(token, WORDS("CASE", "ELSEIF", "FOR", "IF", "WHEN", "WHILE")) ? PLACE_IN_TEST
                                                                                  : PLACE_ELSEWHERE;
}

static enum place follow_mariadb(struct nesting *nesting, struct words token)
{
    switch (nesting->place) {
    case PLACE_FIRST:
        return follow_first_word(nesting, token);
    case PLACE_IN_TEST:
        nesting->cases += is_among(token, WORDS("CASE"));
        nesting->cases -= nesting->cases > 0 && is_among(token, WORDS("END"));
        return nesting->cases == 0 && is_among(token, WORDS("DO", "THEN")) ? PLACE_FIRST : PLACE_IN_TEST;
    case PLACE_AT_CONDITION:
        return is_among(token, WORDS("FOR", "NOT", "SQLSTATE", "VALUE")) ? PLACE_AT_CONDITION
                                                                         : PLACE_PAST_CONDITION;
    case PLACE_PAST_CONDITION:
        return *token.at == ',' ? PLACE_AT_CONDITION : follow_first_word(nesting, token);
    case PLACE_ELSEWHERE:
        break;
    }
    if (nesting->blocks <= 0)
        return PLACE_ELSEWHERE;
    if (token.at[0] == ':' && token.at[1] != '=') /* It ends a label. */
        return PLACE_FIRST;
    return words_take(&token, "HANDLER") && words_take(&token, "FOR") ? PLACE_AT_CONDITION : PLACE_ELSEWHERE;
}

void nesting_follow(struct nesting *nesting, struct words token)
{
    if (words_at_blank(token))
        return;
    nesting->parentheses += (*token.at == '(') - (*token.at == ')');
    if (*token.at == ';')
        nesting->place = PLACE_FIRST;
    else if (!nesting->is_name)
        nesting->place = (token.rules->atomic_bodies ? follow_postgresql : follow_mariadb)(nesting, token);
    nesting->is_name = *token.at == '.' || *token.at == '@';
}

bool nesting_is_open(const struct nesting *nesting)
{
    return nesting->parentheses > 0 || nesting->blocks > 0;
}
