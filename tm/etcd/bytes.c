#include "tm/etcd/bytes.h"

#include <string.h>

static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

json_t *bytes_to_json(const char *bytes, size_t size)
{
    struct buffer text = {0};
    size_t length = (size + 2) / 3 * 4;
    char *to = buffer_extend(&text, length);
    for (size_t i = 0; to != NULL && i < size; i += 3) {
        uint32_t group = 0;
        for (size_t k = 0; k < 3; k++)
            group = group << 8 | (i + k < size ? (unsigned char)bytes[i + k] : 0U);
        for (size_t k = 0; k < 4; k++)
            *to++ = (char)(i + k <= size ? digits[group >> (18 - 6 * k) & 63] : '=');
    }
    json_t *string = text.failed ? NULL : json_stringn_nocheck(length == 0 ? "" : text.data, length);
    buffer_release(&text);
    return string;
}

void bytes_from_json(struct buffer *out, const json_t *string)
{
    const char *text = json_is_string(string) ? json_string_value(string) : "";
    size_t digit_count = strspn(text, digits);
    buffer_clear(out);
    char *to = buffer_extend(out, digit_count * 3 / 4);
    uint32_t bits = 0;
    for (size_t i = 0; to != NULL && i < digit_count; i++) {
        bits = (bits << 6 | (uint32_t)(strchr(digits, text[i]) - digits)) & 0xffff;
        if (i % 4 != 0)
            *to++ = (char)(bits >> (6 - 2 * (i % 4)));
    }
}
