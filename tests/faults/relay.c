#include "tests/faults/relay.h"

#include "tests/support/loopback.h"
#include "tests/support/testing.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <sys/socket.h>
#include <unistd.h>

enum { END_COUNT = 128, TICK_MS = 5 };

static struct relay {
    pthread_t thread;
    int port;
    _Atomic int server_port;
    struct pollfd ends[END_COUNT + 1]; /* Pairs of a client and its server, then the listener. */
    _Atomic bool running;
    _Atomic enum relay_mode mode;
    _Atomic enum relay_mode next_mode;
    const char *_Atomic word;
    _Atomic int traffic;
} relays[SPARE_RELAY + 1];

static bool is_client(int end)
{
    return end % 2 == 0;
}

static bool is_held(const struct relay *relay, int end)
{
    return relay->mode == RELAY_BLACK_HOLE || (relay->mode == RELAY_HOLD_REPLIES && !is_client(end));
}

static void hang_up(struct relay *relay, int end)
{
    for (int side = end & ~1; side <= (end | 1); side++) {
        if (relay->ends[side].fd < 0)
            continue;
        shutdown(relay->ends[side].fd, SHUT_RDWR); /* A forked child may hold a copy. */
        close(relay->ends[side].fd);
        relay->ends[side] = (struct pollfd){.fd = -1};
    }
}

static void admit(struct relay *relay)
{
    int end = 0;
    while (end < END_COUNT && relay->ends[end].fd >= 0)
        end += 2;
    if (end == END_COUNT)
        return;
    struct sockaddr_in address = loopback_address(relay->server_port);
    relay->ends[end].fd = accept4(relay->ends[END_COUNT].fd, NULL, NULL, SOCK_CLOEXEC);
    relay->ends[end + 1].fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    relay->traffic++;
    for (int side = end; side <= end + 1; side++)
        setsockopt(relay->ends[side].fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    if (relay->ends[end].fd < 0 || connect(relay->ends[end + 1].fd, (void *)&address, sizeof address) != 0)
        hang_up(relay, end);
}

/* It avoids send() and recv(), which a test may be intercepting. */
static void carry(struct relay *relay, int end)
{
    char bytes[16384];
    ssize_t size = recvfrom(relay->ends[end].fd, bytes, sizeof bytes, MSG_PEEK, NULL, NULL);
    const char *word = relay->word;
    if (size > 0 && is_client(end) && word != NULL && memmem(bytes, (size_t)size, word, strlen(word))) {
        relay->word = NULL;
        relay->mode = relay->next_mode;
    }
    if (is_held(relay, end) || relay->mode == RELAY_CUT)
        return;
    relay->traffic += is_client(end);
    if (size <= 0 || read(relay->ends[end].fd, bytes, (size_t)size) != size ||
        sendto(relay->ends[end ^ 1].fd, bytes, (size_t)size, MSG_NOSIGNAL, NULL, 0) != size)
        hang_up(relay, end);
}

static void *run(void *argument)
{
    struct relay *relay = argument;
    while (relay->running) {
        for (int end = 0; end <= END_COUNT; end++)
            relay->ends[end].events = is_held(relay, end) ? 0 : POLLIN;
        poll(relay->ends, END_COUNT + 1, TICK_MS);
        test_sleep_ms(relay->mode == RELAY_PASS ? 0 : 1); /* A hang-up that is held wakes every poll. */
        for (int end = 0; end < END_COUNT; end++) {
            if (relay->mode == RELAY_CUT)
                hang_up(relay, end);
            else if (relay->ends[end].revents != 0)
                carry(relay, end);
        }
        if (relay->ends[END_COUNT].revents != 0)
            admit(relay);
    }
    return NULL;
}

void relay_start_on(enum server server, int listener, int to_port)
{
    struct relay *relay = &relays[server];
    *relay = (struct relay){.running = true, .server_port = to_port};
    for (int end = 0; end < END_COUNT; end++)
        relay->ends[end].fd = -1;
    relay->ends[END_COUNT].fd = listener;
    assert_int_equal(pthread_create(&relay->thread, NULL, run, relay), 0);
}

void relay_start(enum server server)
{
    int port;
    relay_start_on(server, loopback_listen(&port), server_port(server));
    relays[server].port = port;
}

void relay_stop(enum server server)
{
    struct relay *relay = &relays[server];
    if (!relay->running)
        return;
    relay->running = false;
    pthread_join(relay->thread, NULL);
    for (int end = 0; end < END_COUNT; end += 2)
        hang_up(relay, end);
    close(relay->ends[END_COUNT].fd);
}

const char *relay_url(enum server server)
{
    /* In the clear, so that the relay can see the statements. */
    return text("%s?%s", server_url_at(server, relays[server].port, server_name(server)),
                server == ORDERS ? "sslmode=disable" : "ssl-mode=disabled");
}

void relay_redirect(enum server server, int to_port)
{
    relays[server].server_port = to_port;
}

void relay_set(enum server server, enum relay_mode mode)
{
    relays[server].mode = mode;
}

void relay_set_at(enum server server, const char *word, enum relay_mode mode)
{
    relays[server].next_mode = mode;
    relays[server].word = word;
}

enum relay_mode relay_mode(enum server server)
{
    return relays[server].mode;
}

int relay_traffic(enum server server)
{
    return relays[server].traffic;
}
