/* properties.h - the AMQP properties with which a delivery is published. */
#ifndef TROTH_PATTERNS_AMQP_PROPERTIES_H
#define TROTH_PATTERNS_AMQP_PROPERTIES_H

#include "patterns/amqp/library.h"
#include "patterns/destination.h"

/*
 * They point into `delivery` and `pool`. False, with `why`, if they do not fit in one frame, which rabbitmq-c
 * would find out only once it had sent part of the message.
 */
bool properties_make(amqp_basic_properties_t *out, const struct delivery *delivery, int frame_size,
                     amqp_pool_t *pool, struct fault *why);

/* False, with `*text` left as it is, unless there is a header of that name which is a string. */
bool properties_find_text(const amqp_basic_properties_t *properties, const char *name, amqp_bytes_t *text);

#endif
