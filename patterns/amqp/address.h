/* address.h - a broker's URL: amqp[s]://USER:PASSWORD@HOST:PORT/VHOST?cacert=&cert=&key=&... */
#ifndef TROTH_PATTERNS_AMQP_ADDRESS_H
#define TROTH_PATTERNS_AMQP_ADDRESS_H

#include "xa/url.h"

struct address {
    struct url url; /* The rest points into this, or to defaults. */
    bool tls;
    const char *user;
    const char *password;
    const char *password_file;
    const char *host;
    unsigned port;
    const char *vhost;
    const char *cacert;
    const char *cert;
    const char *key;
    int heartbeat_s;
};

/* Release `address->url.text` whether or not this succeeds. */
bool address_parse(struct address *address, const char *text, struct fault *fault);

#endif
