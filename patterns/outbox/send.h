/* send.h - a message as the values of a row. */
#ifndef TROTH_PATTERNS_OUTBOX_SEND_H
#define TROTH_PATTERNS_OUTBOX_SEND_H

#include "patterns/id.h"
#include "patterns/outbox/tables.h"

enum { NO_STRIPE = -1, TEXT_COLUMNS = 4 };

#define MESSAGE_PARAMETERS "?, ?, ?, ?, ?, ?, ?, ?"

/* The values of MESSAGE_COLUMNS, in order, and then what else a send needs. */
struct outgoing {
    const char *texts[TEXT_COLUMNS];
    struct buffer content; /* The caller releases it, also after a failure. */
    int body_size;
    int lane;
    int64_t delay_ms;

    int stripe; /* Its row in troth_outbox_locks, if it has an ordering key. */
    char made_id[ID_SIZE];
};

troth_result outgoing_make(struct outgoing *outgoing, const troth_message *message, troth_error *err);

/* Bind MESSAGE_PARAMETERS, for MESSAGE_COLUMNS. */
void outgoing_bind(const struct outgoing *outgoing, struct db *db);

#endif
