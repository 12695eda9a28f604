#include "xa/url.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { LONGEST_URL = 65536, LONGEST_PARAMETER_NAME = 48 };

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

/* %00 is not one, since decoding it would cut the text short. */
static bool starts_escape(const char *at)
{
    return at[0] == '%' && isxdigit((unsigned char)at[1]) && isxdigit((unsigned char)at[2]) &&
           strncmp(at, "%00", 3) != 0;
}

bool url_decode(char *text)
{
    bool is_valid = true;
    for (char *at = text; at != NULL && (at = strchr(at, '%')) != NULL; at++) {
        is_valid &= starts_escape(at);
        if (starts_escape(at)) {
            *at = (char)strtol((char[]){at[1], at[2], '\0'}, NULL, 16);
            memmove(at + 1, at + 3, strlen(at + 3) + 1);
        }
    }
    return is_valid;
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
            if (at == colon || starts_escape(at))
                buffer_add(out, at, 1);
            else
                add_escaped(out, *at);
        }
    }
    buffer_add_text(out, at);
}

void url_with_password(struct buffer *out, const char *url, const char *password)
{
    const char *separator = strstr(url, "://");
    if (password == NULL || separator == NULL) {
        buffer_add_text(out, url);
        return;
    }
    const char *user = separator + strlen("://");
    const char *at_sign = memrchr(user, '@', strcspn(user, "/?#"));
    buffer_add(out, url, (size_t)(user - url) + (at_sign == NULL ? 0 : strcspn(user, ":@")));
    buffer_add_text(out, ":");
    url_escape(out, password);
    buffer_printf(out, "@%s", at_sign == NULL ? user : at_sign + 1);
}

/* End `text` at its first `delimiter`, and return what followed it, or NULL. */
static char *cut_at(char *text, const char *delimiter)
{
    strsep(&text, delimiter);
    return text;
}

bool url_split(struct url *url, const char *text)
{
    *url = (struct url){.scheme = ""};
    url_normalize(&url->text, text); /* After this, the credentials hold no delimiter. */
    char *separator = url->text.failed ? NULL : strstr(url->text.data, "://");
    if (separator == NULL)
        return !url->text.failed;
    *separator = '\0';
    url->scheme = url->text.data;
    url->host = separator + strlen("://");
    url->query = cut_at(url->host, "?");
    url->path = cut_at(url->host, "/");
    if (strchr(url->host, '@') != NULL) {
        url->user = strsep(&url->host, "@");
        url->password = cut_at(url->user, ":");
    }
    url_decode(url->user);
    url_decode(url->password);
    return true;
}

bool url_take_port(char *host, unsigned *port)
{
    const char *bracket = host[0] == '[' ? strchr(host, ']') : NULL;
    char *end = host + (bracket != NULL ? (size_t)(bracket + 1 - host) : strcspn(host, ":[]#"));
    if (*end != ':')
        return *end == '\0';
    *end = '\0';
    unsigned long number = strtoul(end + 1, &end, 10);
    *port = (unsigned)number;
    return *end == '\0' && number > 0 && number <= UINT16_MAX;
}

char *url_host_name(char *host)
{
    if (host[0] == '[')
        cut_at(++host, "]");
    url_decode(host);
    return host[0] == '\0' ? NULL : host;
}

bool url_take_parameter(struct url *url, char **name, char **value)
{
    if (url->query == NULL || url->query[0] == '\0')
        return false;
    *name = strsep(&url->query, "&");
    *value = cut_at(*name, "=");
    return true;
}

static char *find_parameter(char *url, const char *name)
{
    for (char *at = strchr(url, '?'); at != NULL; at = strpbrk(at + 1, "?&")) {
        if (strncmp(at + 1, name, strlen(name)) == 0 && at[1 + strlen(name)] == '=')
            return at + 1;
    }
    return NULL;
}

void url_remove_parameter(struct buffer *url, const char *name, struct buffer *value)
{
    char *start = find_parameter(url->data, name);
    if (start == NULL)
        return;
    const char *text = start + strlen(name) + 1;
    const char *end = text + strcspn(text, "&");
    if (value != NULL) {
        buffer_add(value, text, (size_t)(end - text));
        (void)url_decode(value->data);
    }
    if (*end == '&')
        memmove(start, end + 1, strlen(end));
    else
        start[-1] = '\0';
    url->size = strlen(url->data);
}

static bool is_among(const char *name, const char *names)
{
    for (size_t length; *names != '\0'; names += length + (names[length] == ' ')) {
        length = strcspn(names, " ");
        if (length == strlen(name) && strncasecmp(names, name, length) == 0)
            return true;
    }
    return false;
}

/* A password spills into the query if it holds a bare `?` before the `@`, or a bare `&` after `password=`. */
static bool may_quote(const char *url, const char *name)
{
    size_t length = strspn(name, LETTERS "0123456789_-.");
    if (length == 0 || length > LONGEST_PARAMETER_NAME || name[length] != '\0')
        return false;
    const char *password = strcasestr(url, "password=");
    for (const char *at = strchr(url, '?'); at != NULL; at = strpbrk(at + 1, "?&")) {
        if (strncmp(at + 1, name, length) == 0 && at[1 + length] == '=')
            return strchr(at, '@') == NULL && (password == NULL || password > at);
    }
    return false;
}

bool url_refuse_parameter(const char *url, const char *name, const struct url_hint *hints,
                          struct fault *fault)
{
    while (hints->names != NULL && !is_among(name, hints->names))
        hints++;
    if (hints->names != NULL || may_quote(url, name))
        return fault_set(fault, FAULT_PERMANENT, "the URL's parameter \"%s\" cannot be used; %s", name,
                         hints->advice);
    return fault_set(fault, FAULT_PERMANENT,
                     "the URL has a parameter that cannot be used, and that may be a piece of the password; "
                     "percent-encode the password, or else %s",
                     hints->advice);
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

bool url_check_password_place(const char *url, struct fault *fault)
{
    const char *separator = url + strspn(url, LETTERS "+");
    if (strncmp(separator, "://", strlen("://")) != 0)
        return true;
    const char *at_sign = end_of_credentials(separator);
    const char *piece = at_sign == NULL ? separator : at_sign;
    for (size_t length = strcspn(piece, "?"), skipped = 0; *piece != '\0';) {
        const char *found = strcasestr(piece + skipped, "password=");
        if (found != NULL && found < piece + length)
            return fault_set(fault, FAULT_PERMANENT,
                             "the URL has `password=` inside another of its parts; put `?` before the first "
                             "parameter, and `&` before each of the others");
        piece += length + (piece[length] != '\0');
        length = strcspn(piece, "&");
        skipped = strcspn(piece, "=&"); /* A parameter's own name. */
        if (strncmp(piece, "password=", strlen("password=")) == 0)
            skipped = length;
    }
    return true;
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
    const char *start = text + byte_order_mark_size(text);
    start += strspn(start, " \t\r\n");
    size = strcspn(start, "\r\n");
    while (size > 0 && isblank((unsigned char)start[size - 1]))
        size--;
    memmove(text, start, size);
    text[size] = '\0';
    out->size -= LONGEST_URL - size;
    if (size == 0)
        return fault_set(fault, FAULT_PERMANENT, "%s is empty; put the resource's URL in it", path);
    return strspn(text, LETTERS) > 1 ||
           fault_set(fault, FAULT_PERMANENT,
                     "%s does not start with a URL; save it as UTF-8, with no quotes or comment", path);
}

bool url_from_open_string(struct buffer *out, const char *open_string, struct fault *fault)
{
    if (strncmp(open_string, "file:", 5) == 0)
        return read_first_line(out, open_string + 5, fault) && url_check_password_place(out->data, fault);
    if (open_string[0] == '/')
        return fault_set(fault, FAULT_PERMANENT, "the open string is a path; put `file:` before it");
    buffer_add_text(out, open_string);
    return out->failed ? fault_no_memory(fault) : url_check_password_place(open_string, fault);
}
