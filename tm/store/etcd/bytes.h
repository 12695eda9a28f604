/* bytes.h - keys and values as etcd's JSON gateway spells them: in base64. */
#ifndef TROTH_TM_STORE_ETCD_BYTES_H
#define TROTH_TM_STORE_ETCD_BYTES_H

#include "xa/base/buffer.h"

#include <jansson.h>

json_t *bytes_to_json(const char *bytes, size_t size); /* NULL when memory ran out. */

/* Replace what `out` holds. The gateway leaves an empty value out, so `string` may be NULL. */
void bytes_from_json(struct buffer *out, const json_t *string);

#endif
