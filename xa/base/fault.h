/* fault.h - why something failed, for a person and for code, and whether trying again can help. */
#ifndef TROTH_BASE_FAULT_H
#define TROTH_BASE_FAULT_H

#include "xa/base/macros.h"

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>

enum fault_kind {
    FAULT_PERMANENT, /* The same attempt would fail again. */
    FAULT_TRANSIENT, /* A server, the disk or memory may come back. */
    FAULT_CONFLICT,  /* Another transaction won; an immediate retry is right. */
};

/* Each has its namesake in troth_cause. */
enum fault_cause {
    CAUSE_OTHER,
    CAUSE_DUPLICATE_KEY,
    CAUSE_FOREIGN_KEY,
    CAUSE_CHECK,
    CAUSE_NOT_NULL,
    CAUSE_WRONG_COUNT,
    CAUSE_DEADLOCK,
    CAUSE_SERIALIZATION,
    CAUSE_LOCK_TIMEOUT,
    CAUSE_TIMEOUT,
    CAUSE_UNREACHABLE,
    CAUSE_CANCELLED,
};

/* What code can read. Setting a fault zeroes it, so fill it in afterwards. */
struct fault_detail {
    enum fault_cause cause;
    unsigned number; /* MySQL's error number. */
    char sqlstate[6];
    bool may_be_rotation; /* A login was refused, and its password comes from a file or a callback. */
};

struct fault {
    enum fault_kind kind;
    struct fault_detail detail;
    char text[768]; /* One line, with no control characters. */
};

/* These return false, so that a failing function can end with `return fault_set(...)`. */
PRINTF_LIKE(3, 4) bool fault_set(struct fault *fault, enum fault_kind kind, const char *format, ...);
PRINTF_LIKE(3, 4) bool fault_errno(struct fault *fault, int errnum, const char *format, ...);
PRINTF_LIKE(3, 0)
bool fault_vset(struct fault *fault, enum fault_kind kind, const char *format, va_list args);
/* Give `from` new words, keeping its kind and detail. It may be `fault` itself. */
PRINTF_LIKE(3, 4) bool fault_reword(struct fault *fault, const struct fault *from, const char *format, ...);
bool fault_no_memory(struct fault *fault);
int fault_refuse(struct fault *fault, int code, const char *reason); /* A permanent one. Returns `code`. */

/* Format one line that is safe for a terminal or a log. The arguments may point into `line`. */
PRINTF_LIKE(3, 0) void line_vformat(char *line, size_t size, const char *format, va_list args);
PRINTF_LIKE(3, 4) void line_format(char *line, size_t size, const char *format, ...);

#endif
