/*
 * keys.h - where entries are in etcd: PREFIX/KIND/OWNER/SERIAL, with both numbers as 16 hexadecimal digits.
 *
 * Keys of any other shape are passed over, so one registry's prefix may lie within another's.
 * The functions that return JSON return NULL when memory ran out.
 */
#ifndef TROTH_TM_STORE_ETCD_KEYS_H
#define TROTH_TM_STORE_ETCD_KEYS_H

#include "tm/store/shared/registry.h"

#include <jansson.h>

#define FORMAT_KEY ((struct entry_key){.kind = ENTRY_FORMAT})
#define KIND_PRESENCE ((enum entry_kind)'P') /* Not an entry: see presence.c. */

/* The JSON gateway spells keys and values in base64. */
json_t *bytes_to_json(const char *bytes, size_t size);
/* Replace what `out` holds. The gateway leaves an empty value out, so `string` may be NULL. */
void bytes_from_json(struct buffer *out, const json_t *string);

json_t *keys_name(const char *prefix, struct entry_key key);
json_t *keys_name_with(const char *prefix, struct entry_key key, const char *suffix);
json_t *keys_folder(const char *prefix, struct entry_key key); /* PREFIX/KIND/OWNER */

/* Ranges, to read or to delete. */
json_t *keys_one(const char *prefix, struct entry_key key);
json_t *keys_between(const char *prefix, struct entry_key first, struct entry_key last);
json_t *keys_of_kinds(const char *prefix, enum entry_kind first, enum entry_kind last);
json_t *keys_of_arc(const char *prefix, enum entry_kind kind, struct arc arc); /* It must not wrap round. */

/* A comparison that holds if the key exists. */
json_t *keys_exists(const char *prefix, struct entry_key key);

/* Call `take` for each pair in a range's answer whose key is an entry's. False when memory ran out. */
bool keys_each(const char *prefix, const json_t *range, entry_fn *take, void *context);

#endif
