/* address.h - where to listen, and whether an address or a Host header means this machine alone. */
#ifndef TROTH_CLI_WATCH_ADDRESS_H
#define TROTH_CLI_WATCH_ADDRESS_H

#include "cli/command.h"

struct listener {
    int fd;
    bool is_loopback;
    char url[128];
};

/* `address` is PORT, which means loopback, or HOST:PORT, or [IPV6]:PORT. */
troth_result address_listen(struct call *call, const char *address, struct listener *listener);
/* "localhost" or a loopback address, with or without a port. No name is looked up. */
bool address_names_loopback(const char *address);

#endif
