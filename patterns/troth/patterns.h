/*
 * troth/patterns.h - for work that cannot hold locks, or has no XA. Link with `pkg-config troth-patterns`.
 *
 * Each pattern keeps its state in tables of a PostgreSQL or MySQL resource that has `patterns = true` in the
 * configuration. `troth init` creates them.
 */
#ifndef TROTH_PATTERNS_H
#define TROTH_PATTERNS_H

#include <troth/troth.h>

#ifdef __cplusplus
extern "C" {
#endif

/** What came of one attempt at a step. */
typedef enum troth_answer {
    TROTH_AGAIN = 0, /**< It failed for now, or nobody can tell whether it took effect. */
    TROTH_DONE,
    TROTH_REFUSED /**< It had no effect, and would be refused again. */
} troth_answer;

/** Work in an open transaction that commits if it answers TROTH_DONE. It may be run again. */
typedef troth_answer troth_task_fn(troth_session *session, void *context);

/** How something that fails is tried again. Zero is the default for every field. */
typedef struct troth_backoff {
    unsigned attempts;        /**< After this many, it is parked for a person. Default 20. */
    int64_t first_pause_ms;   /**< Doubled each time, and cut at random by up to half. Default 100. */
    int64_t longest_pause_ms; /**< Default 5 minutes. */
} troth_backoff;

/** Create and fill the tables in each resource that has `patterns = true`, or what is missing of them. */
troth_result troth_patterns_init(const troth_config *config, troth_error *err);

/** Check that each of those tables is readable, and in this release's format. A passive manager will do. */
troth_result troth_patterns_check(troth_session *session, const char *resource, troth_error *err);

/** The SQL that troth_patterns_init() would run. Release `*out` with free(). */
troth_result troth_patterns_init_sql(const troth_config *config, char **out, troth_error *err);

#ifdef __cplusplus
}
#endif

#include <troth/barrier.h>
#include <troth/inbox.h>
#include <troth/inbox_admin.h>
#include <troth/message.h>
#include <troth/outbox.h>
#include <troth/saga.h>

#endif
