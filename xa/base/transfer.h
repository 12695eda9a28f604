/*
 * transfer.h - one HTTP request at a time through libcurl, on connections that stay open.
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
    CURLM *multi;
    bool running;
    size_t largest_reply;
    struct curl_slist *headers;
    bool failed; /* Memory ran out while the request was being made. */
    struct http_result result;
};

struct transfer *transfer_create(size_t largest_reply); /* NULL if memory ran out. */
void transfer_destroy(struct transfer *transfer);       /* Takes NULL. */

/* Abandon the last request, and make the next. `body` is copied, and NULL makes it a GET. */
void transfer_begin(struct transfer *transfer, const char *url, const char *body, size_t size);
PRINTF_LIKE(2, 3) void transfer_add_header(struct transfer *transfer, const char *format, ...);
#define TRANSFER_SET(transfer, option, value) \
    ((transfer)->failed |= curl_easy_setopt((transfer)->easy, CURLOPT_##option, value) != CURLE_OK)

bool transfer_start(struct transfer *transfer); /* False if making or starting the request failed. */
/* Work on the request until it has ended, which gives true and a result, or until `until_ms`. */
bool transfer_wait(struct transfer *transfer, int64_t until_ms);
void transfer_abandon(struct transfer *transfer); /* Closes the connection of a request that has not ended. */

#endif
