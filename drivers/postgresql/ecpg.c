#include "drivers/postgresql/ecpg.h"

#include "xa/password.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#define LIBRARY "libecpg.so.6"

enum { PLAIN_MODE = 0, INFORMIX_MODE = 1 };

static struct {
    bool (*connect)(int line, int mode, const char *target, const char *user, const char *password,
                    const char *name, int autocommit);
    bool (*disconnect)(int line, const char *name);
    bool (*deallocate_all)(int line, int mode, const char *name);
    bool (*set_default)(int line, const char *name);
    PGconn *(*get_handle)(const char *name);
} calls;
static _Atomic(PQnoticeReceiver) notice_receiver;

/* The library is never closed, so that it outlives the connections made through it. */
static void find_calls(void)
{
    void *library = dlopen(LIBRARY, RTLD_LAZY | RTLD_NOLOAD);
    *(void **)&calls.connect = dlsym(library, "ECPGconnect");
    *(void **)&calls.disconnect = dlsym(library, "ECPGdisconnect");
    *(void **)&calls.deallocate_all = dlsym(library, "ECPGdeallocate_all");
    *(void **)&calls.set_default = dlsym(library, "ECPGsetconn");
    *(void **)&calls.get_handle = dlsym(library, "ECPGget_PGconn");
}

bool ecpg_is_loaded(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    void *library = dlopen(LIBRARY, RTLD_LAZY | RTLD_NOLOAD);
    if (library == NULL)
        return false;
    pthread_once(&once, find_calls);
    dlclose(library);
    return true;
}

struct login {
    struct buffer target;
    const char *user;
    const char *password;
};

static bool is_key(const PQconninfoOption *option, const char *key)
{
    return strcmp(option->keyword, key) == 0;
}

/* ECPG takes libpq's options, but has no way to escape its own delimiters in them. */
static bool add_option(struct login *login, const PQconninfoOption *option, struct fault *fault)
{
    if (option->val == NULL || is_key(option, "options") || is_key(option, "application_name"))
        return true;
    if (is_key(option, "user"))
        login->user = option->val;
    else if (is_key(option, "password"))
        login->password = option->val;
    else if (strpbrk(option->val, "&?") == NULL)
        buffer_printf(&login->target, "&%s=%s", option->keyword, option->val);
    else
        return fault_set(fault, FAULT_PERMANENT,
                         "ECPG cannot take the `&` or `?` in the URL's %s; move it to a libpq service file",
                         option->keyword);
    return true;
}

static bool log_in_with(const char *url, const struct password *password, const char *name,
                        struct fault *fault)
{
    PQconninfoOption *options = PQconninfoParse(url, NULL);
    if (options == NULL)
        return fault_no_memory(fault);
    struct login login = {0};
    bool done = true;
    buffer_add_text(&login.target, "tcp:postgresql:///?connect_timeout=5");
    for (const PQconninfoOption *option = options; done && option->keyword != NULL; option++)
        done = add_option(&login, option, fault);
    if (done && login.target.failed)
        done = fault_no_memory(fault);
    if (done && !calls.connect(0, PLAIN_MODE, login.target.data, login.user,
                               password_or(password, login.password), name, true))
        done = fault_set(fault, FAULT_TRANSIENT,
                         "cannot connect for ECPG; check that the server is up and has room for one more "
                         "connection");
    buffer_release(&login.target);
    PQconninfoFree(options);
    return done;
}

static bool log_in(const char *given_url, const char *name, struct fault *fault)
{
    struct buffer url = {0};
    struct password password = {0};
    buffer_add_text(&url, given_url);
    bool done = password_take_file(&password, &url, fault) && password_fetch(&password, fault) &&
                log_in_with(url.data, &password, name, fault);
    password_release(&password);
    buffer_release(&url);
    return done;
}

/* ECPG makes its record the argument of its notice receiver, and libpq copies that pair into each result. */
static struct ecpg_record *find_record(PGconn *handle)
{
    PQnoticeReceiver receiver = PQsetNoticeReceiver(handle, NULL, NULL);
    notice_receiver = receiver;
    PGresult *result = PQmakeEmptyPGresult(handle, PGRES_COMMAND_OK);
    void *const *words = (void *const *)result;
    size_t word_count = PQresultMemorySize(result) / sizeof *words;
    struct ecpg_record *record = NULL;
    for (size_t i = 0; record == NULL && i + 1 < word_count; i++) {
        if (memcmp(&words[i], &receiver, sizeof receiver) == 0)
            record = words[i + 1];
    }
    PQclear(result);
    return record;
}

struct ecpg_record *ecpg_connect(const char *url, const char *name, struct fault *fault)
{
    if (!log_in(url, name, fault))
        return NULL;
    PGconn *handle = calls.get_handle(name);
    struct ecpg_record *record = find_record(handle);
    if (record != NULL && record->handle == handle && strcmp(record->name, name) == 0 && record->autocommit &&
        record->prepared == NULL)
        return record;
    calls.disconnect(0, name);
    fault_set(fault, FAULT_PERMANENT,
              "this version of " LIBRARY " is not one that Troth knows; use that of PostgreSQL 14 to 18");
    return NULL;
}

void ecpg_disconnect(const char *name)
{
    /* Only this mode frees the statements that the server cannot be told to drop. */
    if (calls.get_handle(name) != NULL)
        calls.deallocate_all(0, INFORMIX_MODE, name);
    calls.disconnect(0, name);
}

PGconn *ecpg_default_handle(void)
{
    return calls.get_handle(NULL);
}

void ecpg_set_default(const char *name)
{
    calls.set_default(0, name);
}

void ecpg_report_notice(const PGresult *notice)
{
    PQnoticeReceiver receiver = notice_receiver;
    if (receiver != NULL)
        receiver(NULL, notice);
}
