#include "patterns/inbox/arrival.h"

#include "tm/base/error.h"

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

/* An arrival, and where it was in the list. */
struct placed {
    struct arrival *arrival;
    size_t place;
};

/* Gives 0 if the two have sequences that can be compared, or both have none. */
static int compare_series(const struct letter *a, const struct letter *b)
{
    int order = COMPARE(a->message.sequence != 0, b->message.sequence != 0);
    order = order != 0 ? order : COMPARE(a->outbox_hash, b->outbox_hash);
    return order != 0 ? order : strcmp(a->key, b->key);
}

static int by_place(const void *left, const void *right)
{
    const struct placed *a = left;
    const struct placed *b = right;
    int order = compare_series(&a->arrival->letter, &b->arrival->letter);
    return order != 0 ? order : COMPARE(a->place, b->place);
}

static int by_sequence(const void *left, const void *right)
{
    const struct letter *a = &((const struct placed *)left)->arrival->letter;
    const struct letter *b = &((const struct placed *)right)->arrival->letter;
    int order = compare_series(a, b) == 0 ? COMPARE(a->message.sequence, b->message.sequence) : 0;
    return order != 0 ? order : by_place(left, right);
}

/* Both sorts group the arrivals alike. The first lists each group's places, and the second who gets them. */
troth_result arrivals_sort(struct arrivals *arrivals, troth_error *err)
{
    size_t count = arrivals->count;
    if (count == 0)
        return TROTH_OK;
    struct placed *places = calloc(3 * count, sizeof *places);
    if (places == NULL)
        return error_no_memory(err);
    struct placed *takers = places + count;
    struct placed *sorted = takers + count;
    struct arrival *at = arrivals->first;
    for (size_t i = 0; i < count; i++, at = at->next)
        places[i] = takers[i] = (struct placed){at, i};
    qsort(places, count, sizeof *places, by_place);
    qsort(takers, count, sizeof *takers, by_sequence);
    for (size_t i = 0; i < count; i++)
        sorted[places[i].place] = takers[i];
    *arrivals = (struct arrivals){0};
    for (size_t i = 0; i < count; i++)
        arrivals_add(arrivals, sorted[i].arrival);
    free(places);
    return TROTH_OK;
}
