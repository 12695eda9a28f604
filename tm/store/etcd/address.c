#include "tm/store/etcd/address.h"

#include "xa/password.h"

#include <curl/curl.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

enum { DEFAULT_PORT = 2379 };

static bool malformed(struct fault *fault, const char *what)
{
    return fault_set(fault, FAULT_PERMANENT,
                     "the etcd URL %s; write etcd[s]://[USER[:PASSWORD]@]HOST:PORT,HOST:PORT[/PREFIX]"
                     "[?cacert=FILE&cert=FILE&key=FILE&password_file=FILE&compact=true]",
                     what);
}

static bool read_credentials(struct etcd_address *address, struct fault *fault)
{
    const char *user = address->parts[ETCD_USER] = address->url.user;
    const char *password = address->parts[ETCD_PASSWORD] = address->url.password;
    if (user == NULL)
        return true;
    if (*user == '\0')
        return malformed(fault, "needs a user before its @");
    json_t *as_json = json_pack("[ss]", user, password == NULL ? "" : password);
    bool is_utf8 = as_json != NULL;
    json_decref(as_json);
    return is_utf8 || malformed(fault, "has a user or password that is not UTF-8");
}

static bool add_endpoint(struct etcd_address *address, bool tls, char *host, struct fault *fault)
{
    if (address->endpoint_count == MOST_ENDPOINTS)
        return malformed(fault, "has more than 16 hosts");
    unsigned port = DEFAULT_PORT;
    bool is_valid = url_take_port(host, &port);
    struct buffer text = {0};
    buffer_printf(&text, "%s://%s:%u/", tls ? "https" : "http", host, port);
    address->endpoints[address->endpoint_count++] = text.data;
    CURLU *parsed = text.failed ? NULL : curl_url();
    if (parsed == NULL)
        return fault_no_memory(fault);
    is_valid &= curl_url_set(parsed, CURLUPART_URL, text.data, 0) == CURLUE_OK;
    curl_url_cleanup(parsed);
    return is_valid || malformed(fault, "has a host or port that is missing or not valid");
}

static bool read_prefix(struct etcd_address *address, char *path, struct fault *fault)
{
    for (size_t size = path == NULL ? 0 : strlen(path); size > 0 && path[size - 1] == '/'; size--)
        path[size - 1] = '\0';
    url_decode(path);
    buffer_printf(&address->prefix, "/%s", path == NULL || *path == '\0' ? "troth" : path);
    address->parts[ETCD_PREFIX] = address->prefix.data;
    if (address->prefix.failed)
        return fault_no_memory(fault);
    return address->prefix.size <= LONGEST_PREFIX || malformed(fault, "has a prefix of more than 200 bytes");
}

static bool read_parameter(struct etcd_address *address, const char *text, const char *name, char *value,
                           struct fault *fault)
{
    static const char *const names[] = {[ETCD_CACERT] = "cacert",
                                        [ETCD_CERT] = "cert",
                                        [ETCD_KEY] = "key",
                                        [ETCD_PASSWORD_FILE] = PASSWORD_FILE_KEY};
    static const struct url_hint hints[] = {
        {NULL, "give etcd only cacert, cert, key, password_file and compact"}};
    if (strcmp(name, "compact") == 0) {
        address->may_compact = value != NULL && strcmp(value, "true") == 0;
        return address->may_compact || (value != NULL && strcmp(value, "false") == 0) ||
               malformed(fault, "has a compact that is neither true nor false");
    }
    enum etcd_part part = ETCD_CACERT;
    while (part < ETCD_PART_COUNT && strcmp(name, names[part]) != 0)
        part++;
    if (part == ETCD_PART_COUNT)
        return url_refuse_parameter(text, name, hints, fault);
    if (value == NULL || *value == '\0')
        return malformed(fault, "has a parameter that names no file");
    if (address->parts[part] != NULL)
        return malformed(fault, "repeats a parameter");
    url_decode(value);
    address->parts[part] = value;
    return true;
}

static bool read_query(struct etcd_address *address, const char *text, bool tls, struct fault *fault)
{
    for (char *name, *value; url_take_parameter(&address->url, &name, &value);) {
        if (!read_parameter(address, text, name, value, fault))
            return false;
    }
    char *const *parts = address->parts;
    if (parts[ETCD_PASSWORD_FILE] != NULL && parts[ETCD_USER] == NULL)
        return malformed(fault, "has a password_file, and so needs a user");
    if (!tls && (parts[ETCD_CACERT] != NULL || parts[ETCD_CERT] != NULL || parts[ETCD_KEY] != NULL))
        return malformed(fault, "names certificates, which only etcds:// uses");
    return (parts[ETCD_CERT] == NULL) == (parts[ETCD_KEY] == NULL) ||
           malformed(fault, "needs both cert and key, or neither");
}

bool etcd_address_parse(struct etcd_address *address, const char *text, struct fault *fault)
{
    struct url *url = &address->url;
    *address = (struct etcd_address){0};
    if (!url_split(url, text))
        return fault_no_memory(fault);
    bool tls = strcmp(url->scheme, "etcds") == 0;
    if (!tls && strcmp(url->scheme, "etcd") != 0)
        return malformed(fault, "has another scheme");
    if (strstr(text, "%00") != NULL)
        return malformed(fault, "contains %00");
    bool ok = read_credentials(address, fault);
    while (ok && url->host != NULL)
        ok = add_endpoint(address, tls, strsep(&url->host, ","), fault);
    return ok && read_prefix(address, url->path, fault) && read_query(address, text, tls, fault);
}

void etcd_address_release(struct etcd_address *address)
{
    for (size_t i = 0; i < address->endpoint_count; i++)
        free(address->endpoints[i]);
    buffer_release(&address->prefix);
    buffer_release(&address->url.text);
}
