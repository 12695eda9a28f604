#include "xa/base/transfer.h"

#include "xa/base/array.h"
#include "xa/base/fault.h"
#include "xa/base/os.h"

#include <stdlib.h>
#include <unistd.h>

enum { LONGEST_POLL_MS = 1000 };

static struct os_lock lock;
static struct array sockets; /* Of int. */

static curl_socket_t sockets_open(void *unused, curlsocktype purpose, struct curl_sockaddr *address)
{
    (void)unused, (void)purpose;
    os_lock(&lock);
    int fd = socket(address->family, address->socktype | SOCK_CLOEXEC, address->protocol);
    int *listed = fd < 0 ? NULL : array_push(&sockets, sizeof *listed);
    if (listed != NULL)
        *listed = fd;
    else if (fd >= 0)
        close(fd);
    os_unlock(&lock);
    return listed == NULL ? CURL_SOCKET_BAD : fd;
}

static int sockets_close(void *unused, curl_socket_t fd)
{
    (void)unused;
    os_lock(&lock);
    const int *listed = array_find(&sockets, &fd, sizeof fd, sizeof fd);
    if (listed != NULL)
        array_remove(&sockets, listed, sizeof *listed);
    int result = close(fd);
    os_unlock(&lock);
    return result;
}

static void hold_sockets(void)
{
    os_lock(&lock);
}

static void release_sockets(void)
{
    os_unlock(&lock);
}

/* Close them, or etcd would take a dead parent for alive. The child never uses the handles that own them. */
static void close_sockets_in_child(void)
{
    ARRAY_EACH (int, listed, &sockets)
        close(*listed);
    sockets.count = 0;
    os_unlock(&lock);
}

__attribute__((constructor)) static void set_up(void)
{
    os_lock_init(&lock);
    pthread_atfork(hold_sockets, release_sockets, close_sockets_in_child);
}

/* Left alone, libcurl sends a request again when a reused connection dies before the reply. */
/* NOLINTNEXTLINE(readability-non-const-parameter): libcurl gives the type. */
static int send_once(void *context, char *remote_ip, char *local_ip, int remote_port, int local_port)
{
    (void)remote_ip, (void)local_ip, (void)remote_port, (void)local_port;
    bool *sent = context;
    if (*sent)
        return CURL_PREREQFUNC_ABORT;
    *sent = true;
    return CURL_PREREQFUNC_OK;
}

static size_t collect(char *bytes, size_t one, size_t size, void *context)
{
    (void)one;
    struct transfer *transfer = context;
    struct http_result *result = &transfer->result;
    result->too_large = result->body.size + size > transfer->largest_reply;
    if (!result->too_large)
        buffer_add(&result->body, bytes, size);
    return result->too_large || result->body.failed ? 0 : size;
}

struct transfer *transfer_create(size_t largest_reply)
{
    struct transfer *transfer = calloc(1, sizeof *transfer);
    /* This is never undone, so that the application's curl_global_cleanup() cannot be the last one. */
    if (transfer == NULL || curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK ||
        (transfer->easy = curl_easy_init()) == NULL || (transfer->multi = curl_multi_init()) == NULL) {
        transfer_destroy(transfer);
        return NULL;
    }
    transfer->largest_reply = largest_reply;
    return transfer;
}

void transfer_destroy(struct transfer *transfer)
{
    if (transfer == NULL)
        return;
    transfer_abandon(transfer);
    curl_easy_cleanup(transfer->easy);
    curl_multi_cleanup(transfer->multi);
    curl_slist_free_all(transfer->headers);
    buffer_release(&transfer->result.body);
    free(transfer);
}

void transfer_begin(struct transfer *transfer, const char *url, const char *body, size_t size)
{
    transfer_abandon(transfer);
    curl_easy_reset(transfer->easy);
    curl_slist_free_all(transfer->headers);
    buffer_release(&transfer->result.body);
    *transfer = (struct transfer){
        .easy = transfer->easy, .multi = transfer->multi, .largest_reply = transfer->largest_reply};

    TRANSFER_SET(transfer, NOSIGNAL, 1L);
    TRANSFER_SET(transfer, QUICK_EXIT, 1L); /* Do not wait for a name lookup that hangs. */
    TRANSFER_SET(transfer, PROXY, "");
    TRANSFER_SET(transfer, TCP_KEEPALIVE, 1L);
    TRANSFER_SET(transfer, PROTOCOLS_STR, "http,https");
    TRANSFER_SET(transfer, HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    TRANSFER_SET(transfer, OPENSOCKETFUNCTION, sockets_open);
    TRANSFER_SET(transfer, CLOSESOCKETFUNCTION, sockets_close);
    TRANSFER_SET(transfer, PREREQFUNCTION, send_once);
    TRANSFER_SET(transfer, PREREQDATA, &transfer->result.sent);
    TRANSFER_SET(transfer, WRITEFUNCTION, collect);
    TRANSFER_SET(transfer, WRITEDATA, transfer);
    TRANSFER_SET(transfer, ERRORBUFFER, transfer->result.error);
    TRANSFER_SET(transfer, URL, url);
    if (body != NULL) {
        TRANSFER_SET(transfer, POSTFIELDSIZE_LARGE, (curl_off_t)size);
        TRANSFER_SET(transfer, COPYPOSTFIELDS, body);
    }
    transfer_add_header(transfer, "Expect:"); /* Send a large body without waiting for permission. */
}

void transfer_add_header(struct transfer *transfer, const char *format, ...)
{
    struct buffer line = {0};
    va_list args;
    va_start(args, format);
    buffer_vprintf(&line, format, args);
    va_end(args);
    struct curl_slist *longer = line.failed ? NULL : curl_slist_append(transfer->headers, line.data);
    buffer_release(&line);
    transfer->failed |= longer == NULL;
    if (longer != NULL)
        transfer->headers = longer;
    TRANSFER_SET(transfer, HTTPHEADER, transfer->headers);
}

bool transfer_start(struct transfer *transfer)
{
    transfer->running =
        !transfer->failed && curl_multi_add_handle(transfer->multi, transfer->easy) == CURLM_OK;
    return transfer->running;
}

static void finish(struct transfer *transfer, CURLcode code)
{
    struct http_result *result = &transfer->result;
    result->code = code;
    curl_easy_getinfo(transfer->easy, CURLINFO_RESPONSE_CODE, &result->status);
    if (code == CURLE_ABORTED_BY_CALLBACK) /* By send_once(). */
        line_format(result->error, sizeof result->error, "the connection was lost");
    else if (result->error[0] == '\0')
        line_format(result->error, sizeof result->error, "%s", curl_easy_strerror(code));
    curl_multi_remove_handle(transfer->multi, transfer->easy);
    transfer->running = false;
}

bool transfer_wait(struct transfer *transfer, int64_t until_ms)
{
    while (transfer->running) {
        int count = 0;
        CURLMcode code = curl_multi_perform(transfer->multi, &count);
        const CURLMsg *ended = curl_multi_info_read(transfer->multi, &count);
        int64_t left_ms = until_ms - os_now_ms();
        if (ended != NULL || code != CURLM_OK)
            finish(transfer, ended != NULL ? ended->data.result : CURLE_OUT_OF_MEMORY);
        else if (left_ms <= 0)
            return false;
        else
            curl_multi_poll(transfer->multi, NULL, 0, (int)LESSER(left_ms, LONGEST_POLL_MS), NULL);
    }
    return true;
}

void transfer_abandon(struct transfer *transfer)
{
    if (transfer->running)
        finish(transfer, CURLE_OPERATION_TIMEDOUT);
}
