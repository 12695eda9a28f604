/* address.h - what an etcd:// or etcds:// URL says. */
#ifndef TROTH_TM_STORE_ETCD_ADDRESS_H
#define TROTH_TM_STORE_ETCD_ADDRESS_H

#include "xa/url.h"

enum { MOST_ENDPOINTS = 16, LONGEST_PREFIX = 200 };

enum etcd_part {
    ETCD_USER,
    ETCD_PASSWORD,
    ETCD_PREFIX,
    ETCD_CACERT,
    ETCD_CERT,
    ETCD_KEY,
    ETCD_PASSWORD_FILE,
    ETCD_PART_COUNT
};

struct etcd_address {
    struct url url;
    struct buffer prefix;
    char *endpoints[MOST_ENDPOINTS]; /* Each is http[s]://HOST:PORT/ */
    size_t endpoint_count;
    char *parts[ETCD_PART_COUNT]; /* NULL if not given. The prefix is always set, and does not end in `/`. */
    bool may_compact;
};

/* Release `address` even after a failure. */
bool etcd_address_parse(struct etcd_address *address, const char *text, struct fault *fault);
void etcd_address_release(struct etcd_address *address);

#endif
