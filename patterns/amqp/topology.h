/* topology.h - an inbox's queues and exchanges on the broker. Each call makes a connection of its own. */
#ifndef TROTH_PATTERNS_AMQP_TOPOLOGY_H
#define TROTH_PATTERNS_AMQP_TOPOLOGY_H

#include "patterns/content.h"
#include "patterns/destination.h"

#define DEAD_SUFFIX ".dead" /* After a queue's name, it makes the default for its dead letters. */

/* A durable queue that exists is left as it is, whatever its arguments. */
troth_result topology_declare(struct broker broker, const char *queue, const char *dead_letters,
                              const troth_binding *bindings, size_t count, troth_error *err);

enum queue_kind {
    QUEUE_MISSING,
    QUEUE_AS_DECLARED,
    QUEUE_CLASSIC,
    QUEUE_LIMITED,   /* A quorum queue with no arguments, on a broker that gives it a delivery limit. */
    QUEUE_UNLIMITED, /* The same, on one that does not. */
    QUEUE_UNKNOWN
};

struct queue_finding {
    enum queue_kind kind;
    char dead_letters[LONGEST_STRING + 1]; /* Set by the caller to the name it expects, or "" for none. */
    struct fault difference;               /* The broker's words, for QUEUE_UNKNOWN. */
};

/* Changes nothing on the broker. It corrects `dead_letters` if the queue names another exchange. */
troth_result topology_examine(struct broker broker, const char *queue, struct queue_finding *finding,
                              troth_error *err);

#endif
