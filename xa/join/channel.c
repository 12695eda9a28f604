#include "xa/join/channel.h"

#include "xa/base/os.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

/* Raise the version when a message, or a driver's join_state, changes. */
enum { MESSAGE_VERSION = 2, SOCKET_FLAGS = SOCK_CLOEXEC | SOCK_NONBLOCK };

union fd_space {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
};

static struct os_lock lock; /* Held while a descriptor is made, so that no fork comes before it is listed. */
static struct array open_fds;

static int listed(int fd)
{
    if (fd < 0 || array_append(&open_fds, &fd, sizeof fd))
        return fd;
    close(fd);
    errno = ENOMEM;
    return -1;
}

static int list_and_unlock(int fd)
{
    fd = listed(fd);
    os_unlock(&lock);
    return fd;
}

void channel_close(int *fd)
{
    if (*fd < 0)
        return;
    os_lock(&lock);
    const int *found = array_find(&open_fds, fd, sizeof *fd, sizeof *fd);
    if (found != NULL) {
        array_remove(&open_fds, found, sizeof *fd);
        close(*fd);
    }
    os_unlock(&lock);
    *fd = -1;
}

static int give_up(int fd, int errnum)
{
    channel_close(&fd);
    errno = errnum;
    return -1;
}

static int open_socket(const char *name, int type, bool listens)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    size_t length = strnlen(name, sizeof address.sun_path - 1);
    memcpy(address.sun_path, name, length);
    if (name[0] == '@')
        address.sun_path[0] = '\0';
    socklen_t size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + length);

    os_lock(&lock);
    int fd = list_and_unlock(socket(AF_UNIX, type | SOCKET_FLAGS, 0));
    if (fd < 0)
        return -1;
    bool done = listens ? bind(fd, (struct sockaddr *)&address, size) == 0 && listen(fd, SOMAXCONN) == 0
                        : connect(fd, (struct sockaddr *)&address, size) == 0;
    return done ? fd : give_up(fd, errno);
}

static int if_same_user(int fd)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    if (fd < 0 || (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == geteuid()))
        return fd;
    return give_up(fd, EACCES);
}

int channel_listen(const char *name, int type)
{
    return open_socket(name, type, true);
}

int channel_connect(const char *name)
{
    return if_same_user(open_socket(name, SOCK_SEQPACKET, false));
}

int channel_accept(int listener)
{
    os_lock(&lock);
    return if_same_user(list_and_unlock(accept4(listener, NULL, NULL, SOCKET_FLAGS)));
}

bool channel_pair(int type, int pair[2])
{
    os_lock(&lock);
    bool made = socketpair(AF_UNIX, type | SOCKET_FLAGS, 0, pair) == 0;
    pair[0] = listed(made ? pair[0] : -1);
    pair[1] = list_and_unlock(made ? pair[1] : -1);
    if (pair[0] >= 0 && pair[1] >= 0)
        return true;
    pair[0] = give_up(pair[0], errno);
    pair[1] = give_up(pair[1], errno);
    return false;
}

int channel_copy(int fd)
{
    os_lock(&lock);
    return list_and_unlock(fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
}

bool channel_list(const char *prefix, const char *suffix, struct array *names)
{
    FILE *table = fopen("/proc/net/unix", "re");
    if (table == NULL)
        return errno != ENOMEM;
    bool added = true;
    for (char line[256]; added && fgets(line, sizeof line, table) != NULL;) {
        const char *start = strstr(line, prefix);
        const char *end = start == NULL ? NULL : strstr(start, suffix);
        if (end == NULL)
            continue;
        char name[JOIN_NAME_SIZE] = "";
        (void)snprintf(name, sizeof name, "%.*s", (int)(end - start), start);
        added = array_append(names, name, sizeof name);
    }
    (void)fclose(table);
    return added;
}

bool channel_wait(int fd, short events, int64_t deadline_ms)
{
    int ready;
    do {
        int64_t left_ms = deadline_ms - os_now_ms();
        ready = poll(&(struct pollfd){.fd = fd, .events = events}, 1, (int)GREATER(0, left_ms));
    } while (ready < 0 && errno == EINTR);
    return ready > 0;
}

bool channel_send(int fd, struct message *message, int passed_fd)
{
    union fd_space space = {.bytes = {0}};
    struct msghdr header = {.msg_iov = &(struct iovec){message, sizeof *message}, .msg_iovlen = 1};
    message->version = MESSAGE_VERSION;
    if (passed_fd >= 0) {
        space.header.cmsg_len = CMSG_LEN(sizeof passed_fd);
        space.header.cmsg_level = SOL_SOCKET;
        space.header.cmsg_type = SCM_RIGHTS;
        memcpy(CMSG_DATA(&space.header), &passed_fd, sizeof passed_fd);
        header.msg_control = &space;
        header.msg_controllen = sizeof space;
    }
    return sendmsg(fd, &header, MSG_NOSIGNAL) == sizeof *message;
}

enum receipt channel_receive(int fd, struct message *message, int *passed_fd)
{
    union fd_space space;
    struct msghdr header = {.msg_iov = &(struct iovec){message, sizeof *message},
                            .msg_iovlen = 1,
                            .msg_control = &space,
                            .msg_controllen = passed_fd == NULL ? 0 : sizeof space};
    os_lock(&lock);
    ssize_t size = recvmsg(fd, &header, MSG_CMSG_CLOEXEC);
    bool is_early = size < 0 && errno == EAGAIN;
    if (passed_fd != NULL && size > 0 && CMSG_FIRSTHDR(&header) != NULL) {
        memcpy(passed_fd, CMSG_DATA(&space.header), sizeof *passed_fd);
        *passed_fd = listed(*passed_fd);
    }
    os_unlock(&lock);
    if (is_early)
        return NOT_YET;
    return size == sizeof *message && message->version == MESSAGE_VERSION ? RECEIVED : HUNG_UP;
}

enum receipt channel_ask(int fd, struct message *message, int *passed_fd, int64_t deadline_ms)
{
    if (!channel_send(fd, message, -1))
        return HUNG_UP;
    return channel_wait(fd, POLLIN, deadline_ms) ? channel_receive(fd, message, passed_fd) : NOT_YET;
}

bool channel_read(int fd, void *bytes, size_t size, int64_t deadline_ms)
{
    for (size_t done = 0; done < size;) {
        ssize_t count =
            channel_wait(fd, POLLIN, deadline_ms) ? read(fd, (char *)bytes + done, size - done) : 0;
        if (count <= 0)
            return false;
        done += (size_t)count;
    }
    return true;
}

bool channel_write(int fd, const struct buffer *bytes)
{
    return !bytes->failed && send(fd, bytes->data, bytes->size, MSG_NOSIGNAL) == (ssize_t)bytes->size;
}

static void hold_fds(void)
{
    os_lock(&lock);
}

static void release_fds(void)
{
    os_unlock(&lock);
}

static void close_fds_in_child(void)
{
    ARRAY_EACH (const int, fd, &open_fds)
        close(*fd);
    open_fds.count = 0;
    os_unlock(&lock);
}

__attribute__((constructor)) static void set_up(void)
{
    os_lock_init(&lock);
    pthread_atfork(hold_fds, release_fds, close_fds_in_child);
}
