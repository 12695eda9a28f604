/* write.c - a registry's write as one etcd transaction. */
#include "tm/store/etcd/etcd.h"
#include "tm/store/etcd/keys.h"

static json_t *put(const char *prefix, const struct write *write, const struct change *change)
{
    const char *body = change->body_size == 0 ? "" : write->bodies + change->body_at;
    return json_pack("{s{soso}}", "request_put", "key", keys_name(prefix, change->key), "value",
                     bytes_to_json(body, change->body_size));
}

/*
 * The owner's presence goes too, since that is all that it and its watchers hear of while they are idle.
 * Nesting the two keeps a write within etcd's limit on operations.
 */
static json_t *erase_lease(const char *prefix, struct entry_key lease)
{
    struct entry_key first = {KIND_PRESENCE, lease.owner, 0};
    struct entry_key last = {KIND_PRESENCE, lease.owner, LAST_SERIAL};
    return json_pack("{s{s[{so}{so}]}}", "request_txn", "success", "request_delete_range",
                     keys_one(prefix, lease), "request_delete_range", keys_between(prefix, first, last));
}

static json_t *operation(const char *prefix, const struct write *write, const struct change *change)
{
    struct entry_key last = {change->key.kind, change->key.owner, change->last_serial};
    switch (change->action) {
    case CHANGE_PUT:
        return put(prefix, write, change);
    case CHANGE_REPLACE:
        return json_pack("{s{s[o]s[o]}}", "request_txn", "compare", keys_exists(prefix, change->key),
                         "success", put(prefix, write, change));
    case CHANGE_ERASE:
        if (change->key.kind == ENTRY_LEASE)
            return erase_lease(prefix, change->key);
        return json_pack("{so}", "request_delete_range", keys_between(prefix, change->key, last));
    case CHANGE_TAKE:
        return json_pack("{so}", "request_delete_range", keys_one(prefix, change->key));
    }
    return NULL;
}

static bool append(json_t *transaction, const char *list, json_t *item)
{
    return json_array_append_new(json_object_get(transaction, list), item) == 0;
}

/* If a comparison fails, the transaction reads the lease, to tell a lost lease from a missing entry. */
static json_t *transaction_of(const char *prefix, const struct write *write)
{
    struct entry_key lease = {ENTRY_LEASE, write->lessee, 0};
    json_t *transaction = json_pack("{s[]s[]s[]}", "compare", "success", "failure");
    bool ok = write->lessee == 0 ||
              (append(transaction, "compare", keys_exists(prefix, lease)) &&
               append(transaction, "failure", json_pack("{so}", "request_range", keys_one(prefix, lease))));
    for (size_t i = 0; ok && i < write->change_count; i++) {
        const struct change *change = &write->changes[i];
        ok = append(transaction, "success", operation(prefix, write, change)) &&
             (change->action != CHANGE_TAKE ||
              append(transaction, "compare", keys_exists(prefix, change->key)));
    }
    if (ok)
        return transaction;
    json_decref(transaction);
    return NULL;
}

enum write_result etcd_write(struct registry *registry, const struct write *write)
{
    struct etcd *etcd = (struct etcd *)registry;
    if (!presence_announce(etcd))
        return WRITE_FAILED;
    bool unknown = false;
    json_t *transaction = transaction_of(etcd->gateway.address.parts[ETCD_PREFIX], write);
    json_t *answer = gateway_ask_once(&etcd->gateway, "kv/txn", transaction, &unknown);
    if (answer == NULL)
        return unknown ? WRITE_UNKNOWN : WRITE_FAILED;

    enum write_result result = WRITE_DURABLE;
    if (!json_is_true(json_object_get(answer, "succeeded"))) {
        bool leased = write->lessee == 0 || reply_number(reply_range(answer, 0), "count") > 0;
        result = leased ? WRITE_NOTHING_TO_TAKE : WRITE_NO_LEASE;
    }
    quota_note_write(etcd, reply_number(json_object_get(answer, "header"), "revision"));
    json_decref(answer);
    return result;
}
