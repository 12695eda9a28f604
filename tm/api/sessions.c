/* sessions.c - opening and closing a session, and the handles that it lends to the application. */
#include "tm/api/pool.h"
#include "tm/base/error.h"
#include "tm/txn/enlist.h"
#include "tm/txn/session.h"
#include "xa/base/unwind.h"

static struct branch *branch_for_driver(struct txn *txn, const char *name, const struct rm_driver *driver)
{
    struct branch *branch = txn_branch(txn, name);
    if (branch != NULL && branch->connection->resource->driver == driver)
        return branch;
    struct fault fault;
    if (branch == NULL)
        fault_set(&fault, FAULT_PERMANENT, NO_RESOURCE_FORMAT, name == NULL ? "" : name);
    else
        fault_set(&fault, FAULT_PERMANENT, "it is a %s resource, but the program asked for its %s handle",
                  branch->connection->resource->driver->kind, driver->kind);
    if (txn_is_open(txn))
        txn_set_cause(txn, branch, XAER_INVAL, &fault);
    else
        manager_log(txn->tm, TROTH_LOG_ERROR, "%s", fault.text);
    return NULL;
}

/* Start the branch, or outside a transaction only connect. */
static bool make_usable(troth_session *session, struct branch *branch)
{
    struct txn *txn = &session->txn;
    struct fault fault;
    if (txn_is_open(txn)) {
        txn->lifetime.used_by = thread_id();
        txn_enlist(txn, branch);
        txn_await_start(txn, branch);
        return branch_is_started(branch);
    }
    session_catch_up(session);
    if (connection_open_outside(branch->connection, &fault))
        return true;
    manager_log(session->tm, TROTH_LOG_WARNING, "resource \"%s\": %s", branch_name(branch), fault.text);
    return false;
}

static void *lend_handle(troth_session *session, const char *name, const struct rm_driver *driver)
{
    HOLD_CANCELLATION;
    struct txn *txn = &session->txn;
    struct branch *branch =
        session_check(session, NULL) == TROTH_OK ? branch_for_driver(txn, name, driver) : NULL;
    if (branch == NULL)
        return NULL;
    struct connection *connection = branch->connection;
    if (session->failed && connection->lent)
        return rm_handle(connection->rm); /* It is withheld already. */
    if (session->failed && (txn_is_open(txn) || driver->cannot_withhold))
        return NULL;
    bool usable = make_usable(session, branch);
    /* A closed connection's own handle fails too, and is still the right one to keep. */
    if (!usable && (connection->rm == NULL || rm_is_open(connection->rm)))
        return NULL;
    if (!connection->lent)
        rm_lend(connection->rm, manager_server_deadline(session->tm));
    connection->lent = connection->is_held = true;
    connection->always_enlists |= driver->cannot_withhold;
    if (session->failed || (txn_is_open(txn) && !usable))
        connection_withhold(connection);
    return rm_handle(connection->rm);
}

/* Recovery goes by the URL, so the application's connection must lead to the same place. */
static bool open_adopted(struct connection *own, void *handle, struct rm **adopted, struct fault *fault)
{
    if (!connection_open_outside(own, fault) || (*adopted = resource_create_rm(own->resource, fault)) == NULL)
        return false;
    if (!rm_adopt(*adopted, handle)) {
        *fault = *rm_fault(*adopted);
        return false;
    }
    return resource_connect(own->resource, adopted, rm_own_fence(own->rm).owner, fault) &&
           (rm_server(*adopted) == rm_server(own->rm) ||
            fault_set(fault, FAULT_PERMANENT,
                      "the connection leads to another database than the resource's url does"));
}

static int adopt_handle(troth_session *session, const char *name, const struct rm_driver *driver,
                        void *handle, troth_error *err)
{
    HOLD_CANCELLATION;
    troth_result result = session_check(session, err);
    if (result != TROTH_OK)
        return (int)result;
    if (session->pooling.state != POOLING_NONE)
        return (int)error_set(err, TROTH_EUSAGE,
                              "a borrowed session cannot adopt a connection, since it outlives its borrower; "
                              "use troth_session_open()");
    const struct branch *branch = txn_branch(&session->txn, name);
    struct connection *connection = branch == NULL ? NULL : branch->connection;
    if (connection == NULL || connection->resource->driver != driver || connection->lent ||
        troth_in_transaction(session))
        return (int)error_set(err, TROTH_EUSAGE,
                              "a connection can be adopted only for a %s resource of the configuration, "
                              "outside a transaction, and before its handle is fetched",
                              driver->kind);
    struct rm *adopted = NULL;
    struct fault fault;
    session_catch_up(session);
    if (!open_adopted(connection, handle, &adopted, &fault)) {
        rm_destroy(adopted);
        return (int)error_from_fault(err, TROTH_ERESOURCE, name, &fault);
    }
    rm_destroy(connection->rm);
    connection->rm = adopted;
    rm_lend(adopted, manager_server_deadline(session->tm));
    connection->lent = connection->is_held = connection->always_enlists = true;
    return TROTH_OK;
}

troth_result troth_session_open(troth_tm *tm, troth_session **out, troth_error *err)
{
    HOLD_CANCELLATION;
    *out = NULL;
    troth_result result = manager_check(tm, err);
    if (result != TROTH_OK)
        return result;
    if ((*out = session_create(tm)) == NULL)
        return error_no_memory(err);
    (*out)->lender = (struct rm_lender){lend_handle, adopt_handle};
    os_lock(&tm->lock);
    LIST_INSERT_HEAD(&tm->sessions, *out, link);
    os_unlock(&tm->lock);
    /* A vendor's own calls, which the application may make at once, need xa_open on this thread. */
    if (!tm->passive && (result = session_connect(*out, CONNECT_VENDORS, err)) != TROTH_OK) {
        troth_session_close(*out);
        *out = NULL;
    }
    return result;
}

troth_tm *troth_session_tm(const troth_session *session)
{
    return session->tm;
}

void troth_session_close(troth_session *session)
{
    HOLD_CANCELLATION;
    if (session_check(session, NULL) != TROTH_OK)
        return;
    if (session->pooling.state != POOLING_NONE && session->tm->pool != NULL) {
        pool_give_back(session->tm->pool, session);
        return;
    }
    os_lock(&session->tm->lock);
    LIST_REMOVE(session, link);
    os_unlock(&session->tm->lock);
    session_destroy(session);
}
