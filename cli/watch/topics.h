/* topics.h - the lists in a status report. Each row here gives its metrics, its section and its hook reason.
 */
#ifndef TROTH_CLI_WATCH_TOPICS_H
#define TROTH_CLI_WATCH_TOPICS_H

#include <jansson.h>
#include <stdbool.h>

enum urgency { URGENCY_NONE, URGENCY_IF_IT_LASTS, URGENCY_IF_OLD /* By its own "age_s". */, URGENCY_AT_ONCE };

struct column {
    const char *key;
    const char *heading;
};

struct topic {
    const char *name;     /* The hook's reason, and the start of each metric's name. */
    const char *member;   /* The report's array that has its items, */
    const char *state;    /* and their "state", or NULL for all of them. */
    const char *total;    /* If that array is capped, the member that has the true count, */
    const char *lister;   /* and the command that lists the rest. */
    const char *identity; /* The member by which an item is known from one report to the next. */
    const char *metric;   /* The count's name, after "troth_", or NULL if it has metrics of its own. */
    const char *title;
    const char *meaning; /* One sentence, for the page and the metric's help. */
    enum urgency urgency;
    bool has_ages;                /* Items have "age_s". */
    bool has_branches;            /* Items have "branches". */
    bool is_about_reach;          /* While it has items, other topics may be missing some. */
    const struct column *columns; /* Ends with a NULL key. */
};

extern const struct topic topics[]; /* Most urgent first. Ends with a NULL name. */

/* The topic's next item at or after `*index`, which moves past it; or NULL. */
json_t *topic_next(const struct topic *topic, const json_t *report, size_t *index);
size_t topic_count(const struct topic *topic, const json_t *report); /* Listed or not. */

#endif
