/*
 * gateway.h - requests to whichever member of an etcd cluster answers, through its v3 JSON gateway.
 *
 * Each function takes over `body`, which may be NULL because memory ran out, and returns an answer that the
 * caller releases, or NULL after setting the fault.
 */
#ifndef TROTH_TM_STORE_ETCD_GATEWAY_H
#define TROTH_TM_STORE_ETCD_GATEWAY_H

#include "tm/store/etcd/address.h"
#include "tm/store/etcd/reply.h"
#include "tm/store/shared/registry.h"

struct gateway {
    struct registry *registry; /* For its deadline and its fault. */
    struct etcd_address address;
    struct transfer *transfer;
    unsigned fork_count;
    size_t current; /* The endpoint in use. */
    bool proven;    /* It has shown a quorum, and not failed since. */
    char *token;
};

/* Only checks the URL. Close the gateway even after a failure. */
bool gateway_open(struct gateway *gateway, struct registry *registry, const char *url);
void gateway_close(struct gateway *gateway);

/* False in a forked child, which must not touch anything of libcurl's that it inherited. */
bool gateway_is_ours(const struct gateway *gateway);

/* For a request that does no harm if it is carried out twice, or late. */
json_t *gateway_ask(struct gateway *gateway, const char *method, json_t *body);
bool gateway_tell(struct gateway *gateway, const char *method, json_t *body); /* Whether it was answered. */
/* The same for one that can be done without: it waits only briefly, and leaves the fault as it was. */
void gateway_mention(struct gateway *gateway, const char *method, json_t *body);
/* The current member's metrics as Prometheus text, valid until the next request; "" if they are slow. */
const char *gateway_read_metrics(struct gateway *gateway);
/* For a request that must run at most once. `*unknown` says that it may have run without an answer. */
json_t *gateway_ask_once(struct gateway *gateway, const char *method, json_t *body, bool *unknown);

/* Start a request to the current endpoint on connections of its own, and do not wait for it. */
struct transfer *gateway_start_aside(struct gateway *gateway, const char *method, json_t *body);

#endif
