/* url.h - a resource's URL as people type it, made fit for a strict parser. */
#ifndef TROTH_XA_URL_H
#define TROTH_XA_URL_H

#include "xa/base/buffer.h"
#include "xa/base/fault.h"

/*
 * Append `url` with its scheme in lower case and its user and password percent-encoded. A parser that met
 * a bare `@` or `/` in a password would take the rest for the host, and quote it in its error.
 */
void url_normalize(struct buffer *out, const char *url);

/* Append `text` so that it decodes to exactly itself. */
void url_escape(struct buffer *out, const char *text);

/* Whether text put between `before` and `after` would be part of the URL's password. */
bool url_is_password_position(const char *before, const char *after);

/* Append the URL that an open string gives: the string itself, or the first line of `file:PATH`. */
bool url_from_open_string(struct buffer *out, const char *open_string, struct fault *fault);

#endif
