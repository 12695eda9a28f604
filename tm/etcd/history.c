/*
 * By default etcd keeps every old revision, and at its quota refuses all writes until an operator steps in.
 * Compacting also takes the history of the cluster's other users, so it is done only when that is near.
 */
#include "tm/etcd/history.h"

#include <inttypes.h>
#include <string.h>

enum {
    /*
     * Whoever gets a multiple of this as its revision looks, so the work does not grow with the number of
     * processes. It is prime, or short runs that all make as many writes could keep missing it.
     */
    LOOK_EVERY = 1021,
    FULLEST_PERCENT = 75,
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
static bool is_nearly_full(struct gateway *gateway)
{
    const char *metrics = gateway_read_metrics(gateway);
    double quota = gauge(metrics, "\netcd_server_quota_backend_bytes ");
    return quota > 0 &&
           gauge(metrics, "\netcd_mvcc_db_total_size_in_use_in_bytes ") > quota * FULLEST_PERCENT / 100;
}

void history_limit(struct gateway *gateway, uint64_t revision)
{
    if (revision % LOOK_EVERY == 0 && revision > LOOK_EVERY && is_nearly_full(gateway))
        gateway_mention(gateway, "kv/compaction",
                        json_pack("{so}", "revision", json_sprintf("%" PRIu64, revision - LOOK_EVERY)));
}
