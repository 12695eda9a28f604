#include "xa/base/fault.h"

#include <stdio.h>
#include <string.h>

enum { LONGEST_LINE = 2048 };

static bool is_blank(char c)
{
    return (unsigned char)c <= ' ' || c == 0x7f;
}

void line_vformat(char *line, size_t size, const char *format, va_list args)
{
    char raw[LONGEST_LINE];
    (void)vsnprintf(raw, sizeof raw, format, args);

    /* Servers' messages span lines and quote users' data, escape sequences included. */
    size_t length = 0;
    for (const char *c = raw; *c != '\0' && length + 1 < size; c++) {
        if (!is_blank(*c))
            line[length++] = *c;
        else if (length > 0 && line[length - 1] != ' ')
            line[length++] = ' ';
    }
    if (length > 0 && line[length - 1] == ' ')
        length--;
    line[length] = '\0';
}

void line_format(char *line, size_t size, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    line_vformat(line, size, format, args);
    va_end(args);
}

bool fault_vset(struct fault *fault, enum fault_kind kind, const char *format, va_list args)
{
    line_vformat(fault->text, sizeof fault->text, format, args);
    fault->kind = kind;
    fault->detail = (struct fault_detail){0};
    return false;
}

bool fault_set(struct fault *fault, enum fault_kind kind, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    fault_vset(fault, kind, format, args);
    va_end(args);
    return false;
}

bool fault_reword(struct fault *fault, const struct fault *from, const char *format, ...)
{
    struct fault_detail detail = from->detail;
    va_list args;
    va_start(args, format);
    fault_vset(fault, from->kind, format, args);
    va_end(args);
    fault->detail = detail;
    return false;
}

bool fault_errno(struct fault *fault, int errnum, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    line_vformat(fault->text, sizeof fault->text, format, args);
    va_end(args);

    char reason[128];
    return fault_set(fault, FAULT_TRANSIENT, "%s: %s", fault->text,
                     strerror_r(errnum, reason, sizeof reason));
}

bool fault_no_memory(struct fault *fault)
{
    return fault_set(fault, FAULT_TRANSIENT, "out of memory");
}

int fault_refuse(struct fault *fault, int code, const char *reason)
{
    fault_set(fault, FAULT_PERMANENT, "%s", reason);
    return code;
}
