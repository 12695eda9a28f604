#include "tm/txn/connection.h"

#include "xa/base/unwind.h"

struct on_connect_call {
    const struct connection *connection;
    bool accepted;
};

static void call_on_connect(void *argument)
{
    struct on_connect_call *call = argument;
    const struct resource *resource = call->connection->resource;
    const troth_config *config = resource->tm->config;
    call->accepted =
        config->on_connect(config->connect_context, resource->config->name, rm_handle(call->connection->rm));
}

static bool introduce(struct connection *connection, uint64_t owner, struct fault *fault)
{
    const struct resource *resource = connection->resource;
    struct store *store = resource->tm->store;
    struct participant participant = participant_at(resource->config->name, rm_server(connection->rm));
    if (!resource->config->read_only && !store->ops->enroll(store, owner, &participant, fault))
        return false;
    if (resource->tm->config->on_connect == NULL || resource->xa_switch != NULL)
        return true;
    connection->always_enlists |= resource->driver->cannot_withhold; /* The callback may keep the handle. */
    struct on_connect_call call = {connection, false};
    bool returned = unwind_catch(call_on_connect, &call, UNWIND_DISCARD);
    if (call.accepted)
        return true;
    bool broken = rm_is_broken(connection->rm);
    rm_close(connection->rm);
    return fault_set(fault, broken ? FAULT_TRANSIENT : FAULT_PERMANENT, "the on-connect callback failed%s",
                     returned ? "" : " with an exception");
}

bool connection_open(struct connection *connection, uint64_t owner, struct fault *fault)
{
    struct rm *rm = connection->rm;
    /* Recovery ends the sessions of an owner that was revoked. */
    if (rm_is_open(rm) && (rm_own_fence(rm).owner != owner || (!connection->introduced && rm_is_broken(rm))))
        rm_close(rm);
    if (!rm_is_open(rm) || !connection->introduced)
        connection->introduced = resource_connect(connection->resource, &connection->rm, owner, fault) &&
                                 introduce(connection, owner, fault);
    return connection->introduced;
}

bool connection_open_outside(struct connection *connection, struct fault *fault)
{
    troth_tm *tm = connection->resource->tm;
    struct claim claim;
    if (rm_is_open(connection->rm) && rm_is_broken(connection->rm))
        rm_close(connection->rm);
    if (tm->passive)
        return resource_connect(connection->resource, &connection->rm, os_random(), fault);
    return tm->store->ops->claim(tm->store, &claim, fault) && connection_open(connection, claim.owner, fault);
}

void connection_close(struct connection *connection)
{
    if (connection->rm != NULL)
        rm_close(connection->rm);
    connection->is_altered = false;
}

/* A local transaction that was left open would keep its locks, and swallow the next borrower's writes. */
void connection_take_back(struct connection *connection)
{
    if (connection->is_altered || (connection->is_held && !rm_is_idle(connection->rm)))
        connection_close(connection);
    connection->is_held = false;
}

void connection_release(struct connection *connection)
{
    rm_destroy(connection->rm);
    array_release(&connection->work.statements);
    troth_batch_free(connection->decision);
}

void connection_withhold(struct connection *connection)
{
    if (connection->lent)
        rm_withhold(connection->rm);
}

int connection_restore(struct connection *connection)
{
    return connection->lent ? rm_restore(connection->rm) : XA_OK;
}
