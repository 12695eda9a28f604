#include "tm/store/etcd/keys.h"

#include "tm/store/etcd/address.h"
#include "xa/base/base64.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    DIGITS = 16,
    /* After the prefix. */
    KIND_AT = 1,
    OWNER_AT = 3,
    SERIAL_AT = OWNER_AT + DIGITS + 1,
    TAIL_SIZE = SERIAL_AT + DIGITS,
    LONGEST_SUFFIX = 15,
    NAME_SIZE = LONGEST_PREFIX + TAIL_SIZE + LONGEST_SUFFIX + 1,
};

json_t *bytes_to_json(const char *bytes, size_t size)
{
    struct buffer text = {0};
    char *to = buffer_extend(&text, BASE64_LENGTH(size));
    if (to != NULL)
        base64_encode(to, bytes, size);
    json_t *string = to == NULL ? NULL : json_stringn_nocheck(text.data, text.size);
    buffer_release(&text);
    return string;
}

void bytes_from_json(struct buffer *out, const json_t *string)
{
    const char *text = json_is_string(string) ? json_string_value(string) : "";
    buffer_clear(out);
    char *to = buffer_extend(out, json_string_length(string));
    if (to != NULL) {
        out->size = base64_decode(&text, to, out->size);
        to[out->size] = '\0';
    }
}

static size_t spell(char name[NAME_SIZE], const char *prefix, struct entry_key key, const char *suffix)
{
    (void)snprintf(name, NAME_SIZE, "%s/%c/%016" PRIx64 "/%016" PRIx64 "%s", prefix, (char)key.kind,
                   key.owner, key.serial, suffix);
    return strlen(name);
}

json_t *keys_name_with(const char *prefix, struct entry_key key, const char *suffix)
{
    char name[NAME_SIZE];
    return bytes_to_json(name, spell(name, prefix, key, suffix));
}

json_t *keys_name(const char *prefix, struct entry_key key)
{
    return keys_name_with(prefix, key, "");
}

json_t *keys_folder(const char *prefix, struct entry_key key)
{
    char name[NAME_SIZE];
    return bytes_to_json(name, spell(name, prefix, key, "") - DIGITS - 1);
}

json_t *keys_one(const char *prefix, struct entry_key key)
{
    return json_pack("{so}", "key", keys_name(prefix, key));
}

json_t *keys_between(const char *prefix, struct entry_key first, struct entry_key last)
{
    /* A range stops short of its end. */
    return json_pack("{soso}", "key", keys_name(prefix, first), "range_end",
                     keys_name_with(prefix, last, "!"));
}

json_t *keys_of_kinds(const char *prefix, enum entry_kind first, enum entry_kind last)
{
    return keys_between(prefix, (struct entry_key){first, 0, 0},
                        (struct entry_key){last, UINT64_MAX, UINT64_MAX});
}

json_t *keys_of_arc(const char *prefix, enum entry_kind kind, struct arc arc)
{
    return keys_between(prefix, (struct entry_key){kind, arc.first, 0},
                        (struct entry_key){kind, arc.first + arc.reach, UINT64_MAX});
}

json_t *keys_exists(const char *prefix, struct entry_key key)
{
    return json_pack("{sossssss}", "key", keys_name(prefix, key), "target", "VERSION", "result", "GREATER",
                     "version", "0");
}

static bool parse(const char *prefix, const struct buffer *name, struct entry_key *key)
{
    if (name->size != strlen(prefix) + TAIL_SIZE)
        return false;
    const char *tail = name->data + strlen(prefix);
    *key = (struct entry_key){.kind = (enum entry_kind)tail[KIND_AT],
                              .owner = strtoull(tail + OWNER_AT, NULL, 16),
                              .serial = strtoull(tail + SERIAL_AT, NULL, 16)};
    char again[NAME_SIZE];
    return spell(again, prefix, *key, "") == name->size && memcmp(again, name->data, name->size) == 0;
}

bool keys_each(const char *prefix, const json_t *range, entry_fn *take, void *context)
{
    const json_t *pairs = json_object_get(range, "kvs");
    struct buffer name = {0};
    struct buffer body = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < json_array_size(pairs); i++) {
        struct entry_key key;
        bytes_from_json(&name, json_object_get(json_array_get(pairs, i), "key"));
        bytes_from_json(&body, json_object_get(json_array_get(pairs, i), "value"));
        ok = !name.failed && !body.failed &&
             (!parse(prefix, &name, &key) || take(context, key, body.data, body.size));
    }
    buffer_release(&name);
    buffer_release(&body);
    return ok;
}
