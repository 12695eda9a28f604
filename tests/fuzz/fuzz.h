/* fuzz.h - what the libFuzzer targets share. Each states its promises with assert(). */
#ifndef TROTH_TESTS_FUZZ_H
#define TROTH_TESTS_FUZZ_H

#undef NDEBUG
#include <assert.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* The input up to its first NUL, in a block of just that size, so that ASan sees any overrun. Free it. */
static inline char *input_as_text(const uint8_t *data, size_t size)
{
    char *text = strndup((const char *)data, size);
    assert(text != NULL);
    return text;
}

#endif
