#undef _FORTIFY_SOURCE /* It would define recv() inline. */
#include "tests/support/intercept.h"

#include <errno.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#define INTERPOSED __attribute__((visibility("default")))

static intercept_fn *_Atomic current_hook;

void intercept_set(intercept_fn *hook)
{
    current_hook = hook;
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
