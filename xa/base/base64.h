/* base64.h - RFC 4648's, with padding. The drivers need it, and link no library that has it. */
#ifndef TROTH_BASE_BASE64_H
#define TROTH_BASE_BASE64_H

#include <stddef.h>

#define BASE64_LENGTH(size) (((size) + 2) / 3 * 4)

/* Returns the end of what it wrote, which has no terminator. */
char *base64_encode(char *to, const char *bytes, size_t size);
/* Decode up to the end of the digits and their padding, or until `room` is full. Returns the size. */
size_t base64_decode(const char **text, char *bytes, size_t room);

#endif
