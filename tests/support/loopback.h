/* loopback.h - TCP ports on 127.0.0.1, apart from those that the sandbox and the kernel choose. */
#ifndef TROTH_TESTS_LOOPBACK_H
#define TROTH_TESTS_LOOPBACK_H

#include <netinet/in.h>

struct sockaddr_in loopback_address(int port);

/* A socket on a port that was free. The first refuses connections; the second takes them and says nothing. */
int loopback_bind(int *port);
int loopback_listen(int *port);

#endif
