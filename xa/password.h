/* password.h - a password that is fetched for each login, so that it can change while the program runs. */
#ifndef TROTH_XA_PASSWORD_H
#define TROTH_XA_PASSWORD_H

#include "xa/base/buffer.h"
#include "xa/base/fault.h"

enum { PASSWORD_SIZE = 16384 }; /* With its NUL. A cloud's access token can take several KiB. */

#define PASSWORD_FILE_KEY "password_file"

/* How to reach the application's callback. Zeroed, there is none. */
struct troth_config;
struct password_callback {
    bool (*ask)(const struct troth_config *config, const char *name, char *password, size_t size);
    const struct troth_config *config;
    const char *name;
};

struct password {
    struct password_callback callback;
    struct buffer path; /* Empty if there is no file. */
    struct buffer text; /* As last fetched. Empty if neither the callback nor a file gave one. */
    bool is_from_file;
};

/* Fetch from the file at `path` from now on. NULL changes nothing. */
bool password_use_file(struct password *password, const char *path, struct fault *fault);
/* The same for the file that `url` names, if any. The parameter is removed from the URL. */
bool password_take_file(struct password *password, struct buffer *url, struct fault *fault);

/* Ask the callback, and read the file if that gives none. */
bool password_fetch(struct password *password, struct fault *fault);
/* What was last fetched, or else `otherwise`. */
const char *password_or(const struct password *password, const char *otherwise);
/* After a refused login, add to `fault` where the password came from, and whether it may be rotating. */
void password_explain_refusal(const struct password *password, struct fault *fault);
void password_release(struct password *password);

#endif
