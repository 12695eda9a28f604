/* servers.h - the real servers that scripts/sandbox started in $TROTH_SANDBOX. Without them a test fails. */
#ifndef TROTH_TESTS_SERVERS_H
#define TROTH_TESTS_SERVERS_H

#include "tests/support/sandbox.h"

#include <libpq-fe.h>
#include <mysql.h>
#include <stdbool.h>

enum server { ORDERS /* PostgreSQL */, BILLING /* MariaDB or MySQL */ };

#define EACH_SERVER(each) for (enum server each = ORDERS; (each) <= BILLING; (each)++)

enum server other_server(enum server server);
const char *server_name(enum server server);
const char *sandbox_password(void); /* Of the all-powerful user "troth". */
int server_port(enum server server);
/* Take the server on this port for it from now on, or with 0 the sandbox's again. */
void server_substitute(enum server server, int port);
const char *server_url(enum server server);
const char *server_url_at(enum server server, int port, const char *database);
/* Without TLS, which MySQL offers by default, so that a test can see the statements that are sent. */
const char *billing_url_in_clear(void);
bool billing_is_mariadb(void);
const char *server_pg_dump(void); /* The server's own program, since an older one refuses to dump it. */

/* A connection that Troth knows nothing of. The caller closes it. */
PGconn *server_connect_orders(void);
void server_export_orders(void); /* Make it libpq's default, through the environment. */
MYSQL *server_connect_billing(void);

/* Each of these uses a connection of its own for the one call, so it is safe across fork and restarts. */
bool server_try(enum server server, const char *sql);
void server_run(enum server server, const char *sql);
long long server_number(enum server server, const char *sql); /* The first value of the first row. */
int server_prepared_count(enum server server);
int prepared_count(void); /* On both servers together. */
/* End every other session and roll back whatever is prepared. */
void server_reset(enum server server);

void server_kill(enum server server);
void server_start(enum server server);

#endif
