/* evict.c - revokes the processes of a host that an outside failure detector says has gone. */
#include "tm/admin/operator.h"
#include "tm/base/error.h"
#include "xa/base/unwind.h"

#include <string.h>
#include <strings.h>

/* One side may know the host by its first label alone. */
static bool is_same_host(const char *a, const char *b)
{
    size_t length = strcspn(a, ".");
    if (strcspn(b, ".") != length || strncasecmp(a, b, length) != 0)
        return false;
    return a[length] == '\0' || b[length] == '\0' || strcasecmp(a, b) == 0;
}

static troth_result evict(struct pass *pass, const char *host, size_t *evicted, troth_error *err)
{
    struct store *store = pass->tm->store;
    struct array owners = {0};
    struct fault fault;
    bool listed = true;
    ARRAY_EACH (const struct owner, owner, &pass->survey.state.owners) {
        if (owner->state == OWNER_ACTIVE && owner_is_trusted(owner) && is_same_host(owner->host, host))
            listed = listed && array_append(&owners, &owner->key.owner, sizeof owner->key.owner);
    }
    bool revoked = listed ? store->ops->revoke(store, &owners, &fault) : fault_no_memory(&fault);
    if (revoked && evicted != NULL)
        *evicted = owners.count;
    array_release(&owners);
    return revoked ? TROTH_OK : error_from_fault(err, TROTH_ESTORE, NULL, &fault);
}

troth_result troth_evict(const troth_config *config, const char *host, size_t *evicted, troth_error *err)
{
    HOLD_CANCELLATION;
    struct operation operation;
    if (evicted != NULL)
        *evicted = 0;
    if (host == NULL || host[0] == '\0')
        return error_set(err, TROTH_EUSAGE, "the host's name is empty");
    troth_result result = operation_start(&operation, config, false, err);
    if (result == TROTH_OK && operation.pass.tm->store->ops->revoke == NULL)
        result =
            error_set(err, TROTH_EUSAGE,
                      "the decisions are in a directory, which serves one host, and only a process's death "
                      "revokes it there; keep them in a table or etcd, or run `troth recover`");
    else if (result == TROTH_OK)
        result = evict(&operation.pass, host, evicted, err);
    operation_end(&operation);
    return result;
}
