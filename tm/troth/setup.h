/* troth/setup.h - what `troth init` and `troth doctor` do. <troth/troth.h> includes this. */
#ifndef TROTH_SETUP_H
#define TROTH_SETUP_H

#include <troth/troth.h>

#ifdef __cplusplus
extern "C" {
#endif

/** Create the tables, or the etcd keys, of the decision store. Safe to repeat. A directory needs nothing. */
troth_result troth_init(const troth_config *config, troth_error *err);

/** The SQL that troth_init() would run, or "" if there is none. Release `*out` with free(). */
troth_result troth_init_sql(const troth_config *config, char **out, troth_error *err);

#ifdef __cplusplus
}
#endif

#endif
