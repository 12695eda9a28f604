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

struct candidate {
    int fd;
    bool ruled_out;
    bool was_active;
};

struct search {
    int poller;
    struct array candidates;
};

/* An idle socket is writable, so with EPOLLOUT it is reported even if what arrived has been read since. */
static bool add_candidate(struct search *search, int fd)
{
    int type = 0;
    if (getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type}) != 0 || type != SOCK_STREAM)
        return true;
    struct epoll_event event = {EPOLLIN | EPOLLOUT | EPOLLET, {.u64 = search->candidates.count}};
    if (!array_append(&search->candidates, &(struct candidate){.fd = fd}, sizeof(struct candidate)))
        return false;
    /* Another thread may have closed it meanwhile. */
    return epoll_ctl(search->poller, EPOLL_CTL_ADD, fd, &event) == 0 || (errno != ENOMEM && errno != ENOSPC);
}

static bool list_candidates(struct search *search)
{
    DIR *directory = opendir("/proc/self/fd");
    bool listed = directory != NULL;
    for (const struct dirent *entry; listed && (entry = readdir(directory)) != NULL;)
        listed = entry->d_name[0] == '.' || add_candidate(search, (int)strtol(entry->d_name, NULL, 10));
    if (directory != NULL)
        closedir(directory);
    return listed;
}

/* Note which sockets have had an event since the last look. */
static void look(struct search *search)
{
    struct epoll_event events[64];
    struct candidate *candidates = search->candidates.items;
    for (size_t i = 0; i < search->candidates.count; i++)
        candidates[i].was_active = false;
    /* Events come in order, so this many include all that were waiting, however busy the process is. */
    for (size_t seen = 0; seen < search->candidates.count; seen += COUNT_OF(events)) {
        int count = epoll_wait(search->poller, events, (int)COUNT_OF(events), 0);
        for (int i = 0; i < count; i++)
            candidates[events[i].data.u64].was_active = true;
    }
}

/* Returns how many are left, and one of them in `*fd`. */
static size_t keep_those(struct search *search, bool active, int *fd)
{
    size_t left = 0;
    look(search);
    ARRAY_EACH (struct candidate, candidate, &search->candidates) {
        candidate->ruled_out |= candidate->was_active != active;
        if (!candidate->ruled_out) {
            *fd = candidate->fd;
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
    if (search.poller >= 0 && list_candidates(&search))
        fd = narrow(conn, &search, deadline_ms);
    else
        fault_errno(&conn->sql.base.fault, errno,
                    "cannot look for the ODBC driver's socket in /proc/self/fd");
    if (search.poller >= 0)
        close(search.poller);
    array_release(&search.candidates);
    return fd;
}
