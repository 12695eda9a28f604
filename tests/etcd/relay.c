#include "tests/etcd/relay.h"

#include "tests/support/testing.h"

#include <netinet/in.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/prctl.h>
#include <unistd.h>

static struct sockaddr_in loopback(int port)
{
    return (struct sockaddr_in){
        .sin_family = AF_INET, .sin_port = htons((uint16_t)port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

int relay_listen(int *port)
{
    int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    for (*port = 20000 + getpid() % 10000;; ++*port) {
        struct sockaddr_in address = loopback(*port);
        assert_true(*port < 32768);
        if (bind(listener, (struct sockaddr *)&address, sizeof address) == 0)
            break;
    }
    assert_int_equal(listen(listener, 16), 0);
    return listener;
}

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
    pid_t pid = fork();
    assert_true(pid >= 0);
    if (pid > 0)
        return pid;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (int client; (client = accept(listener, NULL, NULL)) >= 0;) {
        struct sockaddr_in address = loopback(port);
        int server = socket(AF_INET, SOCK_STREAM, 0);
        if (connect(server, (struct sockaddr *)&address, sizeof address) == 0 &&
            pass_on(client, server, words))
            words = NULL;
        close(client);
        close(server);
    }
    _exit(1);
}
