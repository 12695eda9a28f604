#include "drivers/mysql/address.h"

#include "xa/url.h"

#include <ctype.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <uriparser/Uri.h>

static const char *const parameter_names[PART_COUNT] = {
    [PART_USER] = "user",       [PART_PASSWORD] = "password",       [PART_SOCKET] = "socket",
    [PART_CHARSET] = "charset", [PART_OPTION_FILE] = "option-file", [PART_TLS_MODE] = "ssl-mode",
    [PART_TLS_CA] = "ssl-ca",   [PART_TLS_CERT] = "ssl-cert",       [PART_TLS_KEY] = "ssl-key",
};

static const char *const tls_mode_names[] = {
    [TLS_DISABLED] = "disabled",
    [TLS_PREFERRED] = "preferred",
    [TLS_REQUIRED] = "required",
    [TLS_VERIFY_CA] = "verify-ca",
    [TLS_VERIFY_IDENTITY] = "verify-identity",
};

/* The servers' own tools spell these in either case, and with either `-` or `_`. */
static int find_name(const char *const *names, size_t count, const char *text, size_t size)
{
    for (size_t i = 0; i < count; i++) {
        size_t same = 0;
        while (names[i] != NULL && same < size &&
               names[i][same] == (text[same] == '_' ? '-' : tolower((unsigned char)text[same])))
            same++;
        if (names[i] != NULL && same == size && names[i][same] == '\0')
            return (int)i;
    }
    return -1;
}

/* The URL is never quoted: a mistake can put the password in any part of it. */
static bool malformed(struct fault *fault, const char *what)
{
    return fault_set(fault, FAULT_PERMANENT, "%s; write mysql://USER:PASSWORD@HOST:PORT/DATABASE?KEY=VALUE",
                     what);
}

static bool set_part(struct address *address, enum address_part part, const char *first, const char *end,
                     struct fault *fault)
{
    if (first == NULL || first == end)
        return true;
    free(address->parts[part]);
    address->parts[part] = strndup(first, (size_t)(end - first));
    if (address->parts[part] == NULL)
        return fault_no_memory(fault);
    uriUnescapeInPlaceA(address->parts[part]);
    return true;
}

static bool read_credentials(struct address *address, UriTextRangeA text, struct fault *fault)
{
    if (text.first == NULL)
        return true;
    const char *colon = memchr(text.first, ':', (size_t)(text.afterLast - text.first));
    return set_part(address, PART_USER, text.first, colon == NULL ? text.afterLast : colon, fault) &&
           (colon == NULL || set_part(address, PART_PASSWORD, colon + 1, text.afterLast, fault));
}

static bool read_port(struct address *address, UriTextRangeA text, struct fault *fault)
{
    if (text.first == text.afterLast)
        return true;
    unsigned long port = strtoul(text.first, NULL, 10);
    address->port = (unsigned)port;
    return (port > 0 && port <= UINT16_MAX) || malformed(fault, "the URL's port is out of range");
}

static bool read_parameters(struct address *address, UriTextRangeA query, struct fault *fault)
{
    for (const char *key = query.first, *end = NULL; key != NULL && key < query.afterLast; key = end + 1) {
        end = strchrnul(key, '&');
        size_t key_size = strcspn(key, "=&");
        int part = find_name(parameter_names, PART_COUNT, key, key_size);
        if (part < 0 || key[key_size] != '=')
            return malformed(fault, "the URL has a parameter other than socket, user, password, charset, "
                                    "option-file, ssl-mode, ssl-ca, ssl-cert and ssl-key");
        if (!set_part(address, (enum address_part)part, key + key_size + 1, end, fault))
            return false;
    }
    return true;
}

static bool read_tls_mode(struct address *address, struct fault *fault)
{
    const char *name = address->parts[PART_TLS_MODE];
    if (name == NULL) {
        address->tls = address->parts[PART_TLS_CA] == NULL ? TLS_UNSTATED : TLS_VERIFY_IDENTITY;
        return true;
    }
    int mode = find_name(tls_mode_names, COUNT_OF(tls_mode_names), name, strlen(name));
    address->tls = mode < 0 ? TLS_UNSTATED : (enum tls_mode)mode;
    /* Given no authority, libmariadb 3.4 can accept a certificate from an unknown one. */
    if (address->tls >= TLS_VERIFY_CA && address->parts[PART_TLS_CA] == NULL)
        return fault_set(
            fault, FAULT_PERMANENT,
            "verifying the server needs ssl-ca=FILE in the URL; for a public authority, name the "
            "system's bundle, such as /etc/ssl/certs/ca-certificates.crt");
    return mode >= 0 ||
           fault_set(fault, FAULT_PERMANENT,
                     "ssl-mode must be disabled, preferred, required, verify_ca or verify_identity");
}

static bool read_uri(struct address *address, const UriUriA *uri, struct fault *fault)
{
    const UriPathSegmentA *path = uri->pathHead;
    if (uri->hostText.first == NULL || uri->fragment.first != NULL ||
        (path != NULL && path->next != NULL && path->next->text.first != path->next->text.afterLast))
        return malformed(fault, "the URL is not valid");
    return set_part(address, PART_HOST, uri->hostText.first, uri->hostText.afterLast, fault) &&
           (path == NULL ||
            set_part(address, PART_DATABASE, path->text.first, path->text.afterLast, fault)) &&
           read_credentials(address, uri->userInfo, fault) && read_port(address, uri->portText, fault) &&
           read_parameters(address, uri->query, fault) && read_tls_mode(address, fault);
}

bool address_parse(struct address *address, const char *url, struct fault *fault)
{
    struct buffer text = {0};
    UriUriA uri;
    bool parsed = false;
    url_normalize(&text, url);
    if (text.failed) {
        fault_no_memory(fault);
    } else if ((strncmp(text.data, "mysql://", 8) != 0 && strncmp(text.data, "mariadb://", 10) != 0) ||
               uriParseSingleUriA(&uri, text.data, NULL) != URI_SUCCESS) {
        malformed(fault, "the URL is not valid");
    } else {
        parsed = read_uri(address, &uri, fault);
        uriFreeUriMembersA(&uri);
    }
    buffer_release(&text);
    return parsed;
}

bool address_is_socket(const struct address *address)
{
    return address->parts[PART_SOCKET] != NULL || address->parts[PART_HOST] == NULL;
}

void address_release(struct address *address)
{
    for (size_t i = 0; i < PART_COUNT; i++)
        free(address->parts[i]);
    *address = (struct address){0};
}
