#include "cli/watch/child.h"

#include "xa/base/os.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { POLL_MS = 20 };

/* A file and not a pipe, so that a command which never reads cannot hold us up. Returns -1 on failure. */
static int open_input(const json_t *input)
{
    char *text = json_dumps(input, JSON_COMPACT | JSON_ENSURE_ASCII);
    int fd = text == NULL ? -1 : memfd_create("report", MFD_CLOEXEC);
    if (fd >= 0 && (dprintf(fd, "%s\n", text) < 0 || lseek(fd, 0, SEEK_SET) != 0)) {
        close(fd);
        fd = -1;
    }
    free(text);
    return fd;
}

static bool is_replaced(const char *entry, const struct variable *variables)
{
    for (; variables->name != NULL; variables++) {
        size_t length = strlen(variables->name);
        if (strncmp(entry, variables->name, length) == 0 && entry[length] == '=')
            return true;
    }
    return false;
}

static void free_environment(char **entries)
{
    for (char **entry = entries; entry != NULL && *entry != NULL; entry++)
        free(*entry);
    free((void *)entries);
}

/* A copy, since other threads read ours. */
static char **make_environment(const struct variable *variables)
{
    size_t most = 1;
    for (char **entry = environ; *entry != NULL; entry++)
        most++;
    for (const struct variable *variable = variables; variable->name != NULL; variable++)
        most++;
    char **entries = (char **)calloc(most, sizeof *entries);
    size_t count = 0;
    bool whole = entries != NULL;
    for (char **entry = environ; whole && *entry != NULL; entry++)
        whole = is_replaced(*entry, variables) || (entries[count++] = strdup(*entry)) != NULL;
    for (; whole && variables->name != NULL; variables++)
        whole = asprintf(&entries[count++], "%s=%s", variables->name, variables->value) >= 0;
    if (whole)
        return entries;
    if (count > 0)
        entries[count - 1] = NULL;
    free_environment(entries);
    return NULL;
}

static void reset_signals(posix_spawnattr_t *attributes)
{
    sigset_t signals;
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(attributes, &signals);
    sigfillset(&signals);
    posix_spawnattr_setsigdefault(attributes, &signals);
}

/* Its output goes to standard error, for ours may be JSON. Returns an errno. */
static int spawn(pid_t *pid, char *command, int input_fd, char **environment)
{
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
        errnum = posix_spawn(pid, "/bin/sh", &files, &attributes,
                             (char *[]){(char[]){"sh"}, (char[]){"-c"}, command, NULL}, environment);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    return errnum;
}

static bool start(const struct child *child, pid_t *pid, struct fault *fault)
{
    int input_fd = open_input(child->input);
    if (input_fd < 0)
        return fault_errno(fault, errno, "cannot hand it the report");
    char *command = strdup(child->command);
    char **environment = make_environment(child->variables);
    int errnum = command == NULL || environment == NULL ? ENOMEM : spawn(pid, command, input_fd, environment);
    free_environment(environment);
    free(command);
    close(input_fd);
    return errnum == 0 || fault_errno(fault, errnum, "cannot start /bin/sh");
}

static bool await_end(const struct child *child, pid_t pid, struct fault *fault)
{
    int status;
    pid_t ended;
    int64_t deadline_ms = os_now_ms() + child->timeout_ms;
    while ((ended = waitpid(pid, &status, WNOHANG)) == 0 && os_now_ms() < deadline_ms && !*child->stopping)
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
    return start(child, &pid, fault) && await_end(child, pid, fault);
}
