#include "tests/stores/far_host.h"

#include "tests/stores/stores.h"
#include "tests/support/child.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

enum { RELAY_COUNT = SPARE_RELAY + 1, BACKLOG = 64 };

static void ip(const char *commands)
{
    struct shell shell;
    if (shell_run(&shell, "printf '%s\\n' | PATH=$PATH:/usr/sbin ip -batch -", commands) != 0)
        fail_msg("ip %s: %s", commands, shell.output);
}

/* Returns a descriptor of the new namespace. */
static int enter_new_network(void)
{
    assert_int_equal(unshare(CLONE_NEWNET), 0);
    return open("/proc/self/ns/net", O_RDONLY); /* NOLINT(android-cloexec-open): `ip` inherits it. */
}

static void become_root_of_a_user_namespace(void)
{
    const char *mapping = text("0 %u 1", (unsigned)geteuid());
    if (unshare(CLONE_NEWUSER) != 0)
        fail_msg("this test needs user namespaces, which are off here: %s", strerror(errno));
    write_file("/proc/self/uid_map", mapping);
}

static int listen_on_gateway(int port)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons((uint16_t)port)};
    int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    assert_int_equal(bind(listener, (void *)&address, sizeof address), 0);
    assert_int_equal(listen(listener, BACKLOG), 0);
    return listener;
}

/* A socket stays in the namespace that it was made in, whichever process it is handed to. */
static void pass_listeners(int channel, int listeners[RELAY_COUNT], bool sending)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(RELAY_COUNT * sizeof(int))] = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){&(char){0}, 1},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    struct cmsghdr *header = (struct cmsghdr *)(void *)control;
    if (sending) {
        *header = (struct cmsghdr){.cmsg_len = CMSG_LEN(RELAY_COUNT * sizeof(int)),
                                   .cmsg_level = SOL_SOCKET,
                                   .cmsg_type = SCM_RIGHTS};
        memcpy(CMSG_DATA(header), listeners, RELAY_COUNT * sizeof(int));
        assert_int_equal(sendmsg(channel, &message, 0), 1);
    } else {
        assert_int_equal(recvmsg(channel, &message, MSG_CMSG_CLOEXEC), 1);
        memcpy(listeners, CMSG_DATA(header), RELAY_COUNT * sizeof(int));
    }
}

static void move_out(int channel)
{
    int listeners[RELAY_COUNT];
    become_root_of_a_user_namespace();
    int host = enter_new_network();
    close(enter_new_network());
    ip(text("link add gate type veth peer name cable netns /proc/self/fd/%d\n"
            "address add " GATEWAY_ADDRESS "/24 dev gate\nlink set gate up",
            host));
    for (int i = 0; i < RELAY_COUNT; i++)
        listeners[i] = listen_on_gateway(GATEWAY_PORT + i);
    pass_listeners(channel, listeners, true);
    assert_int_equal(setns(host, CLONE_NEWNET), 0);
    ip("address add 10.0.0.2/24 dev cable\nlink set cable up");
}

void far_host_run(struct bank *bank, void (*body)(struct bank *))
{
    const int ports[RELAY_COUNT] = {server_port(ORDERS), server_port(BILLING), etcd_member_port(1)};
    int channel[2];
    int listeners[RELAY_COUNT];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, channel), 0);
    pid_t pid = child_fork();
    if (pid == 0) {
        move_out(channel[1]);
        body(bank);
        _exit(0);
    }
    close(channel[1]);
    pass_listeners(channel[0], listeners, false);
    close(channel[0]);
    for (int i = 0; i < RELAY_COUNT; i++)
        relay_start_on((enum server)i, listeners[i], ports[i]);
    assert_int_equal(child_wait(pid), 0);
}

void far_host_unplug(void)
{
    ip("link set cable down");
}
