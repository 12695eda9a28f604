/*
 * socket.c - finds the socket under an ODBC connection, so that its waits can be bounded like any other's.
 *
 * ODBC does not tell. But the answer to a query must arrive on it, so every socket of the process is watched
 * while a query runs, and those that stayed silent are ruled out, until one is left. That holds through TLS,
 * NAT and Unix sockets alike. Watching reads nothing and changes nothing.
 */
#include "drivers/odbc/connection.h"

#include "xa/base/os.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

enum { LONGEST_PAUSE_MS = 4, ROUNDS_AFTER_PAUSE = 4 };

struct suspect {
    int fd;
    bool ruled_out;
    bool stirred;
};

struct search {
    int poller;
    struct array suspects;
};

/* An idle socket is writable, so with EPOLLOUT it is reported even if what arrived has been read since. */
static bool add_suspect(struct search *search, int fd)
{
    int type = 0;
    if (getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type}) != 0 || type != SOCK_STREAM)
        return true;
    struct epoll_event event = {EPOLLIN | EPOLLOUT | EPOLLET, {.u64 = search->suspects.count}};
    struct suspect *suspect = array_push(&search->suspects, sizeof *suspect);
    if (suspect == NULL)
        return false;
    *suspect = (struct suspect){.fd = fd};
    /* Another thread may have closed it meanwhile. */
    return epoll_ctl(search->poller, EPOLL_CTL_ADD, fd, &event) == 0 || (errno != ENOMEM && errno != ENOSPC);
}

static bool list_suspects(struct search *search)
{
    DIR *directory = opendir("/proc/self/fd");
    bool listed = directory != NULL;
    for (const struct dirent *entry; listed && (entry = readdir(directory)) != NULL;)
        listed = entry->d_name[0] == '.' || add_suspect(search, (int)strtol(entry->d_name, NULL, 10));
    if (directory != NULL)
        closedir(directory);
    return listed;
}

/* Mark those that have stirred since the last look. */
static void look(struct search *search)
{
    struct epoll_event events[64];
    struct suspect *suspects = search->suspects.items;
    for (size_t i = 0; i < search->suspects.count; i++)
        suspects[i].stirred = false;
    /* Events come in order, so this many include all that were waiting, however busy the process is. */
    for (size_t seen = 0; seen < search->suspects.count; seen += COUNT_OF(events)) {
        int count = epoll_wait(search->poller, events, (int)COUNT_OF(events), 0);
        for (int i = 0; i < count; i++)
            suspects[events[i].data.u64].stirred = true;
    }
}

/* Returns how many are left, and one of them in `*fd`. */
static size_t keep_those(struct search *search, bool that_stirred, int *fd)
{
    size_t left = 0;
    look(search);
    ARRAY_EACH (struct suspect, suspect, &search->suspects) {
        suspect->ruled_out |= suspect->stirred != that_stirred;
        if (!suspect->ruled_out) {
            *fd = suspect->fd;
            left++;
        }
    }
    return left;
}

static int narrow(struct odbc_conn *conn, struct search *search, int64_t deadline_ms)
{
    int fd = -1;
    int rounds_needed = 1;
    do {
        look(search);
        if (!odbc_run(conn, "SELECT 1")) {
            fault_set(&conn->sql.base.fault, FAULT_TRANSIENT, "cannot connect: %s", conn->reply.message);
            return -1;
        }
        size_t left = keep_those(search, true, &fd);
        if (left == 0)
            break;
        if (left == 1 && --rounds_needed == 0)
            return fd;
        if (left == 1)
            continue;
        /* A socket that is always busy shows itself while ours rests. A late wake-up could rule ours out
         * here, so the last one left must then keep in step with several more queries. */
        os_sleep_ms(1 + (int64_t)(os_random() % LONGEST_PAUSE_MS));
        (void)keep_those(search, false, &fd);
        rounds_needed = ROUNDS_AFTER_PAUSE;
    } while (os_now_ms() < deadline_ms);
    fault_set(&conn->sql.base.fault, FAULT_TRANSIENT,
              "cannot tell which socket the ODBC driver uses, so no wait on it could be bounded");
    return -1;
}

int odbc_find_socket(struct odbc_conn *conn, int64_t deadline_ms)
{
    struct search search = {.poller = epoll_create1(EPOLL_CLOEXEC)};
    int fd = -1;
    if (search.poller >= 0 && list_suspects(&search))
        fd = narrow(conn, &search, deadline_ms);
    else
        fault_errno(&conn->sql.base.fault, errno,
                    "cannot look for the ODBC driver's socket in /proc/self/fd");
    if (search.poller >= 0)
        close(search.poller);
    array_release(&search.suspects);
    return fd;
}
