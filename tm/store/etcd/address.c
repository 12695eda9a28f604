#include "tm/store/etcd/address.h"

#include "xa/url.h"

#include <curl/curl.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

/* The URL is never quoted: a mistake can put the password in any part of it. */
static bool malformed(struct fault *fault, const char *what)
{
    return fault_set(fault, FAULT_PERMANENT,
                     "the etcd URL %s; write etcd[s]://[USER:PASSWORD@]HOST:PORT,HOST:PORT[/PREFIX]"
                     "[?cacert=FILE&cert=FILE&key=FILE&compact=true]",
                     what);
}

/* End `text` at its first `mark`, and return what followed, or NULL. */
static char *split(char *text, char mark)
{
    char *at = strchr(text, mark);
    if (at != NULL)
        *at++ = '\0';
    return at;
}

static bool set_part(struct etcd_address *address, enum etcd_part part, const char *text, struct fault *fault)
{
    if (address->parts[part] != NULL)
        return malformed(fault, "repeats a parameter");
    int size = 0;
    address->parts[part] = curl_easy_unescape(NULL, text, 0, &size);
    if (address->parts[part] == NULL)
        return fault_no_memory(fault);
    return strlen(address->parts[part]) == (size_t)size || malformed(fault, "contains %00");
}

static bool read_credentials(struct etcd_address *address, char *user, struct fault *fault)
{
    const char *password = split(user, ':');
    if (*user == '\0' || password == NULL)
        return malformed(fault, "needs both a user and a password before its @");
    if (!set_part(address, ETCD_USER, user, fault) || !set_part(address, ETCD_PASSWORD, password, fault))
        return false;
    json_t *as_json = json_pack("[ss]", address->parts[ETCD_USER], address->parts[ETCD_PASSWORD]);
    bool is_utf8 = as_json != NULL;
    json_decref(as_json);
    return is_utf8 || malformed(fault, "has a user or password that is not UTF-8");
}

static bool add_endpoint(struct etcd_address *address, bool tls, const char *host, struct fault *fault)
{
    if (address->endpoint_count == MOST_ENDPOINTS)
        return malformed(fault, "has more than 16 hosts");
    struct buffer text = {0};
    const char *colon = strrchr(host, ':');
    bool has_port = colon != NULL && strchr(colon, ']') == NULL;
    buffer_printf(&text, "%s://%s%s/", tls ? "https" : "http", host, has_port ? "" : ":2379");

    CURLU *url = curl_url();
    bool had_memory = url != NULL && !text.failed;
    bool valid = had_memory && (!has_port || strtol(colon + 1, NULL, 10) > 0) && strchr(host, '#') == NULL &&
                 curl_url_set(url, CURLUPART_URL, text.data, 0) == CURLUE_OK;
    curl_url_cleanup(url);
    address->endpoints[address->endpoint_count++] = text.data;
    if (!had_memory)
        return fault_no_memory(fault);
    return valid || malformed(fault, "has a host or port that is missing or not valid");
}

static bool read_prefix(struct etcd_address *address, const char *path, struct fault *fault)
{
    struct buffer text = {0};
    buffer_printf(&text, "/%s", path == NULL || path[strspn(path, "/")] == '\0' ? "troth" : path);
    while (!text.failed && text.data[text.size - 1] == '/')
        text.data[--text.size] = '\0';
    bool ok = text.failed ? fault_no_memory(fault) : set_part(address, ETCD_PREFIX, text.data, fault);
    buffer_release(&text);
    return ok && (strlen(address->parts[ETCD_PREFIX]) <= LONGEST_PREFIX ||
                  malformed(fault, "has a prefix of more than 200 bytes"));
}

static bool read_compact(struct etcd_address *address, const char *value, struct fault *fault)
{
    address->may_compact = value != NULL && strcmp(value, "true") == 0;
    return address->may_compact || (value != NULL && strcmp(value, "false") == 0) ||
           malformed(fault, "has a compact that is neither true nor false");
}

static bool read_parameter(struct etcd_address *address, char *name, struct fault *fault)
{
    static const char *const names[] = {[ETCD_CACERT] = "cacert", [ETCD_CERT] = "cert", [ETCD_KEY] = "key"};
    const char *value = split(name, '=');
    if (strcmp(name, "compact") == 0)
        return read_compact(address, value, fault);
    for (enum etcd_part part = ETCD_CACERT; part <= ETCD_KEY; part++) {
        if (strcmp(name, names[part]) != 0)
            continue;
        return value != NULL && *value != '\0' ? set_part(address, part, value, fault)
                                               : malformed(fault, "has a parameter that names no file");
    }
    return malformed(fault, "has a parameter other than cacert, cert, key and compact");
}

static bool read_query(struct etcd_address *address, bool tls, char *query, struct fault *fault)
{
    for (char *parameter; (parameter = strsep(&query, "&")) != NULL;) {
        if (!read_parameter(address, parameter, fault))
            return false;
    }
    char *const *parts = address->parts;
    if (!tls && (parts[ETCD_CACERT] != NULL || parts[ETCD_CERT] != NULL || parts[ETCD_KEY] != NULL))
        return malformed(fault, "names certificates, which only etcds:// uses");
    return (parts[ETCD_CERT] == NULL) == (parts[ETCD_KEY] == NULL) ||
           malformed(fault, "needs both cert and key, or neither");
}

static bool read_url(struct etcd_address *address, char *url, struct fault *fault)
{
    bool tls = strncmp(url, "etcds://", strlen("etcds://")) == 0;
    if (!tls && strncmp(url, "etcd://", strlen("etcd://")) != 0)
        return malformed(fault, "has another scheme");
    char *authority = strchr(url, '/') + 2;
    char *query = split(authority, '?');
    const char *path = split(authority, '/');
    char *hosts = split(authority, '@');
    if (hosts == NULL)
        hosts = authority;
    else if (!read_credentials(address, authority, fault))
        return false;
    for (const char *host; (host = strsep(&hosts, ",")) != NULL;) {
        if (!add_endpoint(address, tls, host, fault))
            return false;
    }
    return read_prefix(address, path, fault) && (query == NULL || read_query(address, tls, query, fault));
}

bool etcd_address_parse(struct etcd_address *address, const char *url, struct fault *fault)
{
    *address = (struct etcd_address){0};
    struct buffer text = {0};
    url_normalize(&text, url);
    bool ok = text.failed ? fault_no_memory(fault) : read_url(address, text.data, fault);
    buffer_release(&text);
    return ok;
}

void etcd_address_release(struct etcd_address *address)
{
    for (size_t i = 0; i < address->endpoint_count; i++)
        free(address->endpoints[i]);
    for (size_t i = 0; i < ETCD_PART_COUNT; i++)
        curl_free(address->parts[i]);
}
