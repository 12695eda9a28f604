#include "xa/join/relay.h"

#include "xa/join/channel.h"
#include "xa/join/tls.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>

/* These two answer as tls_read() does. */
static ssize_t read_stream(struct join_stream from, char *bytes, size_t size)
{
    if (from.tls != NULL)
        return tls_read(from.tls, bytes, size);
    ssize_t count = recv(from.socket, bytes, size, 0);
    return count > 0 ? count : count < 0 && errno == EAGAIN ? 0 : -1;
}

static ssize_t write_stream(struct join_stream to, const char *bytes, size_t size)
{
    if (to.tls != NULL)
        return tls_write(to.tls, bytes, size);
    ssize_t count = send(to.socket, bytes, size, MSG_NOSIGNAL);
    return count < 0 && errno == EAGAIN ? 0 : count;
}

static bool wants_input(const struct flow *flow)
{
    return flow->size == 0 && !flow->has_ended;
}

static bool advance(struct flow *flow, struct join_stream from, struct join_stream to)
{
    if (wants_input(flow)) {
        ssize_t count = read_stream(from, flow->bytes, sizeof flow->bytes);
        flow->has_ended = count < 0;
        flow->size = (size_t)GREATER(count, 0);
        flow->sent = 0;
    }
    ssize_t count = flow->size == 0 ? 0 : write_stream(to, flow->bytes + flow->sent, flow->size - flow->sent);
    flow->sent += (size_t)GREATER(count, 0);
    if (flow->sent == flow->size)
        flow->size = 0;
    return count >= 0;
}

static struct join_stream client_of(const struct relay *relay)
{
    return (struct join_stream){.socket = relay->client};
}

void relay_start(struct relay *relay, int client, struct join_stream server)
{
    relay->is_running = true;
    relay->client = client;
    relay->server = server;
    relay->server_flags = fcntl(server.socket, F_GETFL);
    (void)fcntl(server.socket, F_SETFL, relay->server_flags | O_NONBLOCK);
    relay->up.size = relay->down.size = 0;
    relay->up.has_ended = relay->down.has_ended = false;
}

void relay_stop(struct relay *relay)
{
    if (!relay->is_running)
        return;
    relay->is_running = false;
    (void)fcntl(relay->server.socket, F_SETFL, relay->server_flags);
    channel_close(&relay->client);
}

static struct pollfd watch(int fd, const struct flow *outgoing, const struct flow *incoming)
{
    short events = (short)((wants_input(outgoing) ? POLLIN : 0) | (incoming->size > 0 ? POLLOUT : 0));
    return (struct pollfd){.fd = events == 0 ? -1 : fd, .events = events};
}

void relay_watch(const struct relay *relay, struct pollfd watched[2])
{
    watched[0] = watch(relay->is_running ? relay->client : -1, &relay->up, &relay->down);
    watched[1] = watch(relay->is_running ? relay->server.socket : -1, &relay->down, &relay->up);
}

bool relay_copy(struct relay *relay)
{
    bool is_sound = advance(&relay->up, client_of(relay), relay->server);
    /* A client that has only stopped sending still gets its replies. */
    if (relay->up.has_ended)
        shutdown(relay->server.socket, SHUT_WR);
    do { /* What OpenSSL has already read does not wake a poll. */
        is_sound = advance(&relay->down, relay->server, client_of(relay)) && is_sound;
    } while (is_sound && wants_input(&relay->down) && relay->down.sent > 0 && relay->server.tls != NULL &&
             tls_has_pending(relay->server.tls));
    return is_sound && !relay->down.has_ended;
}

bool relay_drain(struct relay *relay, int64_t deadline_ms)
{
    while (relay->up.size > 0 || channel_wait(relay->client, POLLIN, 0)) {
        if (!channel_wait(relay->server.socket, POLLOUT, deadline_ms) ||
            !advance(&relay->up, client_of(relay), relay->server) || relay->up.has_ended)
            return false;
    }
    return relay->down.size == 0;
}
