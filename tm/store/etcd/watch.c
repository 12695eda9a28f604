/*
 * watch.c - lets an idle process hear when the members that it watches come and go, instead of asking.
 *
 * A request through the JSON gateway costs etcd about ten times what a query costs a database. A watch costs
 * it nothing while nothing changes.
 */
#include "tm/store/etcd/etcd.h"
#include "tm/store/etcd/keys.h"
#include "xa/base/os.h"

#include <inttypes.h>
#include <string.h>

enum { START_PATIENCE_MS = 100, LOOK_EVERY_MS = 2 };

void watch_stop(struct watch *watch)
{
    transfer_destroy(watch->stream);
    *watch = (struct watch){0};
}

/* A watch has one range, so the few processes whose arcs wrap round watch all the presences. */
static json_t *request_for(const char *prefix, struct arc arc, uint64_t start_revision)
{
    if (arc.first + arc.reach < arc.first)
        arc = WHOLE_RING;
    json_t *range = keys_of_arc(prefix, KIND_PRESENCE, arc);
    if (json_object_set_new(range, "start_revision", json_sprintf("%" PRIu64, start_revision)) == 0)
        return json_pack("{so}", "create_request", range);
    json_decref(range);
    return NULL;
}

static void start(struct watch *watch, struct gateway *gateway, struct arc arc)
{
    json_t *request = request_for(gateway->address.parts[ETCD_PREFIX], arc, watch->revision + 1);
    int64_t give_up_ms = os_now_ms() + START_PATIENCE_MS;
    watch->endpoint = gateway->current;
    watch->stream = gateway_start_aside(gateway, "watch", request);
    while (watch->stream != NULL && watch->stream->result.body.size == 0 && os_now_ms() < give_up_ms &&
           !transfer_wait(watch->stream, os_now_ms() + LOOK_EVERY_MS))
        continue;
}

/* What has changed does not matter, since the caller then reads the arc again. */
bool watch_is_quiet(struct watch *watch, struct gateway *gateway, struct arc arc)
{
    if (watch->stream == NULL && watch->revision != 0)
        start(watch, gateway, arc);
    if (watch->stream == NULL || watch->endpoint != gateway->current ||
        transfer_wait(watch->stream, os_now_ms()))
        return false;
    const char *heard = watch->stream->result.body.data;
    return heard != NULL && strstr(heard, "\"events\"") == NULL && strstr(heard, "\"canceled\"") == NULL;
}
