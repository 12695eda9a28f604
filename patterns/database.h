/* database.h - runs statements on the patterns' tables through a session. sql/db.h builds them. */
#ifndef TROTH_PATTERNS_DATABASE_H
#define TROTH_PATTERNS_DATABASE_H

#include "patterns/api.h"
#include "sql/db.h"

/* Fails unless the resource has `patterns = true`, and can hold the tables. */
troth_result db_check_resource(const troth_config *config, const char *resource, troth_error *err);
/* The dialect of a resource that has passed that check. */
const struct dialect *db_dialect(const troth_config *config, const char *resource);

/* Touches no server. Close it whether or not that worked. */
troth_result db_open(struct db *db, troth_session *session, const char *resource, troth_error *err);

/*
 * In the open transaction, or else in autocommit, with no row count checked. A failure ends a transaction
 * that db_begin() began, and leaves any other failed.
 */
troth_result db_run(struct db *db, troth_error *err);
/* As the end of the open transaction, or else as one of their own. */
troth_result db_commit(struct db *db, troth_error *err);
troth_result db_commit_within(struct db *db, int64_t timeout_ms, troth_error *err);
troth_result db_begin(struct db *db, troth_error *err);
/* For a short transaction of the patterns' own, as those above are. MySQL locks no gaps in it. */
troth_options db_own_options(int64_t timeout_ms);

#endif
