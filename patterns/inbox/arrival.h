/* arrival.h - messages that an inbox has in memory, and has yet to deal with. */
#ifndef TROTH_PATTERNS_INBOX_ARRIVAL_H
#define TROTH_PATTERNS_INBOX_ARRIVAL_H

#include "patterns/inbox/letter.h"

enum key_state {
    KEY_UNCHECKED,
    KEY_CLEAR, /* No message waits in the database under its ordering key. */
    KEY_WAITING
};

struct arrival {
    struct letter letter;
    uint64_t tag; /* The broker's, or 0 if there is nothing to acknowledge. */
    bool is_redelivered;
    const char *defect; /* Why no handler may have it, or NULL. */
    enum key_state key_state;
    struct arrival *next;
};

/* In order. A zeroed list is empty. */
struct arrivals {
    struct arrival *first;
    struct arrival *last;
    size_t count;
    size_t bytes;
};

/* The list takes `arrival`, which is from malloc(), and frees it on removal. */
void arrivals_add(struct arrivals *arrivals, struct arrival *arrival);
void arrivals_remove(struct arrivals *arrivals, struct arrival *arrival);
void arrivals_clear(struct arrivals *arrivals);
void arrival_free(struct arrival *arrival); /* For one that is in no list. */

/* Put the messages of each key and outbox in the order of their sequences, within the places they have. */
troth_result arrivals_sort(struct arrivals *arrivals, troth_error *err);

#endif
