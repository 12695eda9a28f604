/* runs.h - the runs of sagas and TCC, as JSON and as text. docs/command.md gives the shape. */
#ifndef TROTH_CLI_PATTERNS_RUNS_H
#define TROTH_CLI_PATTERNS_RUNS_H

#include <jansson.h>
#include <stdio.h>
#include <troth/patterns.h>

/* The context of list_runs() and find_run(), which are visitors for visit_pattern_resources(). */
struct run_search {
    troth_saga_filter filter; /* For a list, */
    size_t limit;             /* of at most this many from each resource. */
    const char *name;         /* For one run. */
    const char *key;
    json_t *runs; /* The caller's array, which receives them. */
    size_t total; /* Including those past the limit. */
};

troth_result list_runs(void *search, troth_session *session, const char *resource, troth_error *err);
troth_result find_run(void *search, troth_session *session, const char *resource, troth_error *err);

void view_run(FILE *stream, const json_t *run);

#endif
