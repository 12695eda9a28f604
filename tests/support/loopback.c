#include "tests/support/loopback.h"

#include "tests/support/testing.h"

#include <unistd.h>

enum { FIRST_PORT = 10000, LAST_PORT = 19999, SEARCH_ROOM = 1000 };

struct sockaddr_in loopback_address(int port)
{
    return (struct sockaddr_in){
        .sin_family = AF_INET, .sin_port = htons((uint16_t)port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

int loopback_bind(int *port)
{
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct sockaddr_in address;
    *port = FIRST_PORT + getpid() % (LAST_PORT - FIRST_PORT - SEARCH_ROOM);
    do {
        assert_in_range(++*port, FIRST_PORT, LAST_PORT);
        address = loopback_address(*port);
    } while (bind(fd, (struct sockaddr *)&address, sizeof address) != 0);
    return fd;
}

int loopback_listen(int *port)
{
    int listener = loopback_bind(port);
    assert_int_equal(listen(listener, SOMAXCONN), 0);
    return listener;
}
