#include "patterns/amqp/address.h"

#include "xa/password.h"

#include <stdlib.h>
#include <string.h>

enum { PLAIN_PORT = 5672, TLS_PORT = 5671, HEARTBEAT_S = 30 };

#define LONGEST_HEARTBEAT_S 3600

static const struct url_hint hints[] = {
    {NULL, "give the broker only cacert=FILE, cert=FILE, key=FILE, password_file=FILE and "
           "heartbeat=1 to " NUMBER_TEXT(LONGEST_HEARTBEAT_S) " (seconds)"},
};

static bool malformed(struct fault *fault, const char *what)
{
    return fault_set(fault, FAULT_PERMANENT, "the broker's URL %s", what);
}

static bool read_server(struct address *address, struct url *url)
{
    address->tls = strcmp(url->scheme, "amqps") == 0;
    address->port = address->tls ? TLS_PORT : PLAIN_PORT;
    if ((!address->tls && strcmp(url->scheme, "amqp") != 0) || !url_take_port(url->host, &address->port) ||
        (url->path != NULL && strpbrk(url->path, "/:#[]") != NULL) || !url_decode(url->path))
        return false;
    const char *host = url_host_name(url->host);
    address->host = host != NULL ? host : "localhost";
    address->user = url->user != NULL ? url->user : "guest";
    address->password = url->password != NULL ? url->password : "guest";
    /* RabbitMQ has no nameless virtual host, so a trailing slash also means the default. */
    address->vhost = url->path != NULL && url->path[0] != '\0' ? url->path : "/";
    return true;
}

static bool read_parameter(struct address *address, const char *name, char *value)
{
    if (strcmp(name, PASSWORD_FILE_KEY) == 0) {
        address->password_file = value;
        (void)url_decode(value);
        return true;
    }
    if (strcmp(name, "heartbeat") == 0) {
        char *end;
        long seconds = strtol(value, &end, 10);
        address->heartbeat_s = (int)seconds;
        return *end == '\0' && seconds >= 1 && seconds <= LONGEST_HEARTBEAT_S;
    }
    const char **path = strcmp(name, "cacert") == 0 ? &address->cacert
                        : strcmp(name, "cert") == 0 ? &address->cert
                        : strcmp(name, "key") == 0  ? &address->key
                                                    : NULL;
    if (path != NULL)
        *path = value;
    return path != NULL && *value != '\0';
}

bool address_parse(struct address *address, const char *text, struct fault *fault)
{
    *address = (struct address){.heartbeat_s = HEARTBEAT_S};
    if (text == NULL)
        return fault_set(fault, FAULT_PERMANENT, "there is no broker; add `broker = amqp://HOST` to [troth]");
    if (!url_split(&address->url, text))
        return fault_no_memory(fault);
    if (!read_server(address, &address->url))
        return malformed(fault, "must look like amqp://USER:PASSWORD@HOST:PORT/VHOST");
    for (char *name, *value; url_take_parameter(&address->url, &name, &value);) {
        if (value == NULL || !read_parameter(address, name, value))
            return url_refuse_parameter(text, name, hints, fault);
    }
    if (!address->tls && (address->cacert != NULL || address->cert != NULL || address->key != NULL))
        return malformed(fault, "names certificates, so start it with amqps://");
    if (address->tls && address->cacert == NULL)
        return malformed(fault, "must say whom to trust: add ?cacert=FILE (Debian's public authorities are "
                                "in /etc/ssl/certs/ca-certificates.crt)");
    return (address->cert == NULL) == (address->key == NULL) ||
           malformed(fault, "needs both cert= and key=, or neither");
}
