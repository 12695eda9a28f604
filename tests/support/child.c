#include "tests/support/child.h"

#include "tests/support/testing.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

pid_t child_fork(void)
{
    fflush(NULL);
    pid_t pid = fork();
    assert_true(pid >= 0);
    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        setenv("CMOCKA_TEST_ABORT", "1", 1); /* Or it would go on to run the remaining tests. */
    }
    return pid;
}

pid_t child_start(const char *format, ...)
{
    const char *command;
    FORMAT_TEXT(command, format);
    pid_t pid = child_fork();
    if (pid == 0) {
        execl("/bin/sh", "sh", "-c", command, (char *)NULL);
        _exit(127);
    }
    return pid;
}

static int wait_with(pid_t pid, int options)
{
    int status = -1;
    assert_int_equal(waitpid(pid, &status, options), pid);
    return status;
}

/* To kill(), 0 and -1 mean whole groups of processes. */
void child_signal(pid_t pid, int signal_number)
{
    assert_true(pid > 0);
    assert_int_equal(kill(pid, signal_number), 0);
}

int child_wait(pid_t pid)
{
    return wait_with(pid, WUNTRACED);
}

int child_kill(pid_t pid)
{
    child_signal(pid, SIGKILL);
    return wait_with(pid, 0);
}

void child_await_signal(pid_t pid, int signal_number)
{
    int status = child_wait(pid);
    if (WIFEXITED(status))
        fail_msg("the child exited with status %d", WEXITSTATUS(status));
    assert_int_equal(WIFSTOPPED(status) ? WSTOPSIG(status) : WTERMSIG(status), signal_number);
}

void child_dismiss(pid_t *pid, int signal_number)
{
    int status = -1;
    child_signal(*pid, signal_number);
    assert_eventually(waitpid(*pid, &status, WNOHANG) == *pid, 30000);
    *pid = 0;
    assert_int_equal(status, 0);
}

void *shared_memory(size_t size)
{
    void *memory =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    assert_true(memory != MAP_FAILED);
    return memory;
}
