#include "xa/password.h"

#include "xa/base/os.h"
#include "xa/url.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST_READS = 4, PAUSE_MS = 25 };

bool password_use_file(struct password *password, const char *path, struct fault *fault)
{
    if (path == NULL)
        return true;
    /* The value is not quoted, since it could be the password itself. */
    if (path[0] != '/')
        return fault_set(fault, FAULT_PERMANENT,
                         PASSWORD_FILE_KEY " in the URL must be an absolute path, such as /run/secrets/db");
    buffer_clear(&password->path);
    buffer_add_text(&password->path, path);
    return !password->path.failed || fault_no_memory(fault);
}

bool password_take_file(struct password *password, struct buffer *url, struct fault *fault)
{
    if (url->failed)
        return fault_no_memory(fault);
    struct buffer path = {0};
    url_remove_parameter(url, PASSWORD_FILE_KEY, &path);
    bool done = path.failed ? fault_no_memory(fault) : password_use_file(password, path.data, fault);
    buffer_release(&path);
    return done;
}

/* Read up to PASSWORD_SIZE bytes, and return 0 or an errno. It does not block, since a pipe could for ever.
 */
static int read_once(const char *path, char *bytes, size_t *size)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd < 0)
        return errno;
    ssize_t count = 1;
    for (*size = 0; *size < PASSWORD_SIZE && (count = read(fd, bytes + *size, PASSWORD_SIZE - *size)) > 0;)
        *size += (size_t)count;
    int errnum = count < 0 ? errno : 0;
    (void)close(fd);
    return errnum;
}

/* A file that is being replaced can be missing or empty for a moment, so those are tried again. */
static bool read_bytes(const char *path, char *bytes, size_t *size, struct fault *fault)
{
    int errnum = read_once(path, bytes, size);
    for (int reads = 1; reads < MOST_READS && (errnum == ENOENT || (errnum == 0 && *size == 0)); reads++) {
        os_sleep_ms(PAUSE_MS);
        errnum = read_once(path, bytes, size);
    }
    if (errnum == 0)
        return true;
    fault_errno(fault, errnum, "cannot read the password file %s", path);
    if (errnum == ENOENT || errnum == ENOTDIR || errnum == EISDIR || errnum == EACCES)
        fault_set(fault, FAULT_PERMANENT, "%s; check " PASSWORD_FILE_KEY " in the URL, and the file's mode",
                  fault->text);
    return false;
}

static bool refuse_file(const char *path, const char *flaw, struct fault *fault)
{
    return fault_set(fault, FAULT_PERMANENT,
                     "the password file %s %s; put only the password in it, as one line of UTF-8", path,
                     flaw);
}

/* Line ends and a byte-order mark are the editor's. Spaces stay, since a password may have them. */
static bool read_file(const char *path, char *text, struct fault *fault)
{
    size_t size = 0;
    if (!read_bytes(path, text, &size, fault))
        return false;
    if (size == PASSWORD_SIZE)
        return refuse_file(path, "has 16 KiB or more", fault);
    text[size] = '\0';
    if (strlen(text) < size)
        return refuse_file(path, "is UTF-16 or binary", fault);
    const char *start = text + byte_order_mark_size(text);
    start += strspn(start, "\r\n");
    size = strcspn(start, "\r\n");
    if (size == 0)
        return refuse_file(path, "is empty", fault);
    if (start[size + strspn(start + size, " \t\r\n")] != '\0')
        return refuse_file(path, "has more than one line", fault);
    memmove(text, start, size);
    text[size] = '\0';
    return true;
}

static bool ask(const struct password_callback *callback, char *text, struct fault *fault)
{
    if (callback->ask == NULL)
        return true;
    if (!callback->ask(callback->config, callback->name, text, PASSWORD_SIZE))
        return fault_set(fault, FAULT_TRANSIENT,
                         "the password callback failed; check the service that it gets passwords from");
    return strnlen(text, PASSWORD_SIZE) < PASSWORD_SIZE ||
           fault_set(fault, FAULT_PERMANENT, "the password callback's text has no end; finish it with a NUL");
}

bool password_fetch(struct password *password, struct fault *fault)
{
    buffer_release(&password->text);
    char *text = calloc(1, PASSWORD_SIZE);
    if (text == NULL)
        return fault_no_memory(fault);
    bool done = ask(&password->callback, text, fault);
    password->is_from_file = text[0] == '\0' && password->path.size > 0;
    done = done && (!password->is_from_file || read_file(password->path.data, text, fault));
    if (done && text[0] != '\0')
        buffer_add_text(&password->text, text);
    free(text);
    return done && (!password->text.failed || fault_no_memory(fault));
}

const char *password_or(const struct password *password, const char *otherwise)
{
    return password->text.size > 0 ? password->text.data : otherwise;
}

void password_explain_refusal(const struct password *password, struct fault *fault)
{
    const struct buffer *text = &password->text;
    bool is_from_file = password->is_from_file && text->size > 0;
    bool is_padded = is_from_file && (strchr(" \t\"'", text->data[0]) != NULL ||
                                      strchr(" \t", text->data[text->size - 1]) != NULL);
    if (is_from_file)
        fault_reword(
            fault, fault, "%s; the password came from %s%s", fault->text, password->path.data,
            is_padded
                ? ", whose line starts or ends with a space, a tab or a quote, which was sent as part of it"
                : "");
    fault->detail.may_be_rotation = password->path.size > 0 || text->size > 0;
}

void password_release(struct password *password)
{
    buffer_release(&password->path);
    buffer_release(&password->text);
}
