/* post.c - post.h with libcurl. Each idle transfer keeps its connections, and a request borrows one. */
#include "patterns/post.h"

#include "tm/base/error.h"
#include "xa/base/os.h"
#include "xa/base/transfer.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_IDLE = 64, STATUS_REFUSED = 422, LONGEST_REASON = 200, LONGEST_CONTENT_TYPE = 255 };

#define TOKEN_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789!#$%&'*+-.^_`|~"

struct poster {
    unsigned fork_count;
    struct os_lock lock;
    struct transfer *idle[MOST_IDLE];
    size_t idle_count;
};

troth_result post_check_url(const char *url, troth_error *err)
{
    char *scheme = NULL;
    CURLU *parsed = curl_url();
    if (parsed == NULL)
        return error_no_memory(err);
    CURLUcode code = curl_url_set(parsed, CURLUPART_URL, url, 0);
    bool usable = code == CURLUE_OK && curl_url_get(parsed, CURLUPART_SCHEME, &scheme, 0) == CURLUE_OK &&
                  (strcmp(scheme, "http") == 0 || strcmp(scheme, "https") == 0);
    curl_free(scheme);
    curl_url_cleanup(parsed);
    if (usable)
        return TROTH_OK;
    return error_set(err, TROTH_EUSAGE,
                     "the url cannot be used (%s); write http://HOST/PATH or https://HOST/PATH",
                     code == CURLUE_OK ? "another scheme" : curl_url_strerror(code));
}

troth_result post_check_content_type(const char *type, troth_error *err)
{
    size_t first = strspn(type, TOKEN_CHARACTERS);
    size_t size = strspn(type, TOKEN_CHARACTERS " \"(),/:;<=>?@[]{}");
    if (first > 0 && type[first] == '/' && strspn(type + first + 1, TOKEN_CHARACTERS) > 0 &&
        type[size] == '\0' && size <= LONGEST_CONTENT_TYPE)
        return TROTH_OK;
    return error_set(err, TROTH_EUSAGE, "the content type is malformed; write one such as application/json");
}

struct poster *poster_create(void)
{
    struct poster *poster = calloc(1, sizeof *poster);
    if (poster == NULL)
        return NULL;
    poster->fork_count = os_fork_count();
    os_lock_init(&poster->lock);
    return poster;
}

/* A child must touch neither the lock nor the handles, whose sockets it closed on being forked. */
static bool is_inherited(const struct poster *poster)
{
    return poster->fork_count != os_fork_count();
}

void poster_destroy(struct poster *poster)
{
    if (poster == NULL || is_inherited(poster))
        return;
    for (size_t i = 0; i < poster->idle_count; i++)
        transfer_destroy(poster->idle[i]);
    os_lock_destroy(&poster->lock);
    free(poster);
}

static struct transfer *borrow(struct poster *poster)
{
    struct transfer *transfer = NULL;
    if (!is_inherited(poster)) {
        os_lock(&poster->lock);
        transfer = poster->idle_count > 0 ? poster->idle[--poster->idle_count] : NULL;
        os_unlock(&poster->lock);
    }
    return transfer != NULL ? transfer : transfer_create(TROTH_MAX_PAYLOAD);
}

static void give_back(struct poster *poster, struct transfer *transfer)
{
    bool kept = false;
    if (!is_inherited(poster)) {
        os_lock(&poster->lock);
        kept = poster->idle_count < MOST_IDLE;
        if (kept)
            poster->idle[poster->idle_count++] = transfer;
        os_unlock(&poster->lock);
    }
    if (!kept)
        transfer_destroy(transfer);
}

static bool add_header(struct transfer *transfer, const struct post_header *header, struct fault *why)
{
    const char *name = header->name;
    if (name[0] == '\0' || name[strspn(name, TOKEN_CHARACTERS)] != '\0')
        return fault_set(why, FAULT_PERMANENT, "\"%s\" cannot name a header; use letters, digits and -",
                         name);
    if (header->size > TROTH_MAX_PAYLOAD)
        return fault_set(why, FAULT_PERMANENT, "header %s is too large; put its value in the body", name);
    if (header->size == 0) {
        transfer_add_header(transfer, "%s;", name); /* libcurl's way to send an empty one. */
        return true;
    }
    char *encoded = curl_easy_escape(transfer->easy, header->value, (int)header->size);
    if (encoded == NULL)
        return fault_no_memory(why);
    transfer_add_header(transfer, "%s: %s", name, encoded);
    curl_free(encoded);
    return true;
}

static bool start_request(struct transfer *transfer, const struct post *post, struct fault *why)
{
    troth_error err;
    if (post_check_content_type(post->content_type, &err) != TROTH_OK)
        return fault_set(why, FAULT_PERMANENT, "%s", err.message);
    transfer_begin(transfer, post->url, post->size == 0 ? "" : post->body, post->size);
    TRANSFER_SET(transfer, TIMEOUT_MS, (long)LESSER(GREATER(post->timeout_ms, 1), INT32_MAX));
    /* The curl command reads this variable, but libcurl does not. */
    const char *authorities = or_empty(secure_getenv("SSL_CERT_FILE"));
    if (authorities[0] != '\0')
        TRANSFER_SET(transfer, CAINFO, authorities);
    transfer_add_header(transfer, "Content-Type: %s", post->content_type);
    for (size_t i = 0; i < post->header_count; i++) {
        if (!add_header(transfer, &post->headers[i], why))
            return false;
    }
    return transfer_start(transfer) || fault_set(why, FAULT_TRANSIENT, "libcurl did not take the request");
}

static enum post_outcome judge_status(long status, const struct buffer *reply, struct fault *why)
{
    if (status == STATUS_REFUSED) {
        fault_set(why, FAULT_PERMANENT, "refused with HTTP status %ld%s%.*s", status,
                  reply->size == 0 ? "" : ": ", LONGEST_REASON, or_empty(reply->data));
        return POST_REFUSED;
    }
    fault_set(why, FAULT_TRANSIENT, "the endpoint answered with HTTP status %ld", status);
    return status == 429 || (status >= 502 && status <= 504) ? POST_UNAVAILABLE : POST_FAILED;
}

/* No message has the URL, whose user, path or query may hold a secret. */
static enum post_outcome judge(const struct http_result *result, bool needs_body, struct fault *why)
{
    if (result->status / 100 > 2)
        return judge_status(result->status, &result->body, why);
    if (result->status / 100 == 2 && (result->code == CURLE_OK || !needs_body))
        return POST_DONE;
    if (result->too_large) {
        fault_set(why, FAULT_PERMANENT,
                  "the reply, with HTTP status %ld, is over %d bytes; send a smaller one", result->status,
                  TROTH_MAX_PAYLOAD);
        return POST_FAILED;
    }
    fault_set(why, FAULT_TRANSIENT, "the HTTP call failed: %s", result->error);
    return POST_UNAVAILABLE;
}

enum post_outcome poster_send(struct poster *poster, const struct post *post, struct buffer *reply,
                              struct fault *why)
{
    enum post_outcome outcome = POST_FAILED;
    struct transfer *transfer = borrow(poster);
    if (transfer == NULL) {
        fault_no_memory(why);
        return outcome;
    }
    if (start_request(transfer, post, why) &&
        transfer_wait(transfer, NO_DEADLINE)) /* libcurl times it out. */
        outcome = judge(&transfer->result, reply != NULL, why);
    if (outcome == POST_DONE && reply != NULL) {
        *reply = transfer->result.body;
        transfer->result.body = (struct buffer){0};
    }
    buffer_release(&transfer->result.body);
    give_back(poster, transfer);
    return outcome;
}
