#include "drivers/mysql/quiet_pipe.h"

#include <time.h>

struct quiet_pipe quiet_pipe_start(bool needed)
{
    struct quiet_pipe quiet = {.active = false};
    sigset_t before;
    if (needed) {
        sigemptyset(&quiet.pipe);
        sigaddset(&quiet.pipe, SIGPIPE);
        pthread_sigmask(SIG_BLOCK, &quiet.pipe, &before);
        quiet.active = !sigismember(&before, SIGPIPE);
    }
    return quiet;
}

void quiet_pipe_end(const struct quiet_pipe *quiet, bool may_have_raised)
{
    if (quiet->active && may_have_raised)
        (void)sigtimedwait(&quiet->pipe, NULL, &(struct timespec){0});
    if (quiet->active)
        pthread_sigmask(SIG_UNBLOCK, &quiet->pipe, NULL);
}
