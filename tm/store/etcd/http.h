/* http.h - one request at a time, on connections that stay open. A request is sent at most once. */
#ifndef TROTH_TM_STORE_ETCD_HTTP_H
#define TROTH_TM_STORE_ETCD_HTTP_H

#include "tm/store/etcd/address.h"
#include "xa/base/transfer.h"

#include <jansson.h>

struct http;

struct http_request {
    const char *endpoint;
    const char *method; /* Such as "kv/range". */
    const json_t *body; /* NULL to GET `method`, which is then a page outside the API. */
    const char *token;  /* May be NULL. */
    bool needs_leader;  /* A member that knows of none refuses at once. */
};

/* These two fail only when memory ran out. `address` must outlast it. Starting abandons the last request. */
struct http *http_create(const struct etcd_address *address);
bool http_start(struct http *http, const struct http_request *request);

/* Work on the request until it has ended, which gives true, or until `until_ms`. */
bool http_wait(struct http *http, int64_t until_ms);
void http_abandon(struct http *http); /* Closes the connection of a request that has not ended. */
const struct http_result *http_result(const struct http *http);

void http_destroy(struct http *http); /* Takes NULL. */

#endif
