#include "cli/command.h"

#include "xa/base/duration.h"

#include <pwd.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

const char *call_option(const struct call *call, const char *name)
{
    for (size_t i = call->option_count; i-- > 0;) {
        if (strcmp(call->options[i].name, name) == 0)
            return call->options[i].value;
    }
    return NULL;
}

troth_result call_fail(struct call *call, troth_result code, const char *format, ...)
{
    troth_error err = {.code = code}; /* The arguments may point into the old one. */
    va_list args;
    va_start(args, format);
    vsnprintf(err.message, sizeof err.message, format, args);
    va_end(args);
    call->err = err;
    return code;
}

bool read_count(struct call *call, const char *option, size_t most, size_t *count)
{
    const char *text = call_option(call, option);
    char *end;
    if (text == NULL)
        return true;
    *count = strtoul(text, &end, 10);
    if (*count > 0 && *count <= most && *end == '\0')
        return true;
    (void)call_fail(call, TROTH_EUSAGE, "--%s takes a number from 1 to %zu", option, most);
    return false;
}

bool read_time(struct call *call, const char *option, const char *otherwise, int64_t *ms)
{
    const char *text = call_option(call, option);
    *ms = duration_ms_of(text != NULL ? text : otherwise);
    if (*ms == 0)
        (void)call_fail(call, TROTH_EUSAGE, "--%s takes a time such as 500ms, 30s or 5m", option);
    return *ms != 0;
}

void name_user(char user[USER_SIZE])
{
    const struct passwd *account = getpwuid(getuid());
    const char *sudoer = getenv("SUDO_USER");
    int length = account != NULL ? snprintf(user, USER_SIZE, "%.32s", account->pw_name)
                                 : snprintf(user, USER_SIZE, "uid %u", getuid());
    if (sudoer != NULL)
        snprintf(user + length, USER_SIZE - (size_t)length, " (sudo by %.32s)", sudoer);
}

troth_result call_confirm(struct call *call)
{
    char answer[16] = "";
    if (call_option(call, "yes") != NULL)
        return TROTH_OK;
    if (!isatty(STDIN_FILENO))
        return call_fail(call, TROTH_EUSAGE,
                         "nothing was changed: there is no terminal to ask, so add --yes");
    fflush(stdout);
    fputs("Type yes to go ahead: ", stderr);
    if (fgets(answer, sizeof answer, stdin) != NULL && strcasecmp(answer, "yes\n") == 0)
        return TROTH_OK;
    return call_fail(call, TROTH_EUSAGE, "nothing was changed");
}
