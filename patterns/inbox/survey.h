/*
 * survey.h - goes through the messages that an operator has selected, in troth_inbox and in the broker.
 *
 * A dead letter that holds an ordering key is in both. It is visited once, as its row, which counts even if
 * someone has deleted the broker's copy.
 */
#ifndef TROTH_PATTERNS_INBOX_SURVEY_H
#define TROTH_PATTERNS_INBOX_SURVEY_H

#include "patterns/database.h"
#include "patterns/inbox/letter.h"

#define IS_DEAD "(hopeless = 3 AND due_at IS NULL)" /* RECEIPT_DEAD */

struct finding {
    troth_inbox_info info;
    const struct letter *letter; /* With the exchange and routing key that its handler saw. */
    bool has_row;
};

enum survey_scope { SURVEY_DEAD = 1, SURVEY_RETRYING = 2, SURVEY_HELD = 4 };

struct survey {
    troth_inbox_selection selection;
    unsigned scope; /* Of enum survey_scope. */
    /* Whether a visit that succeeds disposes of a dead letter, so that it is to leave the broker. */
    bool removes;
    /* `db` is free for the visitor's own statements. */
    troth_result (*visit)(void *context, struct db *db, const struct finding *finding, troth_error *err);
    void *context;

    size_t visited;
    size_t total; /* With those past the limit. */
};

troth_result survey_run(struct survey *survey, troth_session *session, const char *resource,
                        troth_error *err);

#endif
