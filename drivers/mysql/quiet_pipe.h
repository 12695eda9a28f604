/* quiet_pipe.h - holds back SIGPIPE on this thread while the library writes. */
#ifndef TROTH_DRIVERS_MYSQL_QUIET_PIPE_H
#define TROTH_DRIVERS_MYSQL_QUIET_PIPE_H

#include <signal.h>
#include <stdbool.h>

struct quiet_pipe {
    bool active;
    sigset_t pipe;
};

struct quiet_pipe quiet_pipe_start(bool needed);
void quiet_pipe_end(const struct quiet_pipe *quiet, bool may_have_raised);

#endif
