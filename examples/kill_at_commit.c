/*
 * Preloaded by scripts/demo. It kills its process with SIGKILL just as the second phase is about to leave
 * for a database: the decision is durable, and no prepared branch has heard of it. With FREEZE_AT_COMMIT
 * set, it stops the process instead.
 */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

__attribute__((visibility("default"))) ssize_t send(int fd, const void *buf, size_t n, int flags)
{
    static const char *const commits[] = {"COMMIT PREPARED", "XA COMMIT"};
    for (size_t i = 0; i < sizeof commits / sizeof commits[0]; i++) {
        if (memmem(buf, n, commits[i], strlen(commits[i])) != NULL)
            raise(getenv("FREEZE_AT_COMMIT") != NULL ? SIGSTOP : SIGKILL);
    }
    return sendto(fd, buf, n, flags, NULL, 0);
}
