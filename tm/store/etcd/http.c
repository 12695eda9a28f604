#include "tm/store/etcd/http.h"

#include "xa/base/os.h"

#include <stdlib.h>
#include <string.h>

enum { LARGEST_REPLY = 256 << 20, LONGEST_POLL_MS = 1000 };

struct http {
    const struct etcd_address *address;
    struct transfer *transfer;
    CURLM *multi;
    bool running;
    char *body;
};

struct http *http_create(const struct etcd_address *address)
{
    struct http *http = calloc(1, sizeof *http);
    if (http == NULL)
        return NULL;
    http->address = address;
    if ((http->transfer = transfer_create(LARGEST_REPLY)) != NULL &&
        (http->multi = curl_multi_init()) != NULL)
        return http;
    http_destroy(http);
    return NULL;
}

static void set_certificates(struct transfer *transfer, const struct etcd_address *address)
{
    if (address->parts[ETCD_CACERT] != NULL) { /* Trust no other authority. */
        TRANSFER_SET(transfer, CAINFO, address->parts[ETCD_CACERT]);
        TRANSFER_SET(transfer, CAPATH, NULL);
    }
    TRANSFER_SET(transfer, SSLCERT, address->parts[ETCD_CERT]);
    TRANSFER_SET(transfer, SSLKEY, address->parts[ETCD_KEY]);
    TRANSFER_SET(transfer, KEYPASSWD, ""); /* Or OpenSSL would ask at the terminal. */
}

bool http_start(struct http *http, const struct http_request *request)
{
    struct transfer *transfer = http->transfer;
    http_abandon(http);
    free(http->body);
    http->body = request->body == NULL ? NULL : json_dumps(request->body, JSON_COMPACT);
    if (request->body != NULL && http->body == NULL)
        return false;

    struct buffer url = {0};
    buffer_printf(&url, "%s%s%s", request->endpoint, request->body == NULL ? "" : "v3/", request->method);
    transfer_begin(transfer, url.data, http->body, http->body == NULL ? 0 : strlen(http->body));
    set_certificates(transfer, http->address);
    transfer_add_header(transfer, "Content-Type: application/json");
    if (request->token != NULL)
        transfer_add_header(transfer, "Authorization: %s", request->token);
    if (request->needs_leader)
        transfer_add_header(transfer, "Grpc-Metadata-Hasleader: true");
    http->running =
        !url.failed && !transfer->failed && curl_multi_add_handle(http->multi, transfer->easy) == CURLM_OK;
    buffer_release(&url);
    return http->running;
}

static void finish(struct http *http, CURLcode code)
{
    transfer_end(http->transfer, code);
    curl_multi_remove_handle(http->multi, http->transfer->easy);
    http->running = false;
}

bool http_wait(struct http *http, int64_t until_ms)
{
    while (http->running) {
        int count = 0;
        CURLMcode code = curl_multi_perform(http->multi, &count);
        const CURLMsg *ended = curl_multi_info_read(http->multi, &count);
        int64_t left_ms = until_ms - os_now_ms();
        if (ended != NULL || code != CURLM_OK)
            finish(http, ended != NULL ? ended->data.result : CURLE_OUT_OF_MEMORY);
        else if (left_ms <= 0)
            return false;
        else
            curl_multi_poll(http->multi, NULL, 0, (int)LESSER(left_ms, LONGEST_POLL_MS), NULL);
    }
    return true;
}

void http_abandon(struct http *http)
{
    if (http->running)
        finish(http, CURLE_OPERATION_TIMEDOUT);
}

const struct http_result *http_result(const struct http *http)
{
    return &http->transfer->result;
}

void http_destroy(struct http *http)
{
    if (http == NULL)
        return;
    http_abandon(http);
    transfer_destroy(http->transfer);
    curl_multi_cleanup(http->multi);
    free(http->body);
    free(http);
}
