#include "tm/store/etcd/bytes.h"

#include "xa/base/base64.h"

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
