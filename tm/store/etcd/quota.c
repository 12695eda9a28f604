/*
 * quota.c - keeps deleted decisions from filling a cluster that nobody compacts.
 *
 * By default etcd keeps every old revision, and at its quota refuses all writes until an operator steps in,
 * those of recovery and of its other users too. So new transactions stop well before that.
 *
 * Invariant: the cluster is compacted only if its URL allows that, since it takes everyone's history.
 */
#include "tm/store/etcd/etcd.h"
#include "xa/base/os.h"

#include <inttypes.h>
#include <string.h>

enum {
    KEPT_REVISIONS = 1000,
    WATCHFUL_PERCENT = 50, /* From here on, look more often. */
    NEARLY_FULL_PERCENT = 75,
    FULLEST_COMPACTED_PERCENT = 90, /* Compacting takes a while, and cannot free what is still in use. */
    CALM_PAUSE_MS = 10000,
    WATCHFUL_PAUSE_MS = 1000,
};

/* A value such as 2.147483648e+09 is JSON too, and strtod() would want the locale's decimal point. */
static double gauge(const char *metrics, const char *line_start)
{
    const char *line = strstr(metrics, line_start);
    json_t *number =
        line == NULL ? NULL
                     : json_loads(line + strlen(line_start), JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK, NULL);
    double value = json_number_value(number);
    json_decref(number);
    return value;
}

/* Before 3.6, etcd gives its quota only as a metric. */
static bool measure(struct gateway *gateway, int *percent)
{
    const char *metrics = gateway_read_metrics(gateway);
    double quota = gauge(metrics, "\netcd_server_quota_backend_bytes ");
    if (quota > 0)
        *percent = (int)(100 * gauge(metrics, "\netcd_mvcc_db_total_size_in_use_in_bytes ") / quota);
    return quota > 0;
}

/* If the metrics do not come, the last measure stands. */
static void look_if_due(struct etcd *etcd)
{
    struct gateway *gateway = &etcd->gateway;
    struct quota *quota = &etcd->quota;
    bool may_compact = gateway->address.may_compact;
    if (os_now_ms() < quota->next_look_ms)
        return;
    if (measure(gateway, &quota->percent_full) && may_compact && quota->percent_full >= NEARLY_FULL_PERCENT &&
        quota->revision > KEPT_REVISIONS)
        gateway_mention(
            gateway, "kv/compaction",
            json_pack("{so}", "revision", json_sprintf("%" PRIu64, quota->revision - KEPT_REVISIONS)));
    etcd->registry.is_nearly_full =
        quota->percent_full >= (may_compact ? FULLEST_COMPACTED_PERCENT : NEARLY_FULL_PERCENT);
    /*
     * etcd counts what a compaction freed only at its next write, which may never come while transactions are
     * refused. Granting a lease is a write that adds no history, and the lease expires by itself.
     */
    if (etcd->registry.is_nearly_full)
        gateway_mention(gateway, "lease/grant", json_pack("{si}", "TTL", 1));
    quota->next_look_ms =
        os_now_ms() + (quota->percent_full < WATCHFUL_PERCENT ? CALM_PAUSE_MS : WATCHFUL_PAUSE_MS);
}

void quota_note_write(struct etcd *etcd, uint64_t revision)
{
    etcd->quota.revision = revision;
    look_if_due(etcd);
}

bool etcd_has_room(struct registry *registry)
{
    struct etcd *etcd = (struct etcd *)registry;
    look_if_due(etcd);
    if (!registry->is_nearly_full)
        return true;
    return fault_set(
        &registry->fault, FAULT_TRANSIENT,
        "etcd has used %d%% of its quota, so no transaction may add a decision until it has room; "
        "run `etcdctl compact REVISION` and start etcd with --auto-compaction-retention=5m, or "
        "raise its --quota-backend-bytes%s",
        etcd->quota.percent_full,
        etcd->gateway.address.may_compact ? ""
                                          : ", or add compact=true to its URL if nobody needs its history");
}
