#include "xa/join/proxy.h"

#include "xa/join/channel.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

enum { WATCH_RELAY, WATCH_LISTENER = 2, WATCH_STOP, WATCH_COUNT };

void proxy_note_branch(struct proxy *proxy, const char *name)
{
    os_lock(&proxy->lock);
    (void)snprintf(proxy->branch, sizeof proxy->branch, "%s", name);
    os_unlock(&proxy->lock);
}

static void cancel_statement(struct proxy *proxy)
{
    os_lock(&proxy->lock);
    bool is_visiting = proxy->branch[0] != '\0';
    int channel = is_visiting ? channel_connect(proxy->branch) : -1;
    os_unlock(&proxy->lock);
    if (!is_visiting)
        proxy->local.driver->cancel(rm_conn(proxy->local.rm));
    if (channel >= 0)
        (void)channel_ask(channel, &(struct message){.kind = REQUEST_CANCEL, .visitor = proxy->id}, NULL,
                          os_now_ms() + JOIN_PATIENCE_MS);
    channel_close(&channel);
}

/* True if the client has logged in. */
static bool greet_client(struct proxy *proxy, bool may_log_in)
{
    struct join_session *local = &proxy->local;
    int client = channel_accept(proxy->listener);
    if (client < 0)
        return false;
    enum greeting greeting =
        local->driver->greet(rm_conn(local->rm), client, may_log_in, os_now_ms() + JOIN_PATIENCE_MS);
    if (greeting == GREETING_CANCELS)
        cancel_statement(proxy);
    if (greeting == GREETING_LOGGED_IN)
        relay_start(&proxy->relay, client, local->stream);
    else
        channel_close(&client);
    return greeting == GREETING_LOGGED_IN;
}

static void *serve(void *argument)
{
    struct proxy *proxy = argument;
    struct pollfd watched[WATCH_COUNT] = {{0}};
    for (bool has_logged_in = false; watched[WATCH_STOP].revents == 0;) {
        relay_watch(&proxy->relay, &watched[WATCH_RELAY]);
        watched[WATCH_LISTENER] = (struct pollfd){proxy->listener, POLLIN, 0};
        watched[WATCH_STOP] = (struct pollfd){proxy->stop, POLLIN, 0};
        (void)poll(watched, WATCH_COUNT, -1);
        if (proxy->relay.is_running && !relay_copy(&proxy->relay))
            relay_stop(&proxy->relay);
        if (watched[WATCH_LISTENER].revents != 0)
            has_logged_in |= greet_client(proxy, !has_logged_in);
    }
    relay_stop(&proxy->relay);
    return NULL;
}

/* An abstract name is kept, because libpq connects to it again, and another user could take it meanwhile. */
static void stop_serving(struct proxy *proxy)
{
    if (proxy->thread.started) {
        os_event_set(proxy->stop);
        os_thread_join(&proxy->thread);
        os_event_clear(proxy->stop);
    }
    channel_close(&proxy->local_socket);
    if (proxy->name[0] != '@')
        channel_close(&proxy->listener);
}

static bool start_serving(struct proxy *proxy, struct fault *fault)
{
    if (proxy->listener < 0) {
        proxy->local.driver->name_socket(proxy->name, os_random());
        proxy->listener = channel_listen(proxy->name, SOCK_STREAM);
    }
    int errnum = proxy->listener < 0 ? errno : os_thread_start(&proxy->thread, serve, proxy);
    return errnum == 0 || fault_errno(fault, errnum, "cannot serve the handle at %s", proxy->name);
}

static bool log_in(struct proxy *proxy, struct fault *fault)
{
    struct join_session *local = &proxy->local;
    int socket = local->driver->log_in(proxy->conn, rm_conn(local->rm), proxy->name, JOIN_CONNECT_MS);
    proxy->conn->connected = true; /* Even after a failure, it has something to disconnect. */
    if (socket >= 0 && (proxy->local_socket = channel_copy(socket)) < 0)
        return fault_errno(fault, errno, "cannot keep the handle's socket");
    if (socket >= 0 && local->driver->enter(proxy->conn, proxy->local_socket, &local->state, false,
                                            os_now_ms() + JOIN_CALL_MS))
        return true;
    *fault = proxy->conn->fault;
    return false;
}

void proxy_disconnect(struct proxy *proxy)
{
    if (proxy->conn->connected)
        proxy->local.driver->driver->disconnect(proxy->conn);
    stop_serving(proxy);
    rm_close(proxy->local.rm);
}

bool proxy_connect(struct proxy *proxy, struct fault *fault)
{
    struct join_session *local = &proxy->local;
    if (proxy->conn->connected && !rm_is_broken(local->rm) &&
        local->driver->check_idle(proxy->conn) != XAER_RMFAIL)
        return true;
    proxy_disconnect(proxy);
    if (!session_connect(local, fault))
        return false;
    local->driver->describe(rm_conn(local->rm), &local->state);
    bool connected = start_serving(proxy, fault) && log_in(proxy, fault);
    if (proxy->listener >= 0 && proxy->name[0] != '@')
        unlink(proxy->name);
    if (!connected)
        proxy_disconnect(proxy);
    return connected;
}

bool proxy_create(struct proxy *proxy, const struct join_driver *driver, const char *url, struct fault *fault)
{
    os_lock_init(&proxy->lock);
    proxy->id = os_random();
    proxy->local_socket = proxy->listener = -1;
    proxy->local.driver = driver;
    if ((proxy->stop = os_event_open()) < 0)
        return fault_errno(fault, errno, "cannot serve the handle");
    if ((proxy->conn = calloc(1, driver->proxy_size)) == NULL)
        return fault_no_memory(fault);
    return driver->driver->init(proxy->conn, &(struct rm_target){.url = url, .sharing = RM_JOINABLE},
                                fault) &&
           session_create(&proxy->local, driver, url, RM_JOINABLE, fault);
}

void proxy_destroy(struct proxy *proxy)
{
    if (proxy->conn != NULL) {
        proxy->local.driver->driver->release(proxy->conn);
        proxy->local.driver->release(proxy->conn);
    }
    free(proxy->conn);
    stop_serving(proxy);
    channel_close(&proxy->listener);
    rm_destroy(proxy->local.rm);
    if (proxy->stop >= 0)
        os_event_close(proxy->stop);
    os_lock_destroy(&proxy->lock);
}
