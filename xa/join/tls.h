/*
 * tls.h - reads and writes through a client library's own TLS connection.
 *
 * OpenSSL is looked up at run time, because it must be the copy that the client library loaded.
 */
#ifndef TROTH_XA_JOIN_TLS_H
#define TROTH_XA_JOIN_TLS_H

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

#define TLS_UNREACHABLE                                                                                     \
    "a joinable branch needs the client library to encrypt with a shared OpenSSL; use such a build of it, " \
    "or "                                                                                                   \
    "a tms switch"

/* Call this before connecting. False if the process has no OpenSSL. */
bool tls_start(void);
/* The connection that this thread has just made on `socket`, or NULL. The MySQL clients have no call for it.
 */
void *tls_just_made(int socket);

/* These two give a count, 0 if they would block, or -1 at the end of the stream. */
ssize_t tls_read(void *tls, char *bytes, size_t size);
ssize_t tls_write(void *tls, const char *bytes, size_t size);
bool tls_has_pending(void *tls);

#endif
