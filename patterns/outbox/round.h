/*
 * round.h - the messages that a relay has read from the lanes that it holds, and what became of each.
 *
 * Invariant: a message is published only after every earlier one with its key was confirmed or dropped. That
 * rests on what was read and not on the lease, so a relay that wakes from a pause can only send duplicates.
 * Its writes depend on the lanes' epochs.
 */
#ifndef TROTH_PATTERNS_OUTBOX_ROUND_H
#define TROTH_PATTERNS_OUTBOX_ROUND_H

#include "patterns/destination.h"
#include "patterns/outbox/tables.h"

enum { ASIDE_PER_LANE = 500, ROUND_CAPACITY = 4000, ROUND_BYTES = 16 << 20 };

enum outcome {
    OUTCOME_NONE, /* Its row stays as it is. */
    OUTCOME_GONE, /* Confirmed, or dropped. */
    OUTCOME_HELD, /* Behind an earlier message with its key. */
    OUTCOME_DELAYED,
    OUTCOME_FAILED
};

struct entry {
    int64_t seq;
    int64_t aside_before; /* For a fresh one, the `seq` of its key's last message that is set aside, or 0. */
    int64_t sent_s;       /* When its delay ended. */
    unsigned attempts;
    bool is_aside;
    bool follows; /* It has to wait for the entry before it. */
    enum outcome outcome;
    char *storage; /* Owns the message's strings, and then its content. */
    char *content;
    size_t content_size;
    bool lacks_content;
    struct buffer headers;
    troth_message message;
    char *why; /* If it failed. */
};

struct round {
    int64_t epochs[OUTBOX_LANES]; /* 0 for a lane that it does not hold. */
    size_t share;                 /* How many fresh messages may be read from one lane. */
    size_t bytes;
    size_t chain_count; /* How many messages wait for no other, and so can be sent at once. */
    size_t count;
    struct entry entries[ROUND_CAPACITY]; /* By key, and then in order. */
};

void round_clear(struct round *round);

/* Without writing, find the lanes that are free and have something due. */
troth_result round_poll(struct db *db, bool ready[OUTBOX_LANES], troth_error *err);
/* Claim a lane, unless another relay has, and add what is due in it. */
troth_result round_take_lane(struct round *round, struct db *db, int lane, int64_t lease_ms,
                             troth_error *err);
/* Write the outcomes and free the lanes. Losing one is no failure: its new holder repeats the work. */
troth_result round_record(const struct round *round, struct db *db, const troth_backoff *retries,
                          troth_error *err);

#endif
