/* post.c - post.h with libcurl. Each idle transfer keeps its connections, and a request borrows one. */
#include "patterns/post.h"

#include "patterns/excerpt.h"
#include "tm/base/error.h"
#include "xa/base/os.h"
#include "xa/base/transfer.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_IDLE = 64, STATUS_ACCEPTED = 202, STATUS_REFUSED = 422, LONGEST_CONTENT_TYPE = 255 };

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
    if (!post_is_token(name))
        return fault_set(why, FAULT_PERMANENT, "\"%s\" cannot name a header; use letters, digits and -",
                         name);
    if (header->size > TROTH_MAX_PAYLOAD)
        return fault_set(why, FAULT_PERMANENT, "header %s is too large; put its value in the body", name);
    if (header->size == 0) {
        transfer_add_header(transfer, "%s;", name); /* libcurl's way to send an empty one. */
        return true;
    }
    if (header->is_verbatim) {
        transfer_add_header(transfer, "%s: %s", name, header->value);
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

static enum post_outcome meaning_of(const struct post *post, long status)
{
    if (post_lists(post->done, status))
        return POST_DONE;
    if (post->refusing == NULL ? status == STATUS_REFUSED : post_lists(post->refusing, status))
        return POST_REFUSED;
    if ((status == STATUS_ACCEPTED && post->awaits_completion) || status == 429 ||
        (status >= 502 && status <= 504))
        return POST_UNAVAILABLE;
    return status / 100 == 2 ? POST_DONE : POST_FAILED;
}

static void explain_status(const struct post *post, const struct http_result *result,
                           enum post_outcome outcome, struct fault *why)
{
    char excerpt[EXCERPT_SIZE];
    const char *secrets[TROTH_MAX_HEADERS + 1] = {0};
    for (size_t i = 0, count = 0; i < post->header_count; i++) {
        if (post->headers[i].is_verbatim) {
            assert(count < TROTH_MAX_HEADERS);
            secrets[count++] = post->headers[i].value;
        }
    }
    excerpt_make(excerpt, or_empty(result->body.data), post->url, secrets,
                 post->is_body_secret ? post->body : NULL);
    bool is_refused = outcome == POST_REFUSED;
    const char *what = is_refused                          ? "refused"
                       : result->status == STATUS_ACCEPTED ? "the endpoint has not finished; it answered"
                                                           : "the endpoint answered";
    fault_set(why, is_refused ? FAULT_PERMANENT : FAULT_TRANSIENT, "%s with HTTP status %ld%s%s", what,
              result->status, excerpt[0] == '\0' ? "" : ": ", excerpt);
}

/* No message has the URL, whose user, path or query may hold a secret. */
static enum post_outcome judge(const struct post *post, const struct http_result *result, bool needs_body,
                               struct fault *why)
{
    bool has_status = result->status / 100 >= 2;
    enum post_outcome outcome = meaning_of(post, result->status);
    if (has_status && outcome != POST_DONE) {
        explain_status(post, result, outcome, why);
        return outcome;
    }
    if (has_status && (result->code == CURLE_OK || !needs_body))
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
        outcome = judge(post, &transfer->result, reply != NULL, why);
    if (outcome == POST_DONE && reply != NULL) {
        *reply = transfer->result.body;
        transfer->result.body = (struct buffer){0};
    }
    buffer_release(&transfer->result.body);
    give_back(poster, transfer);
    return outcome;
}
