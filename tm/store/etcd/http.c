#include "tm/store/etcd/http.h"

#include "xa/base/os.h"
#include "xa/base/transfer.h"

#include <stdlib.h>

enum { LARGEST_REPLY = 256 << 20, LONGEST_POLL_MS = 1000 };

struct http {
    CURLM *multi;
    CURL *easy;
    bool running;
    struct curl_slist *headers;
    char *body;
    struct http_result result;
};

static size_t collect(char *bytes, size_t one, size_t size, void *context)
{
    (void)one;
    struct buffer *body = context;
    buffer_add(body, bytes, size);
    return body->failed || body->size > LARGEST_REPLY ? 0 : size;
}

#define SET(option, value) (curl_easy_setopt(http->easy, CURLOPT_##option, value) == CURLE_OK)

static bool set_certificates(struct http *http, const struct etcd_address *address)
{
    const char *authority = address->parts[ETCD_CACERT];
    /* An authority that is named is the only one trusted. Without a passphrase, OpenSSL would prompt. */
    return (authority == NULL || (SET(CAINFO, authority) && SET(CAPATH, NULL))) &&
           SET(SSLCERT, address->parts[ETCD_CERT]) && SET(SSLKEY, address->parts[ETCD_KEY]) &&
           SET(KEYPASSWD, "");
}

static bool set_options(struct http *http)
{
    return transfer_set_up(http->easy, &http->result.sent, http->result.error) &&
           SET(WRITEFUNCTION, collect) && SET(WRITEDATA, &http->result.body);
}

struct http *http_create(const struct etcd_address *address)
{
    struct http *http = calloc(1, sizeof *http);
    if (http == NULL)
        return NULL;
    http->easy = transfer_new();
    http->multi = curl_multi_init();
    if (http->easy != NULL && http->multi != NULL && set_options(http) && set_certificates(http, address))
        return http;
    http_destroy(http);
    return NULL;
}

static bool add_header(struct http *http, const char *line)
{
    struct curl_slist *longer = curl_slist_append(http->headers, line);
    if (longer != NULL)
        http->headers = longer;
    return longer != NULL;
}

static bool set_headers(struct http *http, const struct http_request *request)
{
    struct buffer authorization = {0};
    buffer_printf(&authorization, "Authorization: %s", request->token == NULL ? "" : request->token);
    curl_slist_free_all(http->headers);
    http->headers = NULL;
    bool ok = !authorization.failed && add_header(http, "Content-Type: application/json") &&
              add_header(http, "Expect:") &&
              (request->token == NULL || add_header(http, authorization.data)) &&
              (!request->needs_leader || add_header(http, "Grpc-Metadata-Hasleader: true"));
    buffer_release(&authorization);
    return ok && SET(HTTPHEADER, http->headers);
}

static bool set_body(struct http *http, const json_t *body)
{
    free(http->body);
    http->body = body == NULL ? NULL : json_dumps(body, JSON_COMPACT);
    return SET(POSTFIELDS, http->body) && (body == NULL ? SET(HTTPGET, 1L) : http->body != NULL);
}

bool http_start(struct http *http, const struct http_request *request)
{
    http_abandon(http);
    buffer_release(&http->result.body);
    http->result = (struct http_result){0};

    struct buffer url = {0};
    buffer_printf(&url, "%s%s%s", request->endpoint, request->body == NULL ? "" : "v3/", request->method);
    http->running = !url.failed && SET(URL, url.data) && set_body(http, request->body) &&
                    set_headers(http, request) && curl_multi_add_handle(http->multi, http->easy) == CURLM_OK;
    buffer_release(&url);
    return http->running;
}

static void finish(struct http *http, CURLcode code)
{
    struct http_result *result = &http->result;
    result->code = code;
    curl_easy_getinfo(http->easy, CURLINFO_RESPONSE_CODE, &result->status);
    curl_multi_remove_handle(http->multi, http->easy);
    http->running = false;
    if (code == CURLE_ABORTED_BY_CALLBACK)
        line_format(result->error, sizeof result->error, "the connection was lost");
    else if (code == CURLE_OPERATION_TIMEDOUT || result->error[0] == '\0')
        line_format(result->error, sizeof result->error, "%s", curl_easy_strerror(code));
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
    return &http->result;
}

void http_destroy(struct http *http)
{
    if (http == NULL)
        return;
    http_abandon(http);
    curl_easy_cleanup(http->easy);
    curl_multi_cleanup(http->multi);
    curl_slist_free_all(http->headers);
    free(http->body);
    buffer_release(&http->result.body);
    free(http);
}
