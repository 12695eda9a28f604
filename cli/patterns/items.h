/* items.h - listing, finding and acting on an item, which is a saga's run or a message. */
#ifndef TROTH_CLI_PATTERNS_ITEMS_H
#define TROTH_CLI_PATTERNS_ITEMS_H

#include "cli/patterns/resources.h"
#include "cli/view.h"

#define RESOURCE_OPTION                                                                  \
    {                                                                                    \
        "resource", "NAME", "look only there, not in each resource with patterns = true" \
    }
#define LIMIT_OPTION                                                    \
    {                                                                   \
        "limit", "N", "list at most this many from each resource (100)" \
    }

/* The context of a resource_fn that collects items. */
struct search {
    const struct call *call; /* NULL for `troth status`. */
    bool only_parked;
    bool finished_too;
    size_t limit;          /* From each resource. */
    char *const *operands; /* If not NULL, they name the one item that is wanted. */
    const char *resource;  /* The one being visited. */
    json_t *items;         /* The caller's array, which receives them. */
    size_t count;          /* Of those that the library reported. */
    size_t total;          /* Including those past the limit. */
};

struct item_kind {
    const char *noun;
    const char *plural;         /* Also the member of a report that lists them. */
    const char *const *names;   /* The members that name one. Ends with NULL. */
    const char *const *columns; /* The members that a list shows. Ends with NULL. */
    resource_fn *list;
    resource_fn *find;
    troth_result (*fail_to_find)(struct call *call);
    void (*view)(FILE *stream, const json_t *item);
};

extern const struct item_kind run_kind;
extern const struct item_kind message_kind; /* In an outbox. */
extern const struct item_kind letter_kind;  /* In an inbox. It finds only those that wait. */
extern const struct item_kind dead_letter_kind;

resource_fn summarize_outbox; /* Its context is an array, which receives the outbox's figures. */
resource_fn summarize_waits;  /* The same, for the runs that wait at each step. */
void view_waits(const json_t *summary);
resource_fn summarize_inboxes;  /* Its context is a status report. */
#define THE_BROKER "the broker" /* As a problem's resource. No resource's name has a space. */

struct action {
    const char *word;
    const char *warning; /* NULL if nobody need be asked. */
    const char *outcome;
    resource_fn *take; /* Its context is the call. */
};

troth_result items_list(struct call *call, const struct item_kind *kind);
/* The one item that the operands name, which the caller releases. After a failure it is NULL. */
troth_result item_find(struct call *call, const struct item_kind *kind, json_t **item);
troth_result item_act_on(struct call *call, const struct item_kind *kind, const json_t *item,
                         const struct action *action);
/* Both of the above. */
troth_result item_act(struct call *call, const struct item_kind *kind, const struct action *action);

/* The context of an action's `take` when it acts on many items. */
struct bulk {
    struct call *call;
    size_t limit; /* From each resource: --limit, or else SIZE_MAX. */
    size_t count; /* `take` adds how many it acted on, also after a failure. */
};

/* For --all: take the action in each resource. Its `outcome` follows the count, and nobody is asked. */
troth_result items_act(struct call *call, const struct item_kind *kind, const struct action *action);

#endif
