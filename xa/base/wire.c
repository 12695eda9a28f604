#include "xa/base/wire.h"

#include "xa/base/os.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    TICK_MS = 100,
    /* A slow server can use up the deadline of the next one, whose reply must still be read. */
    LEAST_WAIT_MS = 100,
};

static struct os_lock lock;
static struct wire *wires;
static bool timer_running;

static void *cut_overdue_wires(void *unused)
{
    os_lock(&lock);
    while (wires != NULL) {
        int64_t now = os_now_ms();
        for (struct wire *wire = wires; wire != NULL; wire = wire->next) {
            int64_t deadline = wire->deadline_ms;
            if (deadline == 0 || deadline > now)
                continue;
            wire->timed_out = true;
            shutdown(wire->fd, SHUT_RDWR);
        }
        os_wait(&lock, now + TICK_MS);
    }
    timer_running = false;
    os_unlock(&lock);
    return unused;
}

/* The caller holds the lock. */
static int start_timer(void)
{
    struct os_thread timer;
    int errnum = os_thread_start(&timer, cut_overdue_wires, NULL);
    timer_running = errnum == 0;
    if (timer_running)
        pthread_detach(timer.id);
    return errnum;
}

bool wire_attach(struct wire *wire, int library_fd, struct fault *fault)
{
    os_lock(&lock);
    assert(!wire->is_attached);
    int errnum = timer_running ? 0 : start_timer();
    int fd = errnum == 0 ? fcntl(library_fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1) : -1;
    if (fd >= 0) {
        (void)fcntl(library_fd, F_SETFD, FD_CLOEXEC); /* The MySQL clients leave it inheritable. */
        wire->fd = fd;
        wire->library_fd = library_fd;
        wire->deadline_ms = 0;
        wire->timed_out = false;
        wire->is_attached = true;
        wire->next = wires;
        wires = wire;
    } else if (errnum == 0) {
        errnum = errno;
    }
    os_unlock(&lock);
    return errnum == 0 || fault_errno(fault, errnum, "cannot watch the connection");
}

void wire_let_go(struct wire *wire)
{
    os_lock(&lock);
    if (wire->is_attached) {
        struct wire **link = &wires;
        while (*link != wire)
            link = &(*link)->next;
        *link = wire->next;
        wire->is_attached = false;
        close(wire->fd);
    }
    wire->fd = -1;
    os_unlock(&lock);
}

static void shut(struct wire *wire, int direction)
{
    os_lock(&lock);
    if (wire->is_attached)
        shutdown(wire->fd, direction);
    os_unlock(&lock);
}

void wire_cut(struct wire *wire)
{
    shut(wire, SHUT_RDWR);
}

void wire_detach(struct wire *wire)
{
    wire_cut(wire);
    wire_let_go(wire);
}

void wire_stop_sending(struct wire *wire)
{
    shut(wire, SHUT_WR);
}

void wire_arm(struct wire *wire, int64_t deadline_ms)
{
    int64_t soonest = os_now_ms() + LEAST_WAIT_MS;
    atomic_store_explicit(&wire->deadline_ms, GREATER(deadline_ms, soonest), memory_order_relaxed);
}

void wire_disarm(struct wire *wire)
{
    atomic_store_explicit(&wire->deadline_ms, 0, memory_order_relaxed);
}

bool wire_is_hung_up(const struct wire *wire)
{
    struct pollfd socket = {.fd = wire->fd, .events = POLLRDHUP};
    return poll(&socket, 1, 0) > 0;
}

void wire_cork(const struct wire *wire, bool corked)
{
    (void)setsockopt(wire->fd, IPPROTO_TCP, TCP_CORK, &(int){corked}, sizeof(int));
}

void wire_keep_alive(const struct wire *wire)
{
    /* These fail on a Unix socket, which needs none. */
    (void)setsockopt(wire->fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    (void)setsockopt(wire->fd, IPPROTO_TCP, TCP_KEEPIDLE, &(int){KEEPALIVE_IDLE_S}, sizeof(int));
    (void)setsockopt(wire->fd, IPPROTO_TCP, TCP_KEEPINTVL, &(int){KEEPALIVE_INTERVAL_S}, sizeof(int));
    (void)setsockopt(wire->fd, IPPROTO_TCP, TCP_KEEPCNT, &(int){KEEPALIVE_COUNT}, sizeof(int));
}

static bool same_socket(int a, int b)
{
    struct stat first;
    struct stat second;
    return fstat(a, &first) == 0 && fstat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

static void hold_wires(void)
{
    os_lock(&lock);
}

static void release_wires(void)
{
    os_unlock(&lock);
}

/*
 * A child that kept the sockets would keep a dead parent's sessions, and their locks, alive. The library's
 * descriptor stays taken, by a file that refuses writes, so an inherited handle fails and harms nothing.
 */
static void drop_wires_in_child(void)
{
    for (struct wire *wire = wires; wire != NULL; wire = wire->next) {
        bool library_has_it = same_socket(wire->fd, wire->library_fd);
        close(wire->fd);
        wire->is_attached = false;
        int dead = library_has_it ? open("/dev/null", O_RDONLY | O_CLOEXEC) : -1;
        if (dead >= 0) {
            dup3(dead, wire->library_fd, O_CLOEXEC);
            close(dead);
        }
    }
    wires = NULL;
    timer_running = false;
    os_unlock(&lock);
    os_lock_init(&lock);
}

__attribute__((constructor)) static void set_up(void)
{
    os_lock_init(&lock);
    pthread_atfork(hold_wires, release_wires, drop_wires_in_child);
}
