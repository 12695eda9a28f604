#include "drivers/mysql/client.h"

#include "xa/base/os.h"

#include <dlfcn.h>
#include <errmsg.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

static bool started;
static bool library_ignored_sigpipe;
static pthread_key_t thread_key;
static sigset_t only_sigpipe;

static void end_thread(void *unused)
{
    (void)unused;
    mysql_thread_end();
}

/* Both libraries replace the process's SIGPIPE handling when they start, so put it back. */
static void start_library(void)
{
    struct sigaction before;
    struct sigaction after;
    sigemptyset(&only_sigpipe);
    sigaddset(&only_sigpipe, SIGPIPE);
    sigaction(SIGPIPE, NULL, &before);
    started = mysql_library_init(0, NULL, NULL) == 0 && pthread_key_create(&thread_key, end_thread) == 0;
    sigaction(SIGPIPE, &before, &after);
    library_ignored_sigpipe = before.sa_handler == SIG_DFL && after.sa_handler == SIG_IGN;
}

/* The two share their function names but not their structures; one's handle crashes the other. */
static bool program_uses_other_library(void)
{
    unsigned long (*program_version)(void) = NULL;
    *(void **)&program_version = dlsym(RTLD_DEFAULT, "mysql_get_client_version");
    return program_version != NULL && program_version() != mysql_get_client_version();
}

bool client_start(struct fault *fault)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (program_uses_other_library())
        return fault_set(fault, FAULT_PERMANENT,
                         "Troth was built with " CLIENT_NAME ", but the program links another MySQL client; "
                         "link with `pkg-config --libs troth-mysql` alone, or rebuild Troth");
    pthread_once(&once, start_library);
    if (!started || mysql_thread_init() != 0)
        return fault_set(fault, FAULT_TRANSIENT, "cannot start " CLIENT_NAME);
    pthread_setspecific(thread_key, &started);
    return true;
}

static void ignore_sigpipe(void)
{
    struct sigaction now;
    if (library_ignored_sigpipe && sigaction(SIGPIPE, NULL, &now) == 0 && now.sa_handler == SIG_DFL)
        (void)signal(SIGPIPE, SIG_IGN);
}

void client_allow_ignoring_sigpipe(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, ignore_sigpipe);
}

bool client_block_sigpipe(void)
{
    sigset_t before;
    pthread_sigmask(SIG_BLOCK, &only_sigpipe, &before);
    return !sigismember(&before, SIGPIPE);
}

void client_unblock_sigpipe(bool blocked, bool may_have_raised)
{
    if (blocked && may_have_raised)
        (void)sigtimedwait(&only_sigpipe, NULL, &(struct timespec){0});
    if (blocked)
        pthread_sigmask(SIG_UNBLOCK, &only_sigpipe, NULL);
}

static void set_tls_files(MYSQL *handle, const struct address *address)
{
    if (address->tls == TLS_DISABLED)
        return;
    if (address->parts[PART_TLS_CA] != NULL)
        mysql_options(handle, MYSQL_OPT_SSL_CA, address->parts[PART_TLS_CA]);
    if (address->parts[PART_TLS_CERT] != NULL)
        mysql_options(handle, MYSQL_OPT_SSL_CERT, address->parts[PART_TLS_CERT]);
    if (address->parts[PART_TLS_KEY] != NULL)
        mysql_options(handle, MYSQL_OPT_SSL_KEY, address->parts[PART_TLS_KEY]);
}

static bool connect_to(MYSQL *handle, const struct address *address, const char *password)
{
    char *const *parts = address->parts;
    return mysql_real_connect(handle, parts[PART_SOCKET] != NULL ? "localhost" : address->host.name,
                              parts[PART_USER], password, parts[PART_DATABASE], address->host.port,
                              parts[PART_SOCKET], 0) != NULL;
}

#ifdef LIBMARIADB

/* Its connect timeout covers the whole login. */
bool client_connect(MYSQL *handle, const struct address *address, const char *password, int64_t timeout_ms)
{
    (void)timeout_ms;
    return connect_to(handle, address, password);
}

void client_set_security(MYSQL *handle, const struct address *address)
{
    bool wanted = address->tls == TLS_UNSTATED ? !address_is_socket(address) : address->tls != TLS_DISABLED;
    /* It has no mode that checks the authority alone, so verify_ca checks the name as well. */
    bool verified = address->tls >= TLS_VERIFY_CA;
    set_tls_files(handle, address);
    mysql_options(handle, MYSQL_OPT_SSL_ENFORCE, &(my_bool){(my_bool)wanted});
    if (address->tls != TLS_UNSTATED || !wanted) /* From 3.4 on its default may be to verify, which stands. */
        mysql_options(handle, MYSQL_OPT_SSL_VERIFY_SERVER_CERT, &(my_bool){(my_bool)verified});
    /* Otherwise it hands the password itself to any server that asks, with TLS or without. */
    if (!verified && address->parts[PART_SOCKET] == NULL)
        mysql_options(handle, MARIADB_OPT_RESTRICTED_AUTH,
                      "mysql_native_password,caching_sha2_password,sha256_password,client_ed25519,parsec,"
                      "auth_gssapi_client");
}

static bool verified_server(MYSQL *handle)
{
    my_bool verified = 0;
    return mysql_get_option(handle, MYSQL_OPT_SSL_VERIFY_SERVER_CERT, &verified) == 0 && verified;
}

void client_disable_reconnect(MYSQL *handle)
{
    mysql_options(handle, MYSQL_OPT_RECONNECT, &(my_bool){0});
}

int client_socket(MYSQL *handle)
{
    return mysql_get_socket(handle);
}

bool client_can_raise_sigpipe(MYSQL *handle)
{
    return mysql_get_ssl_cipher(handle) != NULL;
}

#else

enum { CONFIRM_MS = 100 };

struct login {
    const volatile NET *net;
    int64_t deadline_ms;
    struct os_lock lock;
    bool has_ended;
};

static bool ends_by(struct login *login, int64_t deadline_ms)
{
    while (!login->has_ended && os_now_ms() < deadline_ms)
        os_wait(&login->lock, deadline_ms);
    return login->has_ended;
}

/*
 * The library may close its descriptor at any moment, and the number may then be reused. So take a duplicate,
 * and shut that down only if the login is still using the same descriptor a moment later.
 */
static void *cut_overdue_login(void *argument)
{
    struct login *login = argument;
    os_lock(&login->lock);
    while (!ends_by(login, login->deadline_ms)) {
        int library_fd = login->net->vio == NULL ? -1 : login->net->fd;
        int fd = fcntl(library_fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
        if (!ends_by(login, os_now_ms() + CONFIRM_MS) && login->net->vio != NULL &&
            login->net->fd == library_fd)
            shutdown(fd, SHUT_RDWR);
        if (fd >= 0)
            close(fd);
    }
    os_unlock(&login->lock);
    return NULL;
}

/*
 * Its connect timeout ends with the server's greeting, and a read timeout would stay for the application's
 * statements. So a thread watches the rest of the login.
 */
bool client_connect(MYSQL *handle, const struct address *address, const char *password, int64_t timeout_ms)
{
    struct login login = {.net = &handle->net, .deadline_ms = os_now_ms() + timeout_ms};
    struct os_thread timer;
    os_lock_init(&login.lock);
    bool is_watched = os_thread_start(&timer, cut_overdue_login, &login) == 0;
    bool connected = is_watched && connect_to(handle, address, password);
    if (!is_watched) {
        handle->net.last_errno = CR_CONNECTION_ERROR;
        line_format(handle->net.last_error, sizeof handle->net.last_error, "cannot start a thread");
    }
    os_lock(&login.lock);
    login.has_ended = true;
    os_wake_all(&login.lock);
    os_unlock(&login.lock);
    os_thread_join(&timer);
    os_lock_destroy(&login.lock);
    return connected;
}

void client_set_security(MYSQL *handle, const struct address *address)
{
    static const unsigned modes[] = {
        [TLS_DISABLED] = SSL_MODE_DISABLED,
        [TLS_PREFERRED] = SSL_MODE_PREFERRED,
        [TLS_REQUIRED] = SSL_MODE_REQUIRED,
        [TLS_VERIFY_CA] = SSL_MODE_VERIFY_CA,
        [TLS_VERIFY_IDENTITY] = SSL_MODE_VERIFY_IDENTITY,
    };
    set_tls_files(handle, address);
    if (address->tls != TLS_UNSTATED)
        mysql_options(handle, MYSQL_OPT_SSL_MODE, &modes[address->tls]);
    /* As libmariadb does; without it, MySQL's default authentication fails when TLS is off. */
    mysql_options(handle, MYSQL_OPT_GET_SERVER_PUBLIC_KEY, &(bool){address->tls < TLS_REQUIRED});
}

static bool verified_server(MYSQL *handle)
{
    unsigned mode = 0;
    return mysql_get_option(handle, MYSQL_OPT_SSL_MODE, &mode) == 0 && mode >= SSL_MODE_VERIFY_CA;
}

/* The option would print a deprecation warning. */
void client_disable_reconnect(MYSQL *handle)
{
    handle->reconnect = false;
}

int client_socket(MYSQL *handle)
{
    return handle->net.fd;
}

bool client_can_raise_sigpipe(MYSQL *handle)
{
    (void)handle;
    return true;
}

#endif

const char *client_advice(unsigned number)
{
    switch (number) {
    case CR_SSL_CONNECTION_ERROR:
        return "check the URL's ssl-mode and ssl-ca, and that its host is a name in the server's certificate";
    case CR_CANT_READ_CHARSET:
        return "check the URL's charset";
    case CR_AUTH_PLUGIN_CANNOT_LOAD:
        return "install or enable the client's plugin for this user's kind of login";
#ifdef LIBMARIADB
    case CR_PLUGIN_NOT_ALLOWED:
        return "it would send the password itself, so have the server verified: put ssl-ca=FILE in the URL";
#endif
    default:
        return NULL;
    }
}

bool client_check_tls(MYSQL *handle, const struct address *address, struct fault *fault)
{
    if (address->tls >= TLS_REQUIRED && mysql_get_ssl_cipher(handle) == NULL)
        return fault_set(fault, FAULT_PERMANENT, "the URL requires TLS, but the server does not offer it");
    if (address->tls >= TLS_VERIFY_CA && !verified_server(handle))
        return fault_set(
            fault, FAULT_PERMANENT,
            "the URL asks to verify the server, but an option file turns that off; remove it there");
    return true;
}
