/* endpoint.h - an HTTP server on loopback, with a thread for each connection. One runs at a time. */
#ifndef TROTH_TESTS_ENDPOINT_H
#define TROTH_TESTS_ENDPOINT_H

#include <stddef.h>

struct http_request {
    const char *path;
    const char *body; /* With a NUL after it. */
    size_t size;
    int client_port; /* Tells one connection from another. */
    struct MHD_Connection *connection;
};

struct http_reply {
    unsigned status;  /* 0 hangs up without an answer. */
    const char *body; /* Must outlast the endpoint. */
    size_t size;
    const char *location;
};

typedef struct http_reply endpoint_fn(const struct http_request *request);

/* Returns its port, after stopping the one before. With a PEM key and certificate, it speaks TLS. */
int endpoint_start(endpoint_fn *answer, const char *pem);
void endpoint_stop(void);

const char *http_header(const struct http_request *request, const char *name); /* Empty if there is none. */
#define COPY_HEADER(array, request, name) snprintf(array, sizeof(array), "%s", http_header(request, name))

#endif
