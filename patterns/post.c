/* post.c - post.h with libcurl. Each idle handle keeps its connections, and a request borrows one. */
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
    CURL *idle[MOST_IDLE];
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
        curl_easy_cleanup(poster->idle[i]);
    os_lock_destroy(&poster->lock);
    free(poster);
}

static CURL *borrow(struct poster *poster)
{
    CURL *easy = NULL;
    if (!is_inherited(poster)) {
        os_lock(&poster->lock);
        easy = poster->idle_count > 0 ? poster->idle[--poster->idle_count] : NULL;
        os_unlock(&poster->lock);
    }
    return easy != NULL ? easy : transfer_new();
}

static void give_back(struct poster *poster, CURL *easy)
{
    bool kept = false;
    curl_easy_reset(easy);
    if (!is_inherited(poster)) {
        os_lock(&poster->lock);
        kept = poster->idle_count < MOST_IDLE;
        if (kept)
            poster->idle[poster->idle_count++] = easy;
        os_unlock(&poster->lock);
    }
    if (!kept)
        curl_easy_cleanup(easy);
}

struct exchange {
    CURL *easy;
    struct curl_slist *headers;
    struct buffer reply;
    bool too_large;
    bool sent;
    char error[CURL_ERROR_SIZE];
};

static bool add_line(struct exchange *exchange, const char *name, const char *separator, const char *value)
{
    struct buffer line = {0};
    buffer_printf(&line, "%s%s%s", name, separator, value);
    struct curl_slist *longer = line.failed ? NULL : curl_slist_append(exchange->headers, line.data);
    buffer_release(&line);
    if (longer != NULL)
        exchange->headers = longer;
    return longer != NULL;
}

static bool add_header(struct exchange *exchange, const struct post_header *header, struct fault *why)
{
    const char *name = header->name;
    if (name[0] == '\0' || name[strspn(name, TOKEN_CHARACTERS)] != '\0')
        return fault_set(why, FAULT_PERMANENT, "\"%s\" cannot name a header; use letters, digits and -",
                         name);
    if (header->size > TROTH_MAX_PAYLOAD)
        return fault_set(why, FAULT_PERMANENT, "header %s is too large; put its value in the body", name);
    if (header->size == 0) /* libcurl's way to send an empty one. */
        return add_line(exchange, name, ";", "") || fault_no_memory(why);
    char *encoded = curl_easy_escape(exchange->easy, header->value, (int)header->size);
    bool added = encoded != NULL && add_line(exchange, name, ": ", encoded);
    curl_free(encoded);
    return added || fault_no_memory(why);
}

static bool add_headers(struct exchange *exchange, const struct post *post, struct fault *why)
{
    troth_error err;
    if (post_check_content_type(post->content_type, &err) != TROTH_OK)
        return fault_set(why, FAULT_PERMANENT, "%s", err.message);
    if (!add_line(exchange, "Content-Type", ": ", post->content_type) ||
        !add_line(exchange, "Expect", ":", ""))
        return fault_no_memory(why);
    for (size_t i = 0; i < post->header_count; i++) {
        if (!add_header(exchange, &post->headers[i], why))
            return false;
    }
    return true;
}

static size_t collect(char *bytes, size_t one, size_t size, void *context)
{
    (void)one;
    struct exchange *exchange = context;
    exchange->too_large = exchange->reply.size + size > TROTH_MAX_PAYLOAD;
    if (!exchange->too_large)
        buffer_add(&exchange->reply, bytes, size);
    return exchange->too_large || exchange->reply.failed ? 0 : size;
}

#define SET(option, value) (curl_easy_setopt(exchange->easy, CURLOPT_##option, value) == CURLE_OK)

static bool set_options(struct exchange *exchange, const struct post *post)
{
    const char *authorities =
        secure_getenv("SSL_CERT_FILE"); /* The curl command reads it, but libcurl does not. */
    return transfer_set_up(exchange->easy, &exchange->sent, exchange->error) &&
           (or_empty(authorities)[0] == '\0' || SET(CAINFO, authorities)) && SET(WRITEFUNCTION, collect) &&
           SET(WRITEDATA, exchange) && SET(URL, post->url) &&
           SET(TIMEOUT_MS, (long)LESSER(GREATER(post->timeout_ms, 1), INT32_MAX)) &&
           SET(HTTPHEADER, exchange->headers) && SET(POSTFIELDSIZE_LARGE, (curl_off_t)post->size) &&
           SET(POSTFIELDS, post->size == 0 ? "" : post->body);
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
static enum post_outcome perform(struct exchange *exchange, bool needs_body, struct fault *why)
{
    long status = 0;
    CURLcode code = curl_easy_perform(exchange->easy);
    curl_easy_getinfo(exchange->easy, CURLINFO_RESPONSE_CODE, &status);
    if (status / 100 > 2)
        return judge_status(status, &exchange->reply, why);
    if (status / 100 == 2 && (code == CURLE_OK || !needs_body))
        return POST_DONE;
    if (exchange->too_large) {
        fault_set(why, FAULT_PERMANENT,
                  "the reply, with HTTP status %ld, is over %d bytes; send a smaller one", status,
                  TROTH_MAX_PAYLOAD);
        return POST_FAILED;
    }
    const char *cause = exchange->error[0] != '\0' ? exchange->error : curl_easy_strerror(code);
    fault_set(why, FAULT_TRANSIENT, "the HTTP call failed: %s",
              code == CURLE_ABORTED_BY_CALLBACK ? "the connection was lost" : cause);
    return POST_UNAVAILABLE;
}

enum post_outcome poster_send(struct poster *poster, const struct post *post, struct buffer *reply,
                              struct fault *why)
{
    enum post_outcome outcome = POST_FAILED;
    struct exchange exchange = {.easy = borrow(poster)};
    if (exchange.easy == NULL) {
        fault_no_memory(why);
        return outcome;
    }
    if (add_headers(&exchange, post, why) &&
        (set_options(&exchange, post) || fault_set(why, FAULT_TRANSIENT, "libcurl did not take the request")))
        outcome = perform(&exchange, reply != NULL, why);
    give_back(poster, exchange.easy);
    curl_slist_free_all(exchange.headers);
    if (outcome == POST_DONE && reply != NULL)
        *reply = exchange.reply;
    else
        buffer_release(&exchange.reply);
    return outcome;
}
