#include "tm/base/label.h"

#include "tm/base/error.h"

#include <stdio.h>
#include <string.h>

troth_result label_set(struct label *label, const char *text, troth_error *err)
{
    text = text == NULL ? "" : text;
    size_t length = strlen(text);
    struct label checked = label_from_bytes(text, length);
    *label = (struct label){0};
    if (length > TROTH_MAX_LABEL)
        return error_set(
            err, TROTH_EUSAGE,
            "the label has %zu bytes, and at most %d fit; use a short key, such as an order number", length,
            TROTH_MAX_LABEL);
    if (strcmp(checked.text, text) != 0)
        return error_set(err, TROTH_EUSAGE,
                         "the label has a control character, such as a newline or a tab; leave that out");
    *label = checked;
    return TROTH_OK;
}

struct label label_from_bytes(const char *bytes, size_t size)
{
    struct label label = {0};
    for (size_t i = 0; i < size && i < LONGEST_LABEL && bytes[i] != '\0'; i++)
        label.text[i] = (char)((unsigned char)bytes[i] < ' ' || bytes[i] == 0x7f ? '?' : bytes[i]);
    return label;
}

const char *label_aside(const char *text, char aside[LABEL_ASIDE_SIZE])
{
    (void)snprintf(aside, LABEL_ASIDE_SIZE, " (label \"%s\")", text);
    return text[0] == '\0' ? "" : aside;
}
