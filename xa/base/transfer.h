/* transfer.h - how every libcurl handle of ours is set up, so that the library stays a guest. */
#ifndef TROTH_XA_BASE_TRANSFER_H
#define TROTH_XA_BASE_TRANSFER_H

#include <curl/curl.h>
#include <stdbool.h>

CURL *transfer_new(void); /* As curl_easy_init(). */

/*
 * It uses no signal and no proxy, and its sockets are kept from other programs and from forked children.
 * libcurl's own defaults do the rest: it verifies certificates, follows no redirect, and reads no .netrc.
 *
 * `*sent` is set before a request's first byte leaves. While it is set, another sending fails with
 * CURLE_ABORTED_BY_CALLBACK. `error` has CURL_ERROR_SIZE bytes. False if memory ran out.
 */
bool transfer_set_up(CURL *easy, bool *sent, char *error);

#endif
