/* post.h - one HTTP POST, and what its status means. Any thread may use a poster. */
#ifndef TROTH_PATTERNS_POST_H
#define TROTH_PATTERNS_POST_H

#include "patterns/content.h"
#include "xa/base/buffer.h"
#include "xa/base/fault.h"

#include <string.h>

struct poster; /* Keeps connections open between requests. */

struct post_header {
    const char *name;
    const char *value;
    size_t size;
    /* It is text with no line break, and may be a secret. Any other may hold any bytes, and is
     * percent-encoded. */
    bool is_verbatim;
};

struct post {
    const char *url;
    const char *content_type;
    const struct post_header *headers;
    size_t header_count;
    const char *body;
    size_t size;
    bool is_body_secret; /* It may hold a secret, and is followed by a NUL. */
    int64_t timeout_ms;
    /* Lists of statuses that end with 0, or NULL. They overrule what a status usually means. */
    const int *refusing; /* NULL is 422 alone. */
    const int *done;
    bool awaits_completion; /* 202 says to come back later. */
};

enum post_outcome {
    POST_DONE,
    POST_REFUSED,    /* It had no effect, and never will. */
    POST_FAILED,     /* It could not be sent as it is, or its answer proves nothing. */
    POST_UNAVAILABLE /* No answer came, or one that says to come back later. */
};

static inline struct post_header post_header_of(const char *name, const char *text)
{
    return (struct post_header){name, or_empty(text), strlen(or_empty(text)), false};
}

#define TOKEN_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789!#$%&'*+-.^_`|~"

/* Whether it can name a header. */
static inline bool post_is_token(const char *text)
{
    return text[0] != '\0' && text[strspn(text, TOKEN_CHARACTERS)] == '\0';
}

static inline bool post_lists(const int *statuses, long status)
{
    while (statuses != NULL && *statuses != 0 && *statuses != status)
        statuses++;
    return statuses != NULL && *statuses != 0;
}

/* Whether it is a URL that a poster can use. The error never shows a password. */
troth_result post_check_url(const char *url, troth_error *err);
troth_result post_check_content_type(const char *type, troth_error *err);

struct poster *poster_create(void);         /* NULL when memory ran out. */
void poster_destroy(struct poster *poster); /* Takes NULL. */

/*
 * Send it once. With POST_DONE, `reply`, which was empty, has the body, of at most TROTH_MAX_PAYLOAD; if
 * `reply` is NULL, the status alone decides. Otherwise `why` is set.
 */
enum post_outcome poster_send(struct poster *poster, const struct post *post, struct buffer *reply,
                              struct fault *why);

#endif
