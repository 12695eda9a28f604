#include "xa/trace.h"

#include "xa/base/fault.h"
#include "xa/xid.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <syslog.h>
#include <time.h>
#include <unistd.h>

/* Opened for each line, which suits log rotation and a rare event. */
static void append(const char *path, const char *line)
{
    char when[32];
    struct tm now;
    (void)strftime(when, sizeof when, "%FT%TZ", gmtime_r(&(time_t){time(NULL)}, &now));
    int fd = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NOCTTY, 0640);
    if (fd < 0) {
        syslog(LOG_WARNING, "%s", line);
        return;
    }
    (void)dprintf(fd, "%s [%d] %s\n", when, (int)getpid(), line);
    close(fd);
}

void trace_call(const char *call, int rmid, const XID *xid, int code, const char *text)
{
    const char *destination = secure_getenv("TROTH_XA_TRACE");
    char name[XID_TEXT_SIZE] = "";
    char line[1280];
    if (xid_is_valid(xid))
        xid_to_text(xid, name);
    line_format(line, sizeof line, "troth: %s(rmid %d%s%s) = %s: %s", call, rmid, *name ? ", " : "", name,
                xa_code_name(code), text);
    if (destination == NULL || destination[0] == '\0' || strcmp(destination, "syslog") == 0)
        syslog(LOG_WARNING, "%s", line);
    else if (strcmp(destination, "none") != 0)
        append(destination, line);
}
