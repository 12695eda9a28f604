/* session.c - a session's life, its connections, and the handles that it lends to the application. */
#include "tm/txn/session.h"

#include "tm/base/error.h"
#include "xa/base/unwind.h"

#include <stdlib.h>
#include <string.h>

troth_result session_check(const troth_session *session, troth_error *err)
{
    return manager_check(session == NULL ? NULL : session->tm, err);
}

struct branch *session_branch(troth_session *session, const char *name)
{
    const troth_config *config = session->tm->config;
    const struct resource_config *resource = config_resource(config, name);
    return resource == NULL ? NULL : &session->branches[resource - config->resources];
}

static struct rm *take_spare(struct resource *resource)
{
    os_lock(&resource->tm->lock);
    struct rm *spare = resource->spare;
    resource->spare = NULL;
    os_unlock(&resource->tm->lock);
    return spare;
}

struct greeting {
    const troth_config *config;
    const struct branch *branch;
    bool accepted;
};

static void call_on_connect(void *argument)
{
    struct greeting *greeting = argument;
    const struct branch *branch = greeting->branch;
    greeting->accepted = greeting->config->on_connect(greeting->config->connect_context,
                                                      branch->resource->config->name, rm_handle(branch->rm));
}

static bool introduce(troth_session *session, struct branch *branch, uint64_t owner, struct fault *fault)
{
    const troth_config *config = session->tm->config;
    const struct resource_config *resource = branch->resource->config;
    struct store *store = session->tm->store;
    struct participant participant = {.server = rm_server(branch->rm)};
    memcpy(participant.name, resource->name, sizeof participant.name);
    if (!resource->read_only && !store->ops->enroll(store, owner, &participant, fault))
        return false;
    /* The callback may keep the handle. */
    branch->always_enlists |= config->on_connect != NULL && branch->resource->driver->cannot_withhold;
    if (config->on_connect == NULL || resource->url == NULL)
        return true;
    struct greeting greeting = {config, branch, false};
    bool returned = unwind_catch(call_on_connect, &greeting, UNWIND_DISCARD);
    if (greeting.accepted)
        return true;
    bool broken = rm_is_broken(branch->rm);
    rm_close(branch->rm);
    return fault_set(fault, broken ? FAULT_TRANSIENT : FAULT_PERMANENT, "the on-connect callback failed%s",
                     returned ? "" : " with an exception");
}

bool branch_connect(troth_session *session, struct branch *branch, uint64_t owner, struct fault *fault)
{
    /* A vendor's spare was opened on another thread, which alone can close it. */
    if (branch->rm == NULL && branch->resource->xa_switch == NULL)
        branch->rm = take_spare(branch->resource);
    /* A connection bears its owner's fence, and recovery ends those of an owner that was revoked. */
    if (branch->rm != NULL && rm_state(branch->rm) != RM_CLOSED && rm_own_fence(branch->rm).owner != owner)
        rm_close(branch->rm);
    /* A spare may have waited long for its first session. */
    if (branch->rm != NULL && !branch->introduced && rm_is_broken(branch->rm))
        rm_close(branch->rm);
    if (branch->rm == NULL || rm_state(branch->rm) == RM_CLOSED)
        branch->introduced = false;
    if (!branch->introduced)
        branch->introduced = resource_connect(branch->resource, &branch->rm, owner, fault) &&
                             introduce(session, branch, owner, fault);
    return branch->introduced;
}

bool branch_connect_outside(troth_session *session, struct branch *branch, struct fault *fault)
{
    struct store *store = session->tm->store;
    struct claim claim;
    if (branch->rm != NULL && rm_state(branch->rm) != RM_CLOSED && rm_is_broken(branch->rm))
        rm_close(branch->rm);
    if (session->tm->passive)
        return resource_connect(branch->resource, &branch->rm, os_random(), fault);
    return store->ops->claim(store, &claim, fault) && branch_connect(session, branch, claim.owner, fault);
}

static struct branch *branch_for_driver(troth_session *session, const char *name,
                                        const struct rm_driver *driver)
{
    struct branch *branch = session_branch(session, name);
    if (branch != NULL && branch->resource->driver == driver)
        return branch;
    struct fault fault;
    if (branch == NULL)
        fault_set(&fault, FAULT_PERMANENT, "the configuration has no [resource %s]",
                  name == NULL ? "" : name);
    else
        fault_set(&fault, FAULT_PERMANENT, "it is a %s resource, but the program asked for its %s handle",
                  branch->resource->driver->kind, driver->kind);
    if (session->open)
        txn_doom(session, branch, XAER_INVAL, &fault);
    else
        manager_log(session->tm, TROTH_LOG_ERROR, "%s", fault.text);
    return NULL;
}

static void *lend_handle(troth_session *session, const char *name, const struct rm_driver *driver)
{
    HOLD_CANCELLATION;
    struct branch *branch =
        manager_is_inherited(session->tm) ? NULL : branch_for_driver(session, name, driver);
    if (branch == NULL)
        return NULL;
    if (session->failed && branch->lent)
        return rm_handle(branch->rm); /* It is withheld already. */
    if (session->failed && (session->open || driver->cannot_withhold))
        return NULL;
    bool usable;
    if (session->open) {
        session->used_by = thread_id();
        txn_enlist(session, branch);
        txn_await_start(session, branch);
        usable = branch->exposed;
    } else {
        struct fault fault;
        txn_catch_up(session);
        usable = branch_connect_outside(session, branch, &fault);
        if (!usable)
            manager_log(session->tm, TROTH_LOG_WARNING, "resource \"%s\": %s", name, fault.text);
    }
    /* A closed connection's own handle fails too, and is still the right one to keep. */
    if (!usable && (branch->rm == NULL || rm_state(branch->rm) != RM_CLOSED))
        return NULL;
    if (!branch->lent)
        rm_lend(branch->rm, manager_server_deadline(session->tm));
    branch->lent = true;
    branch->always_enlists |= driver->cannot_withhold;
    if (session->failed || (session->open && !usable))
        branch_withhold(branch);
    return rm_handle(branch->rm);
}

/* Recovery goes by the URL, so the application's connection must lead to the same place. */
static bool open_adopted(troth_session *session, struct branch *branch, void *handle, struct rm **adopted,
                         struct fault *fault)
{
    if (!branch_connect_outside(session, branch, fault) ||
        (*adopted = resource_create_rm(branch->resource, fault)) == NULL)
        return false;
    if (!rm_adopt(*adopted, handle)) {
        *fault = *rm_fault(*adopted);
        return false;
    }
    if (!resource_connect(branch->resource, adopted, rm_own_fence(branch->rm).owner, fault))
        return false;
    return rm_server(*adopted) == rm_server(branch->rm) ||
           fault_set(fault, FAULT_PERMANENT,
                     "the connection leads to another database than the resource's url does");
}

static int adopt_handle(troth_session *session, const char *name, const struct rm_driver *driver,
                        void *handle, troth_error *err)
{
    HOLD_CANCELLATION;
    troth_result result = session_check(session, err);
    if (result != TROTH_OK)
        return (int)result;
    struct branch *branch = session_branch(session, name);
    if (branch == NULL || branch->resource->driver != driver || branch->lent || troth_in_transaction(session))
        return (int)error_set(
            err, TROTH_EUSAGE,
            "a connection can be adopted only for a %s resource of the configuration, outside a "
            "transaction, and before its handle is fetched",
            driver->kind);
    struct rm *adopted = NULL;
    struct fault fault;
    txn_catch_up(session);
    if (!open_adopted(session, branch, handle, &adopted, &fault)) {
        rm_destroy(adopted);
        return (int)error_from_fault(err, TROTH_ERESOURCE, name, &fault);
    }
    rm_destroy(branch->rm);
    branch->rm = adopted;
    rm_lend(adopted, manager_server_deadline(session->tm));
    branch->lent = branch->always_enlists = true;
    return TROTH_OK;
}

/* A vendor's own calls, which the application may make at once, need xa_open on this thread. */
static troth_result open_vendors(troth_session *session, troth_error *err)
{
    BRANCH_EACH (branch, session) {
        struct fault fault;
        if (branch->resource->xa_switch != NULL && !branch_connect_outside(session, branch, &fault))
            return error_from_fault(err, TROTH_ERESOURCE, branch->resource->config->name, &fault);
    }
    return TROTH_OK;
}

troth_result troth_session_open(troth_tm *tm, troth_session **out, troth_error *err)
{
    HOLD_CANCELLATION;
    *out = NULL;
    troth_result result = manager_check(tm, err);
    if (result != TROTH_OK)
        return result;
    troth_session *session =
        calloc(1, sizeof *session + tm->config->resource_count * sizeof session->branches[0]);
    if (session == NULL)
        return error_no_memory(err);
    session->host = (struct rm_host){lend_handle, adopt_handle};
    session->tm = tm;
    os_lock_init(&session->lock);
    for (size_t i = 0; i < tm->config->resource_count; i++) {
        session->branches[i].resource = &tm->resources[i];
        session->branches[i].always_enlists = tm->resources[i].xa_switch != NULL;
    }

    os_lock(&tm->lock);
    session->next = tm->sessions;
    tm->sessions = session;
    os_unlock(&tm->lock);
    result = tm->passive ? TROTH_OK : open_vendors(session, err);
    if (result == TROTH_OK)
        *out = session;
    else
        troth_session_close(session);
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
    txn_catch_up(session);
    if (troth_in_transaction(session))
        (void)txn_end(session, END_ROLLBACK);

    troth_tm *tm = session->tm;
    os_lock(&tm->lock);
    troth_session **link = &tm->sessions;
    while (*link != session)
        link = &(*link)->next;
    *link = session->next;
    os_unlock(&tm->lock);

    BRANCH_EACH (branch, session) {
        rm_destroy(branch->rm);
        array_release(&branch->work.statements);
    }
    troth_batch_free(session->draft);
    os_lock_destroy(&session->lock);
    free(session);
}
