#undef _FORTIFY_SOURCE /* It would define recv() inline. */
#include "tests/support/intercept.h"

#include <errno.h>
#include <signal.h>
#include <stdbool.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#define INTERPOSED __attribute__((visibility("default")))

static intercept_fn *_Atomic current_hook;

void intercept_set(intercept_fn *hook)
{
    current_hook = hook;
}

static bool starts_with(const char *bytes, size_t size, const char *start)
{
    return size >= strlen(start) && memcmp(bytes, start, strlen(start)) == 0;
}

/* MySQL takes round trips to set up a statement. Dying after one of those is the same as dying before it. */
static bool only_sets_up(const struct call *call)
{
    enum { HEADER_SIZE = 4, SQL_OFFSET = 5 };
    const unsigned char *packet = call->data;
    if (call->size <= SQL_OFFSET || packet[0] + 256U * packet[1] != call->size - HEADER_SIZE)
        return false;
    const char *sql = (const char *)packet + SQL_OFFSET;
    size_t size = call->size - SQL_OFFSET;
    return memchr(sql, ';', size) == NULL &&
           (starts_with(sql, size, "SET @troth_") || starts_with(sql, size, "PREPARE troth_"));
}

static _Thread_local int calls_left = -1;

/* Just after one call is also just before the next. */
static int die_when_due(const struct call *call)
{
    bool counts = call->kind == CALL_PWRITE || (call->kind == CALL_SEND && !only_sets_up(call));
    if (counts && call->moment == AFTER_CALL && calls_left >= 0 && calls_left-- == 0)
        raise(SIGKILL);
    return 0;
}

void intercept_die_after(int fatal_call)
{
    calls_left = fatal_call;
    intercept_set(die_when_due);
}

static int consult(const struct call *call)
{
    intercept_fn *hook = current_hook;
    return hook == NULL ? 0 : hook(call);
}

static ssize_t fail_with(int errnum)
{
    errno = errnum;
    return -1;
}

static ssize_t conclude(struct call *call, ssize_t result)
{
    int own_errnum = errno;
    call->moment = AFTER_CALL;
    int errnum = consult(call);
    errno = own_errnum;
    return errnum != 0 ? fail_with(errnum) : result;
}

INTERPOSED ssize_t send(int fd, const void *buf, size_t n, int flags)
{
    struct call call = {CALL_SEND, BEFORE_CALL, fd, buf, n};
    int errnum = consult(&call);
    return errnum != 0 ? fail_with(errnum) : conclude(&call, sendto(fd, buf, n, flags, NULL, 0));
}

INTERPOSED ssize_t recv(int fd, void *buf, size_t n, int flags)
{
    struct call call = {CALL_RECV, BEFORE_CALL, fd, NULL, 0};
    int errnum = consult(&call);
    return errnum != 0 ? fail_with(errnum) : conclude(&call, recvfrom(fd, buf, n, flags, NULL, NULL));
}

INTERPOSED ssize_t pwrite(int fd, const void *buf, size_t n, off_t offset)
{
    struct call call = {CALL_PWRITE, BEFORE_CALL, fd, buf, n};
    int errnum = consult(&call);
    return errnum != 0 ? fail_with(errnum) : conclude(&call, syscall(SYS_pwrite64, fd, buf, n, offset));
}

INTERPOSED int fdatasync(int fildes)
{
    struct call call = {CALL_FDATASYNC, BEFORE_CALL, fildes, NULL, 0};
    int errnum = consult(&call);
    return (int)(errnum != 0 ? fail_with(errnum) : conclude(&call, syscall(SYS_fdatasync, fildes)));
}
