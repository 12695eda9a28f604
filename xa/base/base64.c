#include "xa/base/base64.h"

#include <stdint.h>
#include <string.h>

static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

char *base64_encode(char *to, const char *bytes, size_t size)
{
    for (size_t i = 0; i < size; i += 3) {
        uint32_t group = 0;
        for (size_t k = 0; k < 3; k++)
            group = group << 8 | (i + k < size ? (unsigned char)bytes[i + k] : 0U);
        for (size_t k = 0; k < 4; k++)
            *to++ = (char)(i + k <= size ? digits[group >> (18 - 6 * k) & 63] : '=');
    }
    return to;
}

size_t base64_decode(const char **text, char *bytes, size_t room)
{
    uint32_t bits = 0;
    unsigned bit_count = 0;
    size_t size = 0;
    for (const char *digit; size < room && **text != '\0' && (digit = strchr(digits, **text)); (*text)++) {
        bits = (bits << 6 | (uint32_t)(digit - digits)) & 0xffff;
        bit_count += 6;
        if (bit_count >= 8) {
            bit_count -= 8;
            bytes[size++] = (char)(bits >> bit_count);
        }
    }
    *text += strspn(*text, "=");
    return size;
}
