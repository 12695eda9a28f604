#include "drivers/mysql/address.h"

#include <ctype.h>
#include <string.h>

/* What RFC 3986 allows before a fragment. */
#define URL_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-._~!$&'()*+,;=:@/?%[]"

static const char *const parameter_names[PART_COUNT] = {
    [PART_USER] = "user",
    [PART_PASSWORD] = "password",
    [PART_SOCKET] = "socket",
    [PART_CHARSET] = "charset",
    [PART_OPTION_FILE] = "option-file",
    [PART_TLS_MODE] = "ssl-mode",
    [PART_TLS_CA] = "ssl-ca",
    [PART_TLS_CERT] = "ssl-cert",
    [PART_TLS_KEY] = "ssl-key",
    [PART_PASSWORD_FILE] = "password-file",
};

static const struct url_hint hints[] = {
    {"useSSL requireSSL sslMode ssl tls verifyServerCertificate trustServerCertificate",
     "write ssl-mode=disabled, ssl-mode=required or, to verify the server, ssl-ca=FILE instead"},
    {"characterEncoding useUnicode encoding", "remove it for utf8mb4, or write charset=NAME instead"},
    {"currentSchema schema database dbname", "put the database after the host, as in mysql://HOST/DATABASE"},
    {"connectTimeout socketTimeout connect_timeout timeout", "remove it, and set server_timeout in [troth]"},
    {"serverTimezone connectionTimeZone sessionVariables",
     "remove it, and run SET in the on-connect callback"},
    {"autoReconnect allowPublicKeyRetrieval parseTime", "remove it, since Troth has no need of it"},
    {NULL,
     "give only socket, user, password, password_file, charset, option-file, ssl-mode, ssl-ca, ssl-cert "
     "and ssl-key, each as KEY=VALUE"},
};

static const char *const tls_mode_names[] = {
    [TLS_DISABLED] = "disabled",
    [TLS_PREFERRED] = "preferred",
    [TLS_REQUIRED] = "required",
    [TLS_VERIFY_CA] = "verify-ca",
    [TLS_VERIFY_IDENTITY] = "verify-identity",
};

/* The servers' own tools spell these in either case, and with either `-` or `_`. */
static bool spells(const char *text, const char *name)
{
    while (*name != '\0' && *name == (*text == '_' ? '-' : tolower((unsigned char)*text)))
        text++, name++;
    return *text == '\0' && *name == '\0';
}

static int find_name(const char *const *names, size_t count, const char *text)
{
    for (size_t i = 0; i < count; i++) {
        if (names[i] != NULL && spells(text, names[i]))
            return (int)i;
    }
    return -1;
}

static bool malformed(struct fault *fault, const char *what)
{
    return fault_set(fault, FAULT_PERMANENT, "%s; write mysql://USER:PASSWORD@HOST:PORT/DATABASE?KEY=VALUE",
                     what);
}

static bool is_plain(const char *piece)
{
    return piece == NULL || piece[strspn(piece, URL_CHARACTERS)] == '\0';
}

/*
 * A name or a path may also hold spaces and other alphabets. But a `=` after a space suggests a second
 * parameter, which could be a password, and a server's or a file's error would then quote it.
 */
static bool decode_value(char *value, const char *what, struct fault *fault)
{
    bool is_clear = strchr(value + strcspn(value, " "), '=') == NULL;
    for (const char *c = value; *c != '\0'; c++)
        is_clear &= *c == ' ' || (unsigned char)*c > 0x7f || strchr(URL_CHARACTERS, *c) != NULL;
    return (is_clear && url_decode(value)) ||
           fault_set(fault, FAULT_PERMANENT,
                     "the URL's %s is not valid; put `&` between parameters, and percent-encode punctuation, "
                     "such as `%%` as %%25, `#` as %%23 and `=` as %%3D",
                     what);
}

static void set_part(struct address *address, enum address_part part, char *text)
{
    if (text != NULL && text[0] != '\0')
        address->parts[part] = text;
}

static bool read_parameters(struct address *address, const char *text, struct fault *fault)
{
    for (char *name, *value; url_take_parameter(&address->url, &name, &value);) {
        int part = find_name(parameter_names, PART_COUNT, name);
        if (part < 0 || value == NULL)
            return url_refuse_parameter(text, name, hints, fault);
        if (!decode_value(value, parameter_names[part], fault))
            return false;
        set_part(address, (enum address_part)part, value);
    }
    return true;
}

static bool read_tls_mode(struct address *address, struct fault *fault)
{
    char *name = address->parts[PART_TLS_MODE];
    if (name == NULL) {
        address->tls = address->parts[PART_TLS_CA] == NULL ? TLS_UNSTATED : TLS_VERIFY_IDENTITY;
        return true;
    }
    int mode = find_name(tls_mode_names, COUNT_OF(tls_mode_names), name);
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

static bool read_hosts(struct address *address, char *list, struct fault *fault)
{
    for (char *text; (text = strsep(&list, ",")) != NULL;) {
        if (address->host_count == MOST_HOSTS)
            return malformed(fault, "the URL has more than 8 hosts");
        struct host *host = &address->hosts[address->host_count++];
        char *colon = strrchr(text, ':');
        if (colon != NULL && colon[1] == '\0') /* An empty port means the default. */
            *colon = '\0';
        if (!url_take_port(text, &host->port))
            return malformed(fault, "the URL's host is not valid, or its port is out of range");
        host->name = url_host_name(text);
        if (host->name == NULL && (list != NULL || address->host_count > 1))
            return malformed(fault, "the URL's list of hosts has an empty one");
    }
    address->host = address->hosts[0];
    return true;
}

bool address_parse(struct address *address, const char *text, struct fault *fault)
{
    struct url *url = &address->url;
    if (!url_split(url, text))
        return fault_no_memory(fault);
    char *database = strsep(&url->path, "/");
    if ((strcmp(url->scheme, "mysql") != 0 && strcmp(url->scheme, "mariadb") != 0) || !is_plain(url->host) ||
        (url->path != NULL && strcspn(url->path, "/") > 0))
        return malformed(fault, "the URL is not valid");
    if (!read_hosts(address, url->host, fault) ||
        (database != NULL && !decode_value(database, "database", fault)))
        return false;
    set_part(address, PART_DATABASE, database);
    set_part(address, PART_USER, url->user);
    set_part(address, PART_PASSWORD, url->password);
    return read_parameters(address, text, fault) && read_tls_mode(address, fault);
}

bool address_is_socket(const struct address *address)
{
    return address->parts[PART_SOCKET] != NULL || address->host.name == NULL;
}

void address_release(struct address *address)
{
    buffer_release(&address->url.text);
    *address = (struct address){0};
}
