/*
 * next.c - choosing the next arrival, from the inbox's lane or from the broker.
 *
 * Invariant: an inbox goes past a message only once that has taken effect or waits in the database. So a key
 * that was found clear stays clear for the arrivals that were checked with it, until one of them does not
 * take effect at once. That lets one check serve many messages.
 */
#include "patterns/inbox/inbox.h"
#include "patterns/inbox/order.h"

#include <string.h>

enum {
    RECEIVING_PERIOD_MS = 50, /* A busy reader stops this often to fill the lanes. */
    /* Each copy puts its key in doubt again, so asking about every arrival would take quadratic time. */
    MOST_ASKED = 16
};

/* An arrival that may be dealt with now, if there is one, and its list. */
struct choice {
    struct arrivals *list;
    struct arrival *arrival;
};

static bool is_held_back(const troth_inbox *inbox, const struct arrivals *list, const struct arrival *arrival)
{
    return list == &inbox->intake.arrivals && lanes_hold_back(&inbox->lanes, arrival);
}

static struct choice choose(troth_inbox *inbox)
{
    struct arrivals *list =
        inbox->lanes.arrivals.count > 0 ? &inbox->lanes.arrivals : &inbox->intake.arrivals;
    struct arrival *arrival = list->first;
    while (arrival != NULL && is_held_back(inbox, list, arrival))
        arrival = arrival->next;
    return (struct choice){list, arrival};
}

static bool needs_check(const troth_inbox *inbox, const struct arrivals *list, const struct arrival *arrival)
{
    return arrival->letter.key[0] != '\0' && arrival->key_state == KEY_UNCHECKED &&
           !is_held_back(inbox, list, arrival);
}

static troth_result ask_about_keys(const troth_inbox *inbox, struct db *db, struct choice from,
                                   troth_error *err)
{
    struct arrival *asked[MOST_ASKED];
    size_t statements[MOST_ASKED];
    size_t count = 0;
    for (struct arrival *at = from.arrival; at != NULL && count < MOST_ASKED; at = at->next) {
        if (needs_check(inbox, from.list, at)) {
            statements[count] = order_ask(db, inbox->queue, at->letter.key);
            asked[count++] = at;
        }
    }
    troth_result result = db_run(db, err);
    for (size_t i = 0; i < count && result == TROTH_OK; i++)
        asked[i]->key_state = db_rows(db, statements[i]) > 0 ? KEY_WAITING : KEY_CLEAR;
    return result;
}

/* Usually nothing in the queue waits at all, and then no key needs a statement of its own. */
static troth_result check_keys(const troth_inbox *inbox, struct db *db, struct choice from, troth_error *err)
{
    bool has_any;
    troth_result result = order_has_any(db, inbox->queue, &has_any, err);
    if (result != TROTH_OK || has_any)
        return result != TROTH_OK ? result : ask_about_keys(inbox, db, from, err);
    for (struct arrival *at = from.arrival; at != NULL; at = at->next) {
        if (needs_check(inbox, from.list, at))
            at->key_state = KEY_CLEAR;
    }
    return TROTH_OK;
}

/* From `first` on, its key is no longer known to be clear. */
static void doubt_key(struct arrival *first)
{
    for (struct arrival *at = first; at != NULL; at = at->next) {
        if (at->key_state == KEY_CLEAR && strcmp(at->letter.key, first->letter.key) == 0)
            at->key_state = KEY_UNCHECKED;
    }
}

static troth_result deal_with(troth_inbox *inbox, struct db *db, struct choice choice, troth_error *err)
{
    bool at_once = false;
    troth_result result = TROTH_OK;
    if (needs_check(inbox, choice.list, choice.arrival))
        result = check_keys(inbox, db, choice, err);
    if (result == TROTH_OK)
        result = handle_arrival(inbox, db, choice.arrival, &at_once, err);
    if (!at_once)
        doubt_key(choice.arrival);
    if (result != TROTH_OK)
        return result;
    consumer_acknowledge(&inbox->intake.link, choice.arrival, ACK_ONLY);
    arrivals_remove(choice.list, choice.arrival);
    return lanes_keep(&inbox->lanes, inbox->queue, db, err);
}

static bool may_find_lanes(const troth_inbox *inbox)
{
    return inbox->intake.role == ROLE_READING ? inbox->lanes.busy != 0 : inbox->intake.is_ordered;
}

static troth_result receive(troth_inbox *inbox, struct db *db, int64_t until_ms, troth_error *err)
{
    if (may_find_lanes(inbox))
        until_ms = LESSER(until_ms, inbox->lanes.next_claim_ms);
    inbox->dead_letters->idle(inbox->dead_letters);
    troth_result result = intake_receive(&inbox->intake, db, until_ms, err);
    if (result == TROTH_OK && inbox->intake.role == ROLE_READING)
        result = lanes_fill(&inbox->lanes, &inbox->intake, db, err);
    /* After a failure the lanes may not be known, so come here again before choosing. */
    inbox->next_receiving_ms = result == TROTH_OK ? os_now_ms() + RECEIVING_PERIOD_MS : 0;
    return result;
}

troth_result take_next(troth_inbox *inbox, struct db *db, int64_t until_ms, bool *worked, troth_error *err)
{
    troth_result result = lanes_keep(&inbox->lanes, inbox->queue, db, err);
    bool has_work = choose(inbox).arrival != NULL;
    if (result == TROTH_OK && (!has_work || os_now_ms() >= inbox->next_receiving_ms))
        result = receive(inbox, db, has_work ? 0 : until_ms, err);
    if (result == TROTH_OK && may_find_lanes(inbox))
        result = lanes_claim(&inbox->lanes, inbox->queue, db, err);
    struct choice choice = choose(inbox);
    *worked = result == TROTH_OK && choice.arrival != NULL;
    return *worked ? deal_with(inbox, db, choice, err) : result;
}
