/* destination.h - where messages are sent: a broker, or an HTTP endpoint. One thread uses one at a time. */
#ifndef TROTH_PATTERNS_DESTINATION_H
#define TROTH_PATTERNS_DESTINATION_H

#include "patterns/api.h"
#include "xa/password.h"

enum delivery_fate {
    DELIVERY_UNKNOWN,   /* Not sent, or not answered, through no fault of its own. It uses up no attempt. */
    DELIVERY_CONFIRMED, /* The destination has it durably. */
    DELIVERY_FAILED,    /* It was unroutable or rejected, or its exchange does not exist. */
};

struct delivery {
    troth_message message; /* With its id. */
    const char *outbox;    /* The resource whose outbox gave the message its sequence, or NULL. */
    int64_t sent_s;        /* The Unix time before which no copy of it can have arrived, or 0. */
    /* For a dead letter, its AMQP properties as they came. The message's headers are added to theirs. */
    const char *original;
    size_t original_size;
    bool keeps_timestamp; /* Of the original, which a dead letter loses. */
    enum delivery_fate fate;
    char why[256]; /* If it failed. */
};

struct destination {
    /*
     * Connecting if need be, send them all, many at once, and set each one's fate by the deadline. False,
     * with `fault`, if the destination is down, blocked or slow, so that some are unknown. A message that
     * fails makes no other fail.
     */
    bool (*deliver)(struct destination *destination, struct delivery *deliveries, size_t count,
                    int64_t deadline_ms, struct fault *fault);
    /* Keep an idle connection alive. Call it about once a second; it does not wait. May be NULL. */
    void (*idle)(struct destination *destination);
    void (*destroy)(struct destination *destination);
};

/* Where a broker or an endpoint is, and who may know its password. */
struct broker {
    const char *url;
    struct password_callback password_callback;
};

static inline struct broker configured_broker(const troth_config *config)
{
    return (struct broker){troth_config_broker(config),
                           {troth_config_password, config, TROTH_PASSWORD_OF_BROKER}};
}

/* These check the URL, and touch no server. */
troth_result amqp_destination_create(struct broker broker, struct destination **out, troth_error *err);
troth_result http_destination_create(struct broker broker, struct destination **out, troth_error *err);

#endif
