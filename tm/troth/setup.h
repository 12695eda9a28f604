/* troth/setup.h - what `troth init` and `troth doctor` do. <troth/troth.h> includes this. */
#ifndef TROTH_SETUP_H
#define TROTH_SETUP_H

#include <troth/troth.h>

#ifdef __cplusplus
extern "C" {
#endif

/**
 * Create the tables, or the etcd keys, of the decision store. Safe to repeat. A directory needs nothing.
 * It fails with TROTH_ESTORE while a process of release 1.0 is running on the store.
 */
troth_result troth_init(const troth_config *config, troth_error *err);

/** The SQL that troth_init() would run, or "" if there is none. Release `*out` with free(). */
troth_result troth_init_sql(const troth_config *config, char **out, troth_error *err);

typedef enum troth_grade {
    TROTH_GRADE_OK,
    TROTH_GRADE_NOTE, /**< Worth knowing, and perhaps as intended. */
    TROTH_GRADE_PROBLEM
} troth_grade;

/** The strings last until the callback returns. They are never NULL, and are safe to print. */
typedef struct troth_check {
    troth_grade grade;
    const char *resource; /**< "" for the store, or for a check of the whole setup. */
    const char *name;     /**< Such as "settings". */
    const char *message;
    const char *fix; /**< "" if there is nothing to fix. */
} troth_check;

/** Return false to stop at the next point where no trial transaction is open. */
typedef bool troth_check_fn(void *context, const troth_check *check);

/**
 * Check each resource and the store, then prepare and roll back an empty transaction on each writable
 * resource. It registers in the decision store as troth_open() does, but recovers nothing.
 *
 * @param report  May be NULL.
 * @retval TROTH_EUNSETTLED  There was a TROTH_GRADE_PROBLEM, or `report` stopped it.
 */
troth_result troth_diagnose(const troth_config *config, troth_check_fn *report, void *context,
                            troth_error *err);

#ifdef __cplusplus
}
#endif

#endif
