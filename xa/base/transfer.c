#include "xa/base/transfer.h"

#include "xa/base/array.h"
#include "xa/base/os.h"

#include <unistd.h>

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
    ARRAY_EACH (int, listed, &sockets) {
        if (*listed == fd) {
            array_remove(&sockets, listed, sizeof *listed);
            break;
        }
    }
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

/* A child that kept them would keep a dead parent present. It never touches the handles that name them. */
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

#define SET(option, value) (curl_easy_setopt(easy, CURLOPT_##option, value) == CURLE_OK)

/* The count is never given back. Without it, the application's curl_global_cleanup() would be the last. */
CURL *transfer_new(void)
{
    return curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK ? curl_easy_init() : NULL;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): libcurl writes them. */
bool transfer_set_up(CURL *easy, bool *sent, char *error)
{
    /* QUICK_EXIT: a name lookup that hangs is left behind, not waited for. */
    return SET(NOSIGNAL, 1L) && SET(QUICK_EXIT, 1L) && SET(PROXY, "") && SET(TCP_KEEPALIVE, 1L) &&
           SET(PROTOCOLS_STR, "http,https") && SET(HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1) &&
           SET(OPENSOCKETFUNCTION, sockets_open) && SET(CLOSESOCKETFUNCTION, sockets_close) &&
           SET(PREREQFUNCTION, send_once) && SET(PREREQDATA, sent) && SET(ERRORBUFFER, error);
}
