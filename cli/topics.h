/* topics.h - the lists in a status report. `troth status`, the metrics, the page and the hook all use them.
 */
#ifndef TROTH_CLI_TOPICS_H
#define TROTH_CLI_TOPICS_H

#include "cli/json.h"

/* When an item needs a person. URGENCY_IF_OLD goes by its own "age_s", not by when it was first seen. */
enum urgency { URGENCY_NONE, URGENCY_IF_IT_LASTS, URGENCY_IF_OLD, URGENCY_AT_ONCE };

struct column {
    const char *key;
    const char *heading;
};

struct topic {
    const char *name;   /* The hook's reason, and the start of each metric's name. */
    const char *member; /* The report's array that has its items, or NULL if that has the topic's name. */
    const char *state;  /* If not NULL, only the items with this "state" belong to the topic. */
    const char *having; /* If not NULL, only the items in which this member is above 0 do. */
    const char
        *total; /* If the array is capped, or its items are inboxes, the member that has the true count. */
    const char *lister; /* The command that lists them all, or NULL for `troth status --all`. */
    const char *metric; /* The count's name, after "troth_", or NULL if it has metrics of its own. */
    const char *title;
    const char *meaning; /* One sentence, for the page and the metric's help. */
    enum urgency urgency;
    bool has_ages;                /* Items have "age_s". */
    bool has_branches;            /* Items have "branches". */
    const struct column *columns; /* Ends with a NULL key. */
};

extern const struct topic topics[]; /* Most urgent first. Ends with a NULL name. */

const struct topic *topic_named(const char *name);
/* The topic's next item at or after `*index`, which moves past it; or NULL. */
json_t *topic_next(const struct topic *topic, const json_t *report, size_t *index);
size_t topic_count(const struct topic *topic, const json_t *report); /* Listed or not. */
const char *topic_lister(const struct topic *topic);
bool has_problem(const json_t *report, const char *resource);
const char *item_identity(const json_t *item); /* By which it is known from one report to the next. */

#endif
