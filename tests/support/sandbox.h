/* sandbox.h - scripts/sandbox, on the directory $TROTH_SANDBOX. Without that a test fails. */
#ifndef TROTH_TESTS_SANDBOX_H
#define TROTH_TESTS_SANDBOX_H

const char *sandbox_directory(void);

/* Run it with these arguments, as a shell reads them, and assert success. Gives a text() of its first line.
 */
__attribute__((format(printf, 1, 2))) const char *sandbox_run(const char *format, ...);

/* Point $TROTH_SANDBOX at a new, empty directory. "down" removes it. */
void sandbox_use_another(void);

#endif
