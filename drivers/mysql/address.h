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
    PART_HOST,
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

struct address {
    struct url url;
    char *parts[PART_COUNT]; /* They point into `url`, and are NULL where it gives none. */
    unsigned port;
    enum tls_mode tls;
};

/* Release the address whether or not this succeeds. */
bool address_parse(struct address *address, const char *text, struct fault *fault);
bool address_is_socket(const struct address *address);
void address_release(struct address *address);

#endif
