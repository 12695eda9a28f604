#include "tests/support/testing.h"

#include <ftw.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/vfs.h>
#include <sys/wait.h>
#include <time.h>

enum { TEXT_COUNT = 32, TEXT_SIZE = 4096 };

int64_t test_now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

void test_sleep_ms(int64_t duration_ms)
{
    nanosleep(&(struct timespec){duration_ms / 1000, duration_ms % 1000 * 1000000}, NULL);
}

const char *vtext(const char *format, va_list args)
{
    static _Thread_local char texts[TEXT_COUNT][TEXT_SIZE];
    static _Thread_local unsigned next;
    char *result = texts[next++ % TEXT_COUNT];
    int length = vsnprintf(result, TEXT_SIZE, format, args);
    assert_in_range(length, 0, TEXT_SIZE - 1);
    return result;
}

const char *text(const char *format, ...)
{
    const char *result;
    FORMAT_TEXT(result, format);
    return result;
}

int shell_run(struct shell *shell, const char *format, ...)
{
    char command[TEXT_SIZE];
    va_list args;
    va_start(args, format);
    vsnprintf(command, sizeof command, format, args);
    va_end(args);

    FILE *pipe = popen(text("exec 2>&1; %s", command), "re"); /* NOLINT(cert-env33-c): that is the point. */
    assert_non_null(pipe);
    shell->output[fread(shell->output, 1, sizeof shell->output - 1, pipe)] = '\0';
    while (fgetc(pipe) != EOF)
        continue;
    int status = pclose(pipe);
    shell->status = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
    return shell->status;
}

void scratch_create(char path[SCRATCH_PATH_SIZE])
{
    const char *parent = getenv("TMPDIR");
    struct statfs system;
    parent = parent == NULL ? "/tmp" : parent;
    if (statfs(parent, &system) == 0 && system.f_type == TMPFS_MAGIC) /* It may come to hold decisions. */
        parent = "/var/tmp";
    snprintf(path, SCRATCH_PATH_SIZE, "%s/troth-test.XXXXXX", parent);
    assert_non_null(mkdtemp(path));
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *position)
{
    (void)status, (void)type, (void)position;
    return remove(path);
}

void scratch_remove(const char *path)
{
    nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

void write_file(const char *path, const char *contents)
{
    FILE *file = fopen(path, "we");
    assert_non_null(file);
    fputs(contents, file);
    assert_int_equal(fclose(file), 0);
}
