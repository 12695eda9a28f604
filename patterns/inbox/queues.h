/*
 * queues.h - troth_inboxes, where each inbox records its queue and the name of its dead letters. AMQP
 * cannot list queues, and a queue may have messages or dead letters while troth_inbox has no row of it.
 */
#ifndef TROTH_PATTERNS_INBOX_QUEUES_H
#define TROTH_PATTERNS_INBOX_QUEUES_H

#include "patterns/content.h"
#include "patterns/database.h"

#define CREATE_INBOXES                             \
    "CREATE TABLE IF NOT EXISTS troth_inboxes (\n" \
    "    queue {name} PRIMARY KEY,\n"              \
    "    dead_letters {name} NOT NULL\n"           \
    ") {busy_table}"

struct inbox_queue {
    char name[TROTH_MAX_QUEUE + 1];
    char dead_letters[LONGEST_STRING + 1]; /* Both the exchange and its queue. */
};

troth_result queues_record(struct db *db, const char *queue, const char *dead_letters, troth_error *err);
/* The same, on a session of its own. A failure is left for the inbox's work, which records it again. */
void queues_try_to_record(troth_tm *tm, const char *resource, const char *queue, const char *dead_letters);

/*
 * Replace `queue` with the next by name, starting from "". The name is "" after the last. Unless `only` is
 * NULL, all others are skipped.
 */
troth_result queues_next(struct db *db, const char *only, struct inbox_queue *queue, troth_error *err);

#endif
