/* post.h - one HTTP POST, and what its status means. Any thread may use a poster. */
#ifndef TROTH_PATTERNS_POST_H
#define TROTH_PATTERNS_POST_H

#include "patterns/api.h"
#include "xa/base/buffer.h"
#include "xa/base/fault.h"

struct poster; /* Keeps connections open between requests. */

struct post_header {
    const char *name;
    const char *value;
    size_t size; /* The value may hold any bytes, and is sent percent-encoded. */
};

struct post {
    const char *url;
    const char *content_type;
    const struct post_header *headers;
    size_t header_count;
    const char *body;
    size_t size;
    int64_t timeout_ms;
    long *status; /* Receives the HTTP status, or 0 if none came; may be NULL. */
};

/* Whether it is a URL that a poster can use. The error never shows a password. */
troth_result post_check_url(const char *url, troth_error *err);
troth_result post_check_content_type(const char *type, troth_error *err);

struct poster *poster_create(void);         /* NULL when memory ran out. */
void poster_destroy(struct poster *poster); /* Takes NULL. */

/* With TROTH_DONE, `reply` has the body, of at most TROTH_MAX_PAYLOAD. Otherwise `why` is set. */
troth_answer poster_send(struct poster *poster, const struct post *post, struct buffer *reply,
                         struct fault *why);

#endif
