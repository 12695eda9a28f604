/* module.c - what libtroth-pq exports. */
#include "drivers/module.h"
#include "drivers/postgresql/join.h"

#include <pthread.h>

#pragma GCC visibility push(default)
#include <troth/pq.h>
#pragma GCC visibility pop

DEFINE_JOINABLE_SWITCHES(pq, pq_join_driver)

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
    return or_dead_handle(rm_borrow_handle(session, resource, &troth_pq_driver));
}

int troth_pq_adopt(struct troth_session *session, const char *resource, PGconn *connection,
                   struct troth_error *err)
{
    return session == NULL
               ? -1
               : ((struct rm_lender *)session)->adopt(session, resource, &troth_pq_driver, connection, err);
}

PGconn *troth_pq_xa_conn(int rmid)
{
    return or_dead_handle(export_handle(rmid));
}
