#include "xa/url.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

enum { LONGEST_URL = 65536 };

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

static void add_escaped(struct buffer *out, char c)
{
    if (strchr(LETTERS "0123456789-._~", c) != NULL)
        buffer_add(out, &c, 1);
    else
        buffer_printf(out, "%%%02X", (unsigned char)c);
}

void url_escape(struct buffer *out, const char *text)
{
    for (; *text != '\0'; text++)
        add_escaped(out, *text);
}

static bool starts_query(const char *at)
{
    size_t key_length = *at == '?' ? strspn(at + 1, LETTERS "_-") : 0;
    return key_length > 0 && at[1 + key_length] == '=';
}

/* The last `@` before the query, or NULL. */
static const char *end_of_credentials(const char *authority)
{
    const char *end = NULL;
    for (const char *at = authority; *at != '\0' && !starts_query(at); at++) {
        if (*at == '@')
            end = at;
    }
    return end;
}

void url_normalize(struct buffer *out, const char *url)
{
    const char *separator = strstr(url, "://");
    const char *at = url;
    if (separator != NULL) {
        for (; at < separator + 3; at++)
            buffer_printf(out, "%c", tolower((unsigned char)*at));
        const char *colon = strchr(at, ':');
        for (const char *end = end_of_credentials(at); end != NULL && at < end; at++) {
            if (at == colon ||
                (*at == '%' && isxdigit((unsigned char)at[1]) && isxdigit((unsigned char)at[2])))
                buffer_add(out, at, 1);
            else
                add_escaped(out, *at);
        }
    }
    buffer_add_text(out, at);
}

bool url_is_password_position(const char *before, const char *after)
{
    const char *separator = strstr(before, "://");
    if (separator == NULL)
        return false;
    const char *authority = separator + 3;
    const char *parameter = strstr(authority, "password=");
    if (parameter != NULL && strchr(parameter, '&') == NULL)
        return true;
    return strchr(authority, ':') != NULL && end_of_credentials(authority) == NULL &&
           end_of_credentials(after) != NULL;
}

static bool read_first_line(struct buffer *out, const char *path, struct fault *fault)
{
    FILE *file = fopen(path, "re");
    if (file == NULL)
        return fault_errno(fault, errno, "cannot read the URL from %s", path);
    char *text = buffer_extend(out, LONGEST_URL);
    size_t size = text == NULL ? 0 : fread(text, 1, LONGEST_URL, file);
    (void)fclose(file);
    if (text == NULL)
        return fault_no_memory(fault);

    text[size] = '\0';
    const char *start = text + (strncmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0);
    start += strspn(start, " \t\r\n");
    size = strcspn(start, "\r\n");
    while (size > 0 && isblank((unsigned char)start[size - 1]))
        size--;
    memmove(text, start, size);
    text[size] = '\0';
    out->size -= LONGEST_URL - size;
    return size > 0 || fault_set(fault, FAULT_PERMANENT, "%s is empty; put the resource's URL in it", path);
}

bool url_from_open_string(struct buffer *out, const char *open_string, struct fault *fault)
{
    if (strncmp(open_string, "file:", 5) == 0)
        return read_first_line(out, open_string + 5, fault);
    buffer_add_text(out, open_string);
    return !out->failed || fault_no_memory(fault);
}
