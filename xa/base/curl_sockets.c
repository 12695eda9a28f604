#include "xa/base/curl_sockets.h"

#include "xa/base/array.h"
#include "xa/base/os.h"

#include <unistd.h>

static struct os_lock lock;
static struct array sockets; /* Of int. */

curl_socket_t sockets_open(void *unused, curlsocktype purpose, struct curl_sockaddr *address)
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

int sockets_close(void *unused, curl_socket_t fd)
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
