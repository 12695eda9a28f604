/* address.h - what a mysql:// or mariadb:// URL says. */
#ifndef TROTH_DRIVERS_MYSQL_ADDRESS_H
#define TROTH_DRIVERS_MYSQL_ADDRESS_H

#include "xa/url.h"

enum tls_mode {
    TLS_UNSTATED, /* As the option files say, or else preferred. */
    TLS_DISABLED,
    TLS_PREFERRED,
    TLS_REQUIRED,
    TLS_VERIFY_CA,
    TLS_VERIFY_IDENTITY,
};

enum address_part {
    PART_DATABASE,
    PART_USER,
    PART_PASSWORD,
    PART_PASSWORD_FILE,
    PART_SOCKET,
    PART_OPTION_FILE,
    PART_CHARSET,
    PART_TLS_MODE,
    PART_TLS_CA,
    PART_TLS_CERT,
    PART_TLS_KEY,
    PART_COUNT,
};

enum { MOST_HOSTS = 8 };

struct host {
    const char *name; /* NULL or 0 where the URL gives none. */
    unsigned port;
};

struct address {
    struct url url;
    char *parts[PART_COUNT]; /* They point into `url`, and are NULL where it gives none. */
    struct host hosts[MOST_HOSTS];
    size_t host_count;
    struct host host; /* The one to connect to, which is at first the first. */
    enum tls_mode tls;
};

/* Release the address whether or not this succeeds. */
bool address_parse(struct address *address, const char *text, struct fault *fault);
bool address_is_socket(const struct address *address);
void address_release(struct address *address);

#endif
