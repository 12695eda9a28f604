/*
 * url.h - URLs as people type them: SCHEME://USER:PASSWORD@HOST:PORT/PATH?NAME=VALUE&NAME=VALUE
 *
 * No error message may quote a URL, because a mistake can put the password in any part of it.
 */
#ifndef TROTH_XA_URL_H
#define TROTH_XA_URL_H

#include "xa/base/buffer.h"
#include "xa/base/fault.h"

/* The pieces point into `text`. Each is NULL if the URL has no delimiter for it. */
struct url {
    struct buffer text;
    const char *scheme; /* In lower case, or "". */
    char *user;         /* Decoded, as is the password. The other pieces are as they were typed. */
    char *password;
    char *host; /* With its port. Never NULL if there is a scheme. */
    char *path; /* Without its first slash. */
    char *query;
};

/* Cut a URL into its pieces. False if memory ran out. Release `url->text` either way. */
bool url_split(struct url *url, const char *text);

/* Remove `:PORT` from `host`, and set `*port` if there was one. False if either is not valid. */
bool url_take_port(char *host, unsigned *port);

/* Decode a host that has no port, and remove the brackets of an IPv6 address. NULL if it is empty. */
char *url_host_name(char *host);

/* Take the query's next parameter, if there is one. `*value` is NULL if it has no `=`. */
bool url_take_parameter(struct url *url, char **name, char **value);

/* Remove a parameter that is meant for Troth from a whole URL, and append its decoded value to `value`, if
 * given. */
void url_remove_parameter(struct buffer *url, const char *name, struct buffer *value);

/* What to do about any of these parameters, which other libraries' URLs have. The names end at spaces. */
struct url_hint {
    const char *names; /* NULL in a list's last hint, which is for every other name. */
    const char *advice;
};

/* Refuse the parameter `name` of `url`. The message names it, unless it could be a piece of the password. */
bool url_refuse_parameter(const char *url, const char *name, const struct url_hint *hints,
                          struct fault *fault);

/* Decode in place; takes NULL. False if some `%` starts no escape, and was left as it is. */
bool url_decode(char *text);

/*
 * Append `url` with its scheme in lower case and its user and password percent-encoded. A parser that met
 * a bare `@` or `/` in a password would take the rest for the host, and quote it in its error.
 */
void url_normalize(struct buffer *out, const char *url);

/* Append an HTTP URL with `password` in place of its own. NULL changes nothing. */
void url_with_password(struct buffer *out, const char *url, const char *password);

/* Append `text` so that it decodes to exactly itself. */
void url_escape(struct buffer *out, const char *text);

/* Whether text put between `before` and `after` would be part of the URL's password. */
bool url_is_password_position(const char *before, const char *after);

/* Refuse a password parameter that a wrong delimiter has made part of a name, which a server would quote. */
bool url_check_password_place(const char *url, struct fault *fault);

/* Append the URL that an open string gives: the string itself, or the first line of `file:PATH`. */
bool url_from_open_string(struct buffer *out, const char *open_string, struct fault *fault);

#endif
