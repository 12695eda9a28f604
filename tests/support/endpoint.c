#include "tests/support/endpoint.h"

#include "tests/support/loopback.h"
#include "tests/support/testing.h"

#include <microhttpd.h>
#include <stdio.h>
#include <stdlib.h>

static struct MHD_Daemon *server;
static endpoint_fn *answer_request;

struct upload {
    FILE *stream;
    char *bytes;
    size_t size;
};

const char *http_header(const struct http_request *request, const char *name)
{
    const char *value = MHD_lookup_connection_value(request->connection, MHD_HEADER_KIND, name);
    return value == NULL ? "" : value;
}

static enum MHD_Result respond(struct MHD_Connection *connection, const char *path, struct upload *upload)
{
    struct sockaddr_in peer;
    memcpy(&peer, MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CLIENT_ADDRESS)->client_addr,
           sizeof peer);
    fflush(upload->stream);
    struct http_reply reply = answer_request(
        &(struct http_request){path, upload->bytes, upload->size, ntohs(peer.sin_port), connection});
    if (reply.status == 0)
        return MHD_NO;
    const struct MHD_IoVec body = {reply.body, reply.size};
    struct MHD_Response *response = MHD_create_response_from_iovec(&body, 1, NULL, NULL);
    if (reply.location != NULL)
        MHD_add_response_header(response, "Location", reply.location);
    enum MHD_Result result = MHD_queue_response(connection, reply.status, response);
    MHD_destroy_response(response);
    return result;
}

/* Called for the headers, for each part of the body, and once more at its end. */
static enum MHD_Result on_request(void *unused, struct MHD_Connection *connection, const char *path,
                                  const char *method, const char *version, const char *part, size_t *size,
                                  void **state)
{
    (void)unused, (void)method, (void)version;
    struct upload *upload = *state;
    if (upload == NULL) {
        *state = upload = calloc(1, sizeof *upload);
        upload->stream = open_memstream(&upload->bytes, &upload->size);
    } else if (*size > 0) {
        *size -= fwrite(part, 1, *size, upload->stream);
    } else {
        return respond(connection, path, upload);
    }
    return MHD_YES;
}

static void on_completion(void *unused, struct MHD_Connection *connection, void **state,
                          enum MHD_RequestTerminationCode reason)
{
    (void)unused, (void)connection, (void)reason;
    struct upload *upload = *state;
    if (upload == NULL)
        return;
    fclose(upload->stream);
    free(upload->bytes);
    free(upload);
}

int endpoint_start(endpoint_fn *answer, const char *pem)
{
    int port;
    unsigned flags = MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | (pem ? MHD_USE_TLS : 0);
    endpoint_stop();
    answer_request = answer;
    server = MHD_start_daemon(flags, 0, NULL, NULL, on_request, NULL, MHD_OPTION_LISTEN_SOCKET,
                              loopback_listen(&port), MHD_OPTION_NOTIFY_COMPLETED, on_completion, NULL,
                              pem ? MHD_OPTION_HTTPS_MEM_KEY : MHD_OPTION_END, pem, MHD_OPTION_HTTPS_MEM_CERT,
                              pem, MHD_OPTION_END);
    assert_non_null(server);
    return port;
}

void endpoint_stop(void)
{
    if (server != NULL)
        MHD_stop_daemon(server);
    server = NULL;
}
