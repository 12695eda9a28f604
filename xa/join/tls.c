#include "xa/join/tls.h"

#include <dlfcn.h>
#include <pthread.h>

/* From OpenSSL's headers. They are the same in every release since 1.1. */
enum { EX_INDEX_SSL = 0, ERROR_WANT_READ = 2, ERROR_WANT_WRITE = 3 };
typedef void ex_new_function(void *parent, void *data, void *all_data, int index, long number, void *pointer);

static struct {
    int (*read)(void *, void *, int);
    int (*write)(void *, const void *, int);
    int (*has_pending)(const void *);
    int (*get_error)(const void *, int);
    int (*get_fd)(const void *);
    void (*clear_errors)(void);
    int (*add_index)(int, long, void *, ex_new_function *, void *, void *);
} openssl;

static bool is_loaded;
static _Thread_local void *last_made;

/* OpenSSL calls this for each new connection. */
static void note_made(void *parent, void *data, void *all_data, int index, long number, void *pointer)
{
    (void)data, (void)all_data, (void)index, (void)number, (void)pointer;
    last_made = parent;
}

static bool find(void *function, const char *name)
{
    return (*(void **)function = dlsym(RTLD_DEFAULT, name)) != NULL;
}

static void load(void)
{
    is_loaded = find(&openssl.read, "SSL_read") && find(&openssl.write, "SSL_write") &&
                find(&openssl.has_pending, "SSL_has_pending") && find(&openssl.get_error, "SSL_get_error") &&
                find(&openssl.get_fd, "SSL_get_fd") && find(&openssl.clear_errors, "ERR_clear_error") &&
                find(&openssl.add_index, "CRYPTO_get_ex_new_index") &&
                openssl.add_index(EX_INDEX_SSL, 0, NULL, note_made, NULL, NULL) >= 0;
}

bool tls_start(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    last_made = NULL;
    return is_loaded;
}

void *tls_just_made(int socket)
{
    return last_made != NULL && openssl.get_fd(last_made) == socket ? last_made : NULL;
}

static ssize_t judge(const void *tls, int result)
{
    if (result > 0)
        return result;
    int error = openssl.get_error(tls, result);
    return error == ERROR_WANT_READ || error == ERROR_WANT_WRITE ? 0 : -1;
}

ssize_t tls_read(void *tls, char *bytes, size_t size)
{
    openssl.clear_errors();
    return judge(tls, openssl.read(tls, bytes, (int)size));
}

ssize_t tls_write(void *tls, const char *bytes, size_t size)
{
    openssl.clear_errors();
    return judge(tls, openssl.write(tls, bytes, (int)size));
}

bool tls_has_pending(void *tls)
{
    return openssl.has_pending(tls) != 0;
}
