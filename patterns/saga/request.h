/* request.h - the headers and body that a definition gives one attempt at an HTTP step. */
#ifndef TROTH_PATTERNS_SAGA_REQUEST_H
#define TROTH_PATTERNS_SAGA_REQUEST_H

#include "patterns/post.h"

struct troth_request {
    struct request_header {
        struct buffer name;
        struct buffer value;
    } headers[TROTH_MAX_HEADERS];
    size_t header_count;
    bool has_body;
    struct buffer body;
    bool failed; /* It must not be sent. */
    struct fault why;
};

/* Start with what `options` fix. Release it whether or not it failed. */
void request_init(troth_request *request, const troth_http_options *options);
void request_release(troth_request *request);

/* Takes NULL. The error never shows a header's value. */
troth_result request_check_options(const troth_http_options *options, troth_error *err);

#endif
