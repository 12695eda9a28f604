/* client.h - everything in which libmariadb and Oracle's libmysqlclient differ. */
#ifndef TROTH_DRIVERS_MYSQL_CLIENT_H
#define TROTH_DRIVERS_MYSQL_CLIENT_H

#include "drivers/mysql/address.h"

#include <mysql.h>

#ifdef LIBMARIADB
#define CLIENT_NAME "libmariadb"
#define CLIENT_WINDOW 128
#else
#define CLIENT_NAME "libmysqlclient"
#define CLIENT_WINDOW 1 /* It loses a second statement's reply, though the server ran it. */
#endif

/* Call before mysql_init(), on any thread. Fails if the program uses the other client library. */
bool client_start(struct fault *fault);

/* What to do about an error of the library's own from logging in, or NULL if waiting may cure it. */
const char *client_advice(unsigned number);

void client_set_security(MYSQL *handle, const struct address *address); /* TLS, and the kinds of login. */
/* libmariadb falls back to plain text, and lets an option file weaken what the URL demands. */
bool client_check_tls(MYSQL *handle, const struct address *address, struct fault *fault);

/* Fails as mysql_real_connect() does, and also when the login has taken `timeout_ms`. */
bool client_connect(MYSQL *handle, const struct address *address, const char *password, int64_t timeout_ms);
void client_disable_reconnect(MYSQL *handle);
int client_socket(MYSQL *handle);

/* Whether the library's writes on this connection can raise SIGPIPE. */
bool client_can_raise_sigpipe(MYSQL *handle);
/* Let the library's own choice to ignore SIGPIPE stand, unless the application has a handler. */
void client_allow_ignoring_sigpipe(void);
/* Hold back SIGPIPE on this thread while the library writes. The second takes what the first returned. */
bool client_block_sigpipe(void);
void client_unblock_sigpipe(bool blocked, bool may_have_raised);

#endif
