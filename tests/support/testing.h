/* testing.h - cmocka, with the headers that it needs before it, and a few assertions. */
#ifndef TROTH_TESTS_TESTING_H
#define TROTH_TESTS_TESTING_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#define assert_contains(text, part)                             \
    do {                                                        \
        const char *whole_text = (text);                        \
        if (strstr(whole_text, part) == NULL)                   \
            fail_msg("\"%s\" is not in: %s", part, whole_text); \
    } while (0)

/* Asserts a troth_result, showing the error's message if it is another. */
#define assert_result(call, expected, err)                                      \
    do {                                                                        \
        int actual_result = (int)(call);                                        \
        if (actual_result != (int)(expected))                                   \
            fail_msg("%s gave %d, not %s: %s", #call, actual_result, #expected, \
                     actual_result == 0 ? "" : (err)->message);                 \
    } while (0)

/* Polls until `condition` holds, and fails if it does not within `limit_ms`. */
#define assert_eventually(condition, limit_ms)                                        \
    do {                                                                              \
        int64_t give_up_ms = test_now_ms() + (limit_ms);                              \
        while (!(condition)) {                                                        \
            if (test_now_ms() > give_up_ms)                                           \
                fail_msg("still false after %d ms: %s", (int)(limit_ms), #condition); \
            test_sleep_ms(10);                                                        \
        }                                                                             \
    } while (0)

int64_t test_now_ms(void);
void test_sleep_ms(int64_t duration_ms);

/* A formatted string that lasts for the next 31 calls on this thread. */
__attribute__((format(printf, 1, 2))) const char *text(const char *format, ...);
__attribute__((format(printf, 1, 0))) const char *vtext(const char *format, va_list args);

/* In a function whose last named parameter is `format`: set `result` to the text() of its arguments. */
#define FORMAT_TEXT(result, format)     \
    do {                                \
        va_list args;                   \
        va_start(args, format);         \
        (result) = vtext(format, args); \
        va_end(args);                   \
    } while (0)

/* Run a shell command and return its exit status, or 128 plus its signal. `output` has both streams. */
struct shell {
    int status;
    char output[16384];
};
__attribute__((format(printf, 2, 3))) int shell_run(struct shell *shell, const char *format, ...);

enum { SCRATCH_PATH_SIZE = 256 };
void scratch_create(char path[SCRATCH_PATH_SIZE]);
void scratch_remove(const char *path);
void write_file(const char *path, const char *contents);

#endif
