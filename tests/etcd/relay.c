#include "tests/etcd/relay.h"

#include "tests/support/child.h"
#include "tests/support/loopback.h"

#include <poll.h>
#include <stdbool.h>
#include <string.h>
#include <unistd.h>

/* Returns whether it hung up because of `words`. */
static bool pass_on(int client, int server, const char *words)
{
    struct pollfd ends[] = {{.fd = client, .events = POLLIN}, {.fd = server, .events = POLLIN}};
    char bytes[16384];
    while (poll(ends, 2, -1) > 0) {
        size_t from = ends[0].revents != 0 ? 0 : 1;
        ssize_t size = read(ends[from].fd, bytes, sizeof bytes);
        if (size > 0 && words != NULL && memmem(bytes, (size_t)size, words, strlen(words)) != NULL)
            return true;
        if (size <= 0 || write(ends[1 - from].fd, bytes, (size_t)size) != size)
            break;
    }
    return false;
}

pid_t relay_start(int listener, int port, const char *words)
{
    pid_t pid = child_fork();
    if (pid > 0)
        return pid;
    for (int client; (client = accept(listener, NULL, NULL)) >= 0;) {
        struct sockaddr_in address = loopback_address(port);
        int server = socket(AF_INET, SOCK_STREAM, 0);
        if (connect(server, (struct sockaddr *)&address, sizeof address) == 0 &&
            pass_on(client, server, words))
            words = NULL;
        close(client);
        close(server);
    }
    _exit(1);
}
