/* module.c - what libtroth-pq exports. */
#include "drivers/postgresql/link.h"
#include "xa/export.h"

#include <pthread.h>

#pragma GCC visibility push(default)
#include <troth/pq.h>
extern const struct rm_driver troth_pq_driver;
#pragma GCC visibility pop

const struct rm_driver troth_pq_driver = SQL_DRIVER("PostgreSQL", pq_create);

static int open_switch(char *open_string, int rmid, long flags)
{
    return export_open(&troth_pq_driver, open_string, rmid, flags);
}

struct xa_switch_t troth_pq_switch = EXPORTED_SWITCH("troth-pq", open_switch);

static pthread_key_t dead_handle_key;

static void finish(void *handle)
{
    PQfinish(handle);
}

__attribute__((constructor)) static void set_up(void)
{
    pthread_key_create(&dead_handle_key, finish);
}

static PGconn *or_dead_handle(PGconn *handle)
{
    if (handle == NULL && (handle = pthread_getspecific(dead_handle_key)) == NULL) {
        handle = PQconnectStart("not-connected=");
        pthread_setspecific(dead_handle_key, handle);
    }
    return handle;
}

PGconn *troth_pq(struct troth_session *session, const char *resource)
{
    return or_dead_handle(rm_host_handle(session, resource, &troth_pq_driver));
}

PGconn *troth_pq_xa_conn(int rmid)
{
    return or_dead_handle(export_handle(rmid));
}

const char *troth_pq_xa_error(void)
{
    return export_error();
}
