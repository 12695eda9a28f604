#include "tm/store/shared/ring.h"

#include "xa/base/macros.h"

#include <stdlib.h>

enum { PEERS_PER_TICK = 40 };

static int nearest_first(const void *left, const void *right, void *start)
{
    uint64_t a = ((const struct member *)left)->owner - *(const uint64_t *)start;
    uint64_t b = ((const struct member *)right)->owner - *(const uint64_t *)start;
    return (a > b) - (a < b);
}

/* Another application's processes do not count, since they may lack the resources that a dead one used. */
bool ring_fit(struct arc *arc, struct array *members, uint64_t application)
{
    unsigned peer_count = 0;
    if (members->count > 0)
        qsort_r(members->items, members->count, sizeof(struct member), nearest_first, &arc->first);
    ARRAY_EACH (const struct member, member, members) {
        bool is_peer = member->owner != arc->first && member->application == application;
        if (is_peer && member->present && member->leased && ++peer_count == PEERS_WATCHED) {
            arc->reach = member->owner - arc->first;
            return true;
        }
    }
    if (arc->reach == WHOLE_RING.reach)
        return true;
    arc->reach = arc->reach > UINT64_MAX / 2 ? UINT64_MAX : arc->reach * 2 + 1;
    return false;
}

unsigned ring_ticks_per_beat(struct arc arc)
{
    uint64_t peer_count = UINT64_MAX / (arc.reach / PEERS_WATCHED + 1); /* An estimate. */
    return (unsigned)LESSER(1 + peer_count / PEERS_PER_TICK, MOST_TICKS_PER_BEAT);
}
