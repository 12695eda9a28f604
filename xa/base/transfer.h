/*
 * transfer.h - HTTP requests through one libcurl handle, which keeps connections open between them.
 *
 * It uses no signal and no proxy, and its sockets are kept from other programs and from forked children.
 * libcurl's own defaults do the rest: it verifies certificates, follows no redirect, and reads no .netrc.
 * A request is sent at most once.
 */
#ifndef TROTH_XA_BASE_TRANSFER_H
#define TROTH_XA_BASE_TRANSFER_H

#include "xa/base/buffer.h"

#include <curl/curl.h>

struct http_result {
    CURLcode code;
    char error[CURL_ERROR_SIZE]; /* Unless `code` is CURLE_OK. */
    bool sent;                   /* If not, no byte of the request has left. */
    bool too_large;
    long status;
    struct buffer body;
};

struct transfer {
    CURL *easy;
    size_t largest_reply;
    struct curl_slist *headers;
    bool failed; /* Memory ran out while the request was being made. Check it once, before sending. */
    struct http_result result;
};

struct transfer *transfer_create(size_t largest_reply); /* NULL if memory ran out. */
void transfer_destroy(struct transfer *transfer);       /* Takes NULL. */

/* Forget the last request, and start making the next. A NULL `body` makes it a GET; it is not copied. */
void transfer_begin(struct transfer *transfer, const char *url, const char *body, size_t size);
PRINTF_LIKE(2, 3) void transfer_add_header(struct transfer *transfer, const char *format, ...);
#define TRANSFER_SET(transfer, option, value) \
    ((transfer)->failed |= curl_easy_setopt((transfer)->easy, CURLOPT_##option, value) != CURLE_OK)

/* Complete the result, once libcurl has run `easy`. */
void transfer_end(struct transfer *transfer, CURLcode code);

#endif
