/* source.h - an ODBC resource's URL, as the connection string that it stands for. */
#ifndef TROTH_DRIVERS_ODBC_SOURCE_H
#define TROTH_DRIVERS_ODBC_SOURCE_H

#include "xa/base/buffer.h"
#include "xa/base/fault.h"

struct source {
    struct buffer string;
    struct buffer password; /* Empty if the URL has none. */
};

/* Release it even after a failure. */
bool source_parse(struct source *source, const char *url, struct fault *fault);
void source_release(struct source *source);

/* The connection string for one login. */
char *source_next_string(struct source *source);

/* Blank out the password wherever a driver has quoted it. */
void source_hide_password(const struct source *source, char *message);

#endif
