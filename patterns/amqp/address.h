/* address.h - a broker's URL: amqp[s]://USER:PASSWORD@HOST:PORT/VHOST?cacert=&cert=&key=&heartbeat= */
#ifndef TROTH_PATTERNS_AMQP_ADDRESS_H
#define TROTH_PATTERNS_AMQP_ADDRESS_H

#include "patterns/amqp/library.h"
#include "patterns/api.h"
#include "xa/base/buffer.h"

struct address {
    struct buffer text; /* The rest points into this. */
    struct amqp_connection_info server;
    const char *cacert;
    const char *cert;
    const char *key;
    int heartbeat_s;
};

/* Release it whether or not that worked. */
troth_result address_parse(struct address *address, const char *url, troth_error *err);
void address_release(struct address *address);

#endif
