#include "patterns/inbox/arrival.h"

#include <stdlib.h>
#include <string.h>

void arrivals_add(struct arrivals *arrivals, struct arrival *arrival)
{
    *(arrivals->first == NULL ? &arrivals->first : &arrivals->last->next) = arrival;
    arrival->next = NULL;
    arrivals->last = arrival;
    arrivals->count++;
    arrivals->bytes += arrival->letter.packed.size;
}

void arrival_free(struct arrival *arrival)
{
    letter_release(&arrival->letter);
    free(arrival);
}

void arrivals_remove(struct arrivals *arrivals, struct arrival *arrival)
{
    struct arrival *before = NULL;
    for (struct arrival *at = arrivals->first; at != arrival; at = at->next)
        before = at;
    *(before == NULL ? &arrivals->first : &before->next) = arrival->next;
    if (arrivals->last == arrival)
        arrivals->last = before;
    arrivals->count--;
    arrivals->bytes -= arrival->letter.packed.size;
    arrival_free(arrival);
}

void arrivals_clear(struct arrivals *arrivals)
{
    while (arrivals->first != NULL)
        arrivals_remove(arrivals, arrivals->first);
}

static bool was_sent_before(const struct letter *a, const struct letter *b)
{
    return a->message.sequence != 0 && a->message.sequence < b->message.sequence &&
           a->outbox_hash == b->outbox_hash && strcmp(a->key, b->key) == 0;
}

/* Exchange the arrivals that two links point to. `early` is before `late` in the list. */
static void exchange(struct arrival **early, struct arrival **late)
{
    struct arrival *a = *early;
    struct arrival *b = *late;
    struct arrival *after_b = b->next;
    *late = a;
    b->next = a->next;
    a->next = after_b;
    *early = b;
}

void arrivals_sort(struct arrivals *arrivals)
{
    for (struct arrival **place = &arrivals->first; *place != NULL; place = &(*place)->next) {
        struct arrival **least = place;
        for (struct arrival **at = &(*place)->next; *at != NULL; at = &(*at)->next) {
            if (was_sent_before(&(*at)->letter, &(*least)->letter))
                least = at;
        }
        if (least != place)
            exchange(place, least);
        arrivals->last = *place;
    }
}
