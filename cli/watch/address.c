#include "cli/watch/address.h"

#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { HOST_SIZE = 256, HIGHEST_PORT = 65535 };

static bool is_port(const char *text)
{
    size_t digits = strspn(text, "0123456789");
    return digits > 0 && text[digits] == '\0' && strtoul(text, NULL, 10) <= HIGHEST_PORT;
}

/* Returns the port, "" if there is none, or NULL if `address` is malformed. */
static const char *split(const char *address, char host[HOST_SIZE])
{
    size_t brackets = *address == '[';
    size_t length = strcspn(address + brackets, brackets ? "]" : ":");
    const char *rest = address + brackets + length;
    if (length == 0 || length >= HOST_SIZE || (brackets && *rest++ != ']'))
        return NULL;
    snprintf(host, HOST_SIZE, "%.*s", (int)length, address + brackets);
    return *rest == '\0' ? rest : *rest == ':' && is_port(rest + 1) ? rest + 1 : NULL;
}

static bool is_loopback(const struct addrinfo *found)
{
    const void *address = found->ai_addr;
    if (found->ai_family == AF_INET)
        return ntohl(((const struct sockaddr_in *)address)->sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
    const struct in6_addr *ip = &((const struct sockaddr_in6 *)address)->sin6_addr;
    return IN6_IS_ADDR_LOOPBACK(ip) || (IN6_IS_ADDR_V4MAPPED(ip) && ip->s6_addr[12] == IN_LOOPBACKNET);
}

bool address_names_loopback(const char *address)
{
    char host[HOST_SIZE];
    struct addrinfo *found;
    if (split(address, host) == NULL)
        return false;
    if (getaddrinfo(host, NULL, &(struct addrinfo){.ai_flags = AI_NUMERICHOST}, &found) != 0)
        return strcasecmp(host, "localhost") == 0;
    bool loopback = is_loopback(found);
    freeaddrinfo(found);
    return loopback;
}

/* From the socket, since port 0 leaves the choice to the kernel. */
static bool describe(struct listener *listener)
{
    struct sockaddr_storage address = {0};
    socklen_t size = sizeof address;
    char host[64];
    char port[8];
    if (getsockname(listener->fd, (struct sockaddr *)&address, &size) != 0 ||
        getnameinfo((struct sockaddr *)&address, size, host, sizeof host, port, sizeof port,
                    NI_NUMERICHOST | NI_NUMERICSERV) != 0)
        return false;
    snprintf(listener->url, sizeof listener->url,
             address.ss_family == AF_INET6 ? "http://[%s]:%s/" : "http://%s:%s/", host, port);
    return true;
}

/* Returns an errno. */
static int open_socket(const struct addrinfo *found, struct listener *listener)
{
    listener->is_loopback = is_loopback(found);
    listener->fd = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (listener->fd < 0)
        return errno;
    if (setsockopt(listener->fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
        bind(listener->fd, found->ai_addr, found->ai_addrlen) == 0 && listen(listener->fd, SOMAXCONN) == 0 &&
        describe(listener))
        return 0;
    int errnum = errno;
    close(listener->fd);
    return errnum;
}

troth_result address_listen(struct call *call, const char *address, struct listener *listener)
{
    char host[HOST_SIZE] = "127.0.0.1";
    const char *port = is_port(address) ? address : split(address, host);
    if (port == NULL || *port == '\0')
        return call_fail(call, TROTH_EUSAGE,
                         "--listen takes a port, HOST:PORT or [IPV6]:PORT, such as 9464 or 0.0.0.0:9464");
    struct addrinfo *found;
    int code = getaddrinfo(host, port, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (code != 0)
        return call_fail(call, TROTH_EUSAGE, "cannot listen on %s: %s; give an address of this machine",
                         address, gai_strerror(code));
    int errnum = open_socket(found, listener);
    freeaddrinfo(found);
    if (errnum != 0)
        return call_fail(call, TROTH_ESYSTEM, "cannot listen on %s: %s; give --listen another address",
                         address, strerror(errnum));
    return TROTH_OK;
}
