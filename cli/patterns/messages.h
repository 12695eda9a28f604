/* messages.h - outboxes and their messages, as JSON and as text. docs/command.md gives the shape. */
#ifndef TROTH_CLI_PATTERNS_MESSAGES_H
#define TROTH_CLI_PATTERNS_MESSAGES_H

#include <jansson.h>
#include <stdio.h>
#include <troth/patterns.h>

/* The context of list_messages(), which is a visitor for visit_pattern_resources(). */
struct message_search {
    troth_outbox_filter filter;
    size_t limit;     /* From each resource. */
    const char *id;   /* If not NULL, only those that have it are kept. */
    json_t *messages; /* The caller's array, which receives them. */
    json_t *outboxes; /* If not NULL, this one receives each outbox's figures. */
    size_t total;     /* Including those past the limit. */
};

troth_result list_messages(void *search, troth_session *session, const char *resource, troth_error *err);

void view_message(FILE *stream, const json_t *message);

#endif
