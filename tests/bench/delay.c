/*
 * delay.c - a loopback relay that adds a round-trip time. It prints its port, and serves until it is killed.
 *
 * usage: delay TARGET-PORT ROUND-TRIP-MICROSECONDS
 */
#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

struct direction {
    int from, to;
};

static long one_way_ns;

/* Counted from when the kernel got the bytes, so those that arrive during a sleep do not wait twice. */
static void sleep_until_due(struct msghdr *message)
{
    struct timespec due;
    const struct cmsghdr *stamp = CMSG_FIRSTHDR(message);
    if (stamp != NULL)
        memcpy(&due, CMSG_DATA(stamp), sizeof due);
    else
        clock_gettime(CLOCK_REALTIME, &due);
    due.tv_nsec += one_way_ns;
    due = (struct timespec){due.tv_sec + due.tv_nsec / 1000000000, due.tv_nsec % 1000000000};
    clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, &due, NULL);
}

static void *carry(void *argument)
{
    struct direction *direction = argument;
    char bytes[65536];
    _Alignas(struct cmsghdr) char control[64];
    for (ssize_t size = 1; size > 0;) {
        struct msghdr message = {.msg_iov = &(struct iovec){bytes, sizeof bytes},
                                 .msg_iovlen = 1,
                                 .msg_control = control,
                                 .msg_controllen = sizeof control};
        size = recvmsg(direction->from, &message, 0);
        if (size > 0) {
            sleep_until_due(&message);
            size = send(direction->to, bytes, (size_t)size, MSG_NOSIGNAL);
        }
    }
    shutdown(direction->to, SHUT_RDWR);
    close(direction->from);
    close(direction->to);
    free(direction);
    return NULL;
}

static void start_carrying(int from, int to)
{
    pthread_t thread;
    struct direction *direction = malloc(sizeof *direction);
    *direction = (struct direction){dup(from), dup(to)};
    setsockopt(from, SOL_SOCKET, SO_TIMESTAMPNS, &(int){1}, sizeof(int));
    setsockopt(to, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    pthread_create(&thread, NULL, carry, direction);
    pthread_detach(thread);
}

static struct sockaddr_in loopback(long port)
{
    return (struct sockaddr_in){
        .sin_family = AF_INET, .sin_port = htons((uint16_t)port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

static int listen_somewhere(void)
{
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    for (long port = 18000; port < 20000; port++) {
        struct sockaddr_in address = loopback(port);
        if (bind(listener, (struct sockaddr *)&address, sizeof address) == 0 && listen(listener, 256) == 0) {
            printf("%ld\n", port);
            fflush(stdout);
            return listener;
        }
    }
    exit(1);
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    struct sockaddr_in target = loopback(strtol(argv[1], NULL, 10));
    one_way_ns = strtol(argv[2], NULL, 10) * 1000 / 2;
    prctl(PR_SET_TIMERSLACK, 1);
    for (int listener = listen_somewhere(), client; (client = accept(listener, NULL, NULL)) >= 0;) {
        int server = socket(AF_INET, SOCK_STREAM, 0);
        if (connect(server, (struct sockaddr *)&target, sizeof target) == 0) {
            start_carrying(client, server);
            start_carrying(server, client);
        }
        close(client);
        close(server);
    }
    return 1;
}
