/* module.c - what libtroth-mysql exports. */
#include "drivers/module.h"
#include "drivers/mysql/join.h"

#include <pthread.h>

#pragma GCC visibility push(default)
#include <troth/mysql.h>
#pragma GCC visibility pop

DEFINE_JOINABLE_SWITCHES(mysql, my_join_driver)

static pthread_key_t dead_handle_key;

static void close_handle(void *handle)
{
    mysql_close(handle);
}

__attribute__((constructor)) static void set_up(void)
{
    pthread_key_create(&dead_handle_key, close_handle);
}

static MYSQL *or_dead_handle(MYSQL *handle)
{
    if (handle == NULL && (handle = pthread_getspecific(dead_handle_key)) == NULL) {
        struct fault unused;
        (void)client_start(&unused);
        handle = mysql_init(NULL);
        pthread_setspecific(dead_handle_key, handle);
    }
    return handle;
}

MYSQL *troth_mysql(struct troth_session *session, const char *resource)
{
    return or_dead_handle(rm_borrow_handle(session, resource, &troth_mysql_driver));
}

bool troth_mysql_error_handled(MYSQL *handle)
{
    return watch_clear_failure(hooked_conn(handle));
}

MYSQL *troth_mysql_xa_conn(int rmid)
{
    return or_dead_handle(export_handle(rmid));
}
