#include "cli/watch/http.h"
#include "cli/service.h"
#include "cli/watch/address.h"

#include <microhttpd.h>
#include <string.h>
#include <unistd.h>

enum { MOST_CONNECTIONS = 128, IDLE_TIMEOUT_S = 10 };

static struct listener listener;
static struct MHD_Daemon *server;

static const char plain_text[] = "text/plain; charset=utf-8";

static const struct route {
    const char *path;
    const char *type;
    render_fn *render;
} routes[] = {
    {"/", "text/html; charset=utf-8", render_page},
    {"/metrics", "text/plain; version=0.0.4; charset=utf-8", render_metrics},
    {"/healthz", plain_text, render_health},
};

static const char *const headers[][2] = {
    {"Allow", "GET, HEAD"},
    {"Cache-Control", "no-store"},
    {"Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action "
                                "'none'; frame-ancestors 'none'"},
    {"X-Content-Type-Options", "nosniff"},
};

/* Releases `body`. */
static enum MHD_Result respond(struct MHD_Connection *connection, unsigned status, const char *type,
                               struct buffer *body)
{
    struct MHD_Response *response =
        body->failed ? NULL : MHD_create_response_from_buffer(body->size, body->data, MHD_RESPMEM_MUST_COPY);
    buffer_release(body);
    if (response == NULL)
        return MHD_NO;
    bool whole = MHD_add_response_header(response, "Content-Type", type) == MHD_YES;
    for (size_t i = 0; whole && i < COUNT_OF(headers); i++)
        whole = MHD_add_response_header(response, headers[i][0], headers[i][1]) == MHD_YES;
    enum MHD_Result result = whole ? MHD_queue_response(connection, status, response) : MHD_NO;
    MHD_destroy_response(response);
    return result;
}

static enum MHD_Result refuse(struct MHD_Connection *connection, unsigned status, const char *reason)
{
    struct buffer body = {0};
    buffer_printf(&body, "%s\n", reason);
    return respond(connection, status, plain_text, &body);
}

/* Detect DNS rebinding: a web page can point its own name at 127.0.0.1, but the browser sends that name. */
static bool is_rebound(struct MHD_Connection *connection)
{
    const char *host = MHD_lookup_connection_value(connection, MHD_HEADER_KIND, "Host");
    return listener.is_loopback && host != NULL && !address_names_loopback(host);
}

static enum MHD_Result answer(void *monitor, struct MHD_Connection *connection, const char *path,
                              const char *method, const char *version, const char *upload,
                              size_t *upload_size, /* NOLINT(readability-non-const-parameter): MHD's type. */
                              void **state)
{
    (void)version, (void)upload, (void)upload_size, (void)state;
    if (is_rebound(connection))
        return refuse(connection, MHD_HTTP_FORBIDDEN,
                      "the Host header must be localhost or a loopback address");
    if (strcmp(method, "GET") != 0 && strcmp(method, "HEAD") != 0)
        return refuse(connection, MHD_HTTP_METHOD_NOT_ALLOWED, "this is read-only; use GET or HEAD");
    for (const struct route *route = routes; route < routes + COUNT_OF(routes); route++) {
        struct buffer body = {0};
        if (strcmp(path, route->path) != 0)
            continue;
        if (monitor_render(monitor, route->render, &body))
            return respond(connection, MHD_HTTP_OK, route->type, &body);
        return respond(connection, MHD_HTTP_SERVICE_UNAVAILABLE, plain_text, &body);
    }
    return refuse(connection, MHD_HTTP_NOT_FOUND, "there are only /, /metrics and /healthz");
}

troth_result http_start(struct call *call, const char *address, struct monitor *monitor)
{
    troth_result result = address_listen(call, address, &listener);
    if (result != TROTH_OK)
        return result;
    server = MHD_start_daemon(MHD_USE_AUTO_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL, NULL, answer, monitor,
                              MHD_OPTION_LISTEN_SOCKET, listener.fd, MHD_OPTION_CONNECTION_LIMIT,
                              (unsigned)MOST_CONNECTIONS, MHD_OPTION_CONNECTION_TIMEOUT,
                              (unsigned)IDLE_TIMEOUT_S, MHD_OPTION_END);
    if (server == NULL) {
        close(listener.fd);
        return call_fail(call, TROTH_ESYSTEM, "cannot start serving; check the limits on threads and files");
    }
    log_line(TROTH_LOG_INFO, "serving %s", listener.url);
    if (!listener.is_loopback)
        log_line(TROTH_LOG_WARNING,
                 "whoever can reach that address can read it: it has no password and no TLS");
    return TROTH_OK;
}

void http_stop(void)
{
    if (server != NULL)
        MHD_stop_daemon(server); /* Closes the socket. */
}
