/* placeholders.h - Troth's own statements are written once, with ? for each parameter. */
#ifndef TROTH_XA_BASE_PLACEHOLDERS_H
#define TROTH_XA_BASE_PLACEHOLDERS_H

#include "xa/base/buffer.h"

/* Rewrite them as PostgreSQL's $1, $2 and so on. It knows no quoting, so it is not for an application's SQL.
 */
void placeholders_number(struct buffer *sql);

#endif
