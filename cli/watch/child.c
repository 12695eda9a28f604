#include "cli/watch/child.h"

#include "cli/service.h"
#include "xa/base/os.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { POLL_MS = 20 };

/* A file and not a pipe, so that a command which never reads cannot hold us up. Returns -1 on failure. */
static int open_input(const json_t *input)
{
    int fd = memfd_create("report", MFD_CLOEXEC);
    if (fd >= 0 && (json_dumpfd(input, fd, JSON_COMPACT | JSON_ENSURE_ASCII) != 0 ||
                    write(fd, "\n", 1) != 1 || lseek(fd, 0, SEEK_SET) != 0)) {
        close(fd);
        fd = -1;
    }
    return fd;
}

static void reset_signals(posix_spawnattr_t *attributes)
{
    sigset_t signals;
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(attributes, &signals);
    sigfillset(&signals);
    posix_spawnattr_setsigdefault(attributes, &signals);
}

/* Its output goes to standard error, because our own may be JSON. Returns an errno. */
static int spawn(pid_t *pid, const struct child *child, char *command, int input_fd)
{
    /* A first shell sets the variables, since setenv() is not safe beside other threads. */
    char script[] = "export TROTH_REASONS=\"$1\" TROTH_SUMMARY=\"$2\"; exec /bin/sh -c \"$3\" sh";
    char name[] = "sh";
    char *arguments[] = {name, (char[]){"-c"}, script, name, child->reasons, child->summary, command, NULL};
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    posix_spawn_file_actions_init(&files);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    reset_signals(&attributes);
    int errnum = ENOMEM;
    if (posix_spawn_file_actions_adddup2(&files, input_fd, STDIN_FILENO) == 0 &&
        posix_spawn_file_actions_adddup2(&files, STDERR_FILENO, STDOUT_FILENO) == 0 &&
        posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1) == 0)
        errnum = posix_spawn(pid, "/bin/sh", &files, &attributes, arguments, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    return errnum;
}

static bool await_end(const struct child *child, pid_t pid, struct fault *fault)
{
    int status;
    pid_t ended;
    int64_t deadline_ms = os_now_ms() + child->timeout_ms;
    while ((ended = waitpid(pid, &status, WNOHANG)) == 0 && os_now_ms() < deadline_ms && !service_stopping)
        os_sleep_ms(POLL_MS);
    if (ended < 0)
        return fault_errno(fault, errno, "cannot wait for it");
    if (ended == 0) {
        kill(-pid, SIGKILL);
        waitpid(pid, &status, 0);
        return fault_set(fault, FAULT_TRANSIENT, "it ran past --hook-timeout and was killed");
    }
    if (WIFSIGNALED(status))
        return fault_set(fault, FAULT_TRANSIENT, "it died of signal %d", WTERMSIG(status));
    return WEXITSTATUS(status) == 0 ||
           fault_set(fault, FAULT_TRANSIENT, "it exited with status %d", WEXITSTATUS(status));
}

bool child_run(const struct child *child, struct fault *fault)
{
    pid_t pid = 0;
    int input_fd = open_input(child->input);
    if (input_fd < 0)
        return fault_errno(fault, errno, "cannot hand it the report");
    char *command = strdup(child->command);
    int errnum = command == NULL ? ENOMEM : spawn(&pid, child, command, input_fd);
    free(command);
    close(input_fd);
    return errnum == 0 ? await_end(child, pid, fault) : fault_errno(fault, errnum, "cannot start /bin/sh");
}
