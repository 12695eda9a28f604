/* child.h - processes that a test starts. None outlives the thread that started it, however the test ends. */
#ifndef TROTH_TESTS_CHILD_H
#define TROTH_TESTS_CHILD_H

#include <signal.h>
#include <sys/types.h>

/* Returns 0 in the child, where a failed assertion aborts. */
pid_t child_fork(void);
/* Run a shell command in the background. Have it `exec` the program that signals are meant for. */
__attribute__((format(printf, 1, 2))) pid_t child_start(const char *format, ...);

/* These two return the wait status, which is 0 after a clean exit. */
int child_wait(pid_t pid); /* Until it ends or stops. */
void child_signal(pid_t pid, int signal_number);
int child_kill(pid_t pid); /* SIGKILL, unless it had ended already. */

/* Wait, and assert that this signal has stopped or ended it. */
void child_await_signal(pid_t pid, int signal_number);
/* Send the signal, and assert that it exits cleanly within 30 s. Sets `*pid` to 0 once it is gone. */
void child_dismiss(pid_t *pid, int signal_number);

/* Zeroed memory that later children share with this process. It is never released. */
void *shared_memory(size_t size);

#endif
