/* post.c - post.h with libcurl. Each idle handle keeps its connections, and a request borrows one. */
#include "patterns/post.h"

#include "patterns/failure.h"
#include "xa/base/curl_sockets.h"
#include "xa/base/os.h"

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
        return fail_for_memory(err);
    CURLUcode code = curl_url_set(parsed, CURLUPART_URL, url, 0);
    bool usable = code == CURLUE_OK && curl_url_get(parsed, CURLUPART_SCHEME, &scheme, 0) == CURLUE_OK &&
                  (strcmp(scheme, "http") == 0 || strcmp(scheme, "https") == 0);
    curl_free(scheme);
    curl_url_cleanup(parsed);
    if (usable)
        return TROTH_OK;
    return fail(err, TROTH_EUSAGE, "the url cannot be used (%s); write http://HOST/PATH or https://HOST/PATH",
                code == CURLUE_OK ? "another scheme" : curl_url_strerror(code));
}

troth_result post_check_content_type(const char *type, troth_error *err)
{
    size_t first = strspn(type, TOKEN_CHARACTERS);
    size_t size = strspn(type, TOKEN_CHARACTERS " \"(),/:;<=>?@[]{}");
    if (first > 0 && type[first] == '/' && strspn(type + first + 1, TOKEN_CHARACTERS) > 0 &&
        type[size] == '\0' && size <= LONGEST_CONTENT_TYPE)
        return TROTH_OK;
    return fail(err, TROTH_EUSAGE, "the content type is malformed; write one such as application/json");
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
    return easy != NULL ? easy : curl_easy_init();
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
    struct buffer *reply;
    bool too_large;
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
    exchange->too_large = exchange->reply->size + size > TROTH_MAX_PAYLOAD;
    if (!exchange->too_large)
        buffer_add(exchange->reply, bytes, size);
    return exchange->too_large || exchange->reply->failed ? 0 : size;
}

#define SET(option, value) (curl_easy_setopt(exchange->easy, CURLOPT_##option, value) == CURLE_OK)

/* By default libcurl verifies certificates and follows no redirect. */
static bool set_options(struct exchange *exchange, const struct post *post)
{
    /* QUICK_EXIT: a name lookup that hangs is left behind, not waited for. */
    return SET(NOSIGNAL, 1L) && SET(QUICK_EXIT, 1L) && SET(PROXY, "") && SET(TCP_KEEPALIVE, 1L) &&
           SET(PROTOCOLS_STR, "http,https") && SET(OPENSOCKETFUNCTION, sockets_open) &&
           SET(CLOSESOCKETFUNCTION, sockets_close) && SET(ERRORBUFFER, exchange->error) &&
           SET(WRITEFUNCTION, collect) && SET(WRITEDATA, exchange) && SET(URL, post->url) &&
           SET(TIMEOUT_MS, (long)LESSER(GREATER(post->timeout_ms, 1), INT32_MAX)) &&
           SET(HTTPHEADER, exchange->headers) && SET(POSTFIELDSIZE_LARGE, (curl_off_t)post->size) &&
           SET(POSTFIELDS, post->size == 0 ? "" : post->body);
}

/* No message has the URL, whose user, path or query may hold a secret. */
static troth_answer perform(struct exchange *exchange, struct fault *why)
{
    long status = 0;
    const struct buffer *reply = exchange->reply;
    CURLcode code = curl_easy_perform(exchange->easy);
    curl_easy_getinfo(exchange->easy, CURLINFO_RESPONSE_CODE, &status);
    if (status == STATUS_REFUSED) {
        fault_set(why, FAULT_PERMANENT, "refused with HTTP status %ld%s%.*s", status,
                  reply->size == 0 ? "" : ": ", LONGEST_REASON, reply->size == 0 ? "" : reply->data);
        return TROTH_REFUSED;
    }
    if (exchange->too_large)
        fault_set(why, FAULT_PERMANENT,
                  "the reply, with HTTP status %ld, is over %d bytes; send a smaller one", status,
                  TROTH_MAX_PAYLOAD);
    else if (code != CURLE_OK)
        fault_set(why, FAULT_TRANSIENT, "the HTTP call failed: %s",
                  exchange->error[0] != '\0' ? exchange->error : curl_easy_strerror(code));
    else if (status / 100 != 2)
        fault_set(why, FAULT_TRANSIENT, "HTTP status %ld, which is neither done (2xx) nor refused (%d)",
                  status, STATUS_REFUSED);
    else
        return TROTH_DONE;
    return TROTH_AGAIN;
}

troth_answer poster_send(struct poster *poster, const struct post *post, struct buffer *reply,
                         struct fault *why)
{
    troth_answer answer = TROTH_AGAIN;
    struct exchange exchange = {.easy = borrow(poster), .reply = reply};
    buffer_clear(reply);
    if (exchange.easy == NULL) {
        fault_no_memory(why);
        return answer;
    }
    if (add_headers(&exchange, post, why) &&
        (set_options(&exchange, post) || fault_set(why, FAULT_TRANSIENT, "libcurl did not take the request")))
        answer = perform(&exchange, why);
    if (post->status != NULL)
        curl_easy_getinfo(exchange.easy, CURLINFO_RESPONSE_CODE, post->status);
    give_back(poster, exchange.easy);
    curl_slist_free_all(exchange.headers);
    if (answer != TROTH_DONE)
        buffer_release(reply);
    return answer;
}
