/* source.h - an ODBC resource's URL, as the connection string that it stands for. */
#ifndef TROTH_DRIVERS_ODBC_SOURCE_H
#define TROTH_DRIVERS_ODBC_SOURCE_H

#include "xa/password.h"

struct source {
    struct buffer settings;         /* All that the URL says but the password. */
    struct buffer password_setting; /* The URL's own, as the driver takes it, or empty. */
    struct buffer password;         /* Of the URL, and then of the last login. */
    struct buffer string;           /* Of the last login. */
};

/* `password` is given the file that the URL names. Release the source even after a failure. */
bool source_parse(struct source *source, const char *url, struct password *password, struct fault *fault);
void source_release(struct source *source);

/* The connection string for one login, or NULL when memory ran out. A `password` replaces the URL's. */
char *source_next_string(struct source *source, const char *password);

/* Blank out the password wherever a driver has quoted it. */
void source_hide_password(const struct source *source, char *message);

#endif
