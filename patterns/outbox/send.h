/* send.h - a message as the values of a row. */
#ifndef TROTH_PATTERNS_OUTBOX_SEND_H
#define TROTH_PATTERNS_OUTBOX_SEND_H

#include "patterns/id.h"
#include "patterns/outbox/tables.h"

enum { NO_STRIPE = -1 };

#define MESSAGE_PARAMETERS "?, ?, ?, ?, ?, ?, ?, ?"

struct outgoing {
    const troth_message *message;
    char made_id[ID_SIZE];
    struct buffer content; /* The caller releases it, also after a failure. */
    int lane;
    int stripe; /* Its row in troth_outbox_locks, if it has an ordering key. */
};

troth_result outgoing_make(struct outgoing *outgoing, const troth_message *message, troth_error *err);

/* Bind MESSAGE_PARAMETERS, for MESSAGE_COLUMNS. */
void outgoing_bind(const struct outgoing *outgoing, struct db *db);

#endif
