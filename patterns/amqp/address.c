/* No message here quotes the URL, for in a malformed one any part may be the password. */
#include "patterns/amqp/address.h"

#include "tm/base/error.h"
#include "xa/url.h"

#include <stdlib.h>
#include <string.h>

enum { HEARTBEAT_S = 30, LONGEST_HEARTBEAT_S = 3600 };

static bool take_option(struct address *address, char *option)
{
    const char *name = strsep(&option, "=");
    if (option == NULL || *option == '\0')
        return false;
    if (strcmp(name, "heartbeat") == 0) {
        char *end;
        long seconds = strtol(option, &end, 10);
        address->heartbeat_s = (int)seconds;
        return *end == '\0' && seconds >= 1 && seconds <= LONGEST_HEARTBEAT_S;
    }
    const char **path = strcmp(name, "cacert") == 0 ? &address->cacert
                        : strcmp(name, "cert") == 0 ? &address->cert
                        : strcmp(name, "key") == 0  ? &address->key
                                                    : NULL;
    if (path != NULL)
        *path = option;
    return path != NULL;
}

static troth_result check_tls(const struct address *address, troth_error *err)
{
    if (!address->server.ssl && (address->cacert != NULL || address->cert != NULL || address->key != NULL))
        return error_set(err, TROTH_ECONFIG,
                         "the broker's URL names certificates, so start it with amqps://");
    if (address->server.ssl && address->cacert == NULL)
        return error_set(
            err, TROTH_ECONFIG,
            "say whom to trust: add ?cacert=FILE to the broker's URL (Debian's public authorities "
            "are in /etc/ssl/certs/ca-certificates.crt)");
    if ((address->cert == NULL) != (address->key == NULL))
        return error_set(err, TROTH_ECONFIG, "the broker's URL needs both cert= and key=, or neither");
    return TROTH_OK;
}

troth_result address_parse(struct address *address, const char *url, troth_error *err)
{
    *address = (struct address){.heartbeat_s = HEARTBEAT_S};
    if (url == NULL)
        return error_set(err, TROTH_ECONFIG, "there is no broker; add `broker = amqp://HOST` to [troth]");
    url_normalize(&address->text, url);
    if (address->text.failed)
        return error_no_memory(err);
    char *options = address->text.data;
    if (amqp_parse_url(strsep(&options, "?"), &address->server) != AMQP_STATUS_OK)
        return error_set(err, TROTH_ECONFIG,
                         "the broker's URL must look like amqp://USER:PASSWORD@HOST:PORT/VHOST, in ASCII");
    if (address->server.vhost[0] == '\0') { /* A trailing slash. RabbitMQ has no nameless virtual host. */
        struct amqp_connection_info defaults;
        amqp_default_connection_info(&defaults);
        address->server.vhost = defaults.vhost;
    }
    while (options != NULL) {
        if (!take_option(address, strsep(&options, "&")))
            return error_set(
                err, TROTH_ECONFIG,
                "the broker's URL takes only cacert=FILE, cert=FILE, key=FILE and heartbeat=1 to %d "
                "(seconds)",
                LONGEST_HEARTBEAT_S);
    }
    return check_tls(address, err);
}

void address_release(struct address *address)
{
    buffer_release(&address->text);
}
