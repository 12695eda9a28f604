/*
 * troth/batch.h - hand Troth a transaction's statements, and it sends them with the prepare: two round trips
 * in all. <troth/troth.h> includes this.
 *
 *     const char *sql = "UPDATE accounts SET balance = balance - $1 WHERE id = $2";
 *     size_t debit = troth_batch_add(batch, "orders", sql, 1);
 *     troth_batch_int(batch, debit, 1, amount);
 *     troth_batch_int(batch, debit, 2, account);
 *     ...
 *     result = troth_batch_commit(session, batch, NULL, &err);
 *
 * Threads:  one thread uses a batch at a time, with any session.
 * Errors:   building a batch reports nothing. A mistake is remembered, and running the batch returns it.
 */
#ifndef TROTH_BATCH_H
#define TROTH_BATCH_H

#include <troth/troth.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct troth_batch troth_batch;

#define TROTH_ANY_ROWS (-1)
#define TROTH_MAX_STATEMENTS 1000000
#define TROTH_MAX_PARAMETERS 65535 /* In one statement. */

/** Release `*out` with troth_batch_free(). */
troth_result troth_batch_new(troth_batch **out, troth_error *err);
void troth_batch_free(troth_batch *batch);

/**
 * Remove every statement, and any mistake. It goes on keeping order and allowing merging, if it did. To run
 * the same statements again, just bind new values.
 */
void troth_batch_clear(troth_batch *batch);

/**
 * Add one statement, and return its number, counting from 0. Those of one resource run in order.
 *
 * @param sql   With the server's own placeholders: $1 for PostgreSQL, ? for MySQL.
 * @param rows  How many rows it must match or return, or TROTH_ANY_ROWS. Any other count rolls back.
 */
size_t troth_batch_add(troth_batch *batch, const char *resource, const char *sql, int64_t rows);

/** Bind a statement's parameter, counting from 1. The value is copied, and stays until it is bound again. */
void troth_batch_null(troth_batch *batch, size_t statement, size_t parameter);
void troth_batch_int(troth_batch *batch, size_t statement, size_t parameter, int64_t value);
/** An exact number, such as the amount "-1234.50". In this and the next two, NULL binds SQL's NULL. */
void troth_batch_decimal(troth_batch *batch, size_t statement, size_t parameter, const char *number);
/** UTF-8. Also for dates, and whatever else the server reads from text; not for numbers. */
void troth_batch_text(troth_batch *batch, size_t statement, size_t parameter, const char *text);
void troth_batch_binary(troth_batch *batch, size_t statement, size_t parameter, const void *bytes,
                        size_t size);

/**
 * Take the resources one at a time, in the order that they were added, at the cost of a round trip each.
 * Use it for rows that others contend for, because batches that go to every resource at once can deadlock
 * across them. Troth notices that within a second and then keeps order by itself, but this saves the wait.
 */
void troth_batch_keep_order(troth_batch *batch);

/**
 * Let the batch share a transaction with other threads' batches, which under load is several times faster. It
 * still gets its own result, rows, counts and error, as if the batches had run one after another, and a
 * commit is as durable as any. Its timeout includes any wait and any retry.
 *
 * Batches that are merged share:
 *   - the transaction's id and snapshot, PostgreSQL's now(), and their locks, until all of them have
 * committed;
 *   - one label, which is the first among theirs, followed by " +" and the number of other batches;
 *   - the moment at which deferred constraints and triggers run, so one may satisfy a constraint for another;
 *   - whatever a stored function or a trigger sets for the transaction or the session;
 *   - a lost reply to the deciding write, which leaves them all in doubt.
 *
 * A batch runs alone if it has any statement but a plain query or write, such as SET, SAVEPOINT or CALL, or
 * one that uses the session's state, such as set_config(), an @variable or LAST_INSERT_ID(). It also does so
 * if its session has given out a handle for one of its resources, or has run a statement there that changes
 * the connection. So does one with less than about 400 ms of its timeout left.
 */
void troth_batch_allow_merge(troth_batch *batch);

/**
 * As troth_label_next(), for a batch that goes to a queue and so has no session. It applies whenever the
 * batch is a whole transaction, and stays until it is set again or the batch is cleared.
 */
void troth_batch_label(troth_batch *batch, const char *label);

/**
 * Run the statements and commit, with the results of troth_commit().
 *
 * If a transaction is open, they are its last, and `options` must be NULL. Otherwise they are the whole of
 * one, which is run again after a deadlock or a serialization failure, as by troth_run().
 */
troth_result troth_batch_commit(troth_session *session, troth_batch *batch, const troth_options *options,
                                troth_error *err);

/**
 * Run the statements in the open transaction, and leave it open.
 *
 * On failure it is rolled back, and stays failed: the session refuses every batch and statement until
 * troth_rollback(), troth_begin(), or a commit, which reports this failure.
 */
troth_result troth_batch_run(troth_session *session, troth_batch *batch, troth_error *err);

/**
 * Run one resource's statements outside any transaction, in one round trip, with no row count checked. It is
 * for reads and single writes: after a failure, MySQL keeps what the other statements did.
 *
 * @retval TROTH_ERESOURCE  It could not connect, or a statement failed.
 * @retval TROTH_IN_DOUBT   The connection was lost, so they may have run.
 */
troth_result troth_batch_autocommit(troth_session *session, troth_batch *batch, troth_error *err);

/** The server's SQLSTATE for the statement that failed in the last run, or "". */
const char *troth_batch_sqlstate(const troth_batch *batch);

/** Whether this statement is the one that failed, or had the wrong count, in the last run. */
bool troth_batch_failed(const troth_batch *batch, size_t statement);

/** How many result sets the statement returned in the last run. Only a MySQL or MariaDB CALL has several. */
size_t troth_batch_result_sets(const troth_batch *batch, size_t statement);

/**
 * Make the next five calls read this result set, counting from 0. After a run they read the last, which is
 * also the one whose rows troth_batch_add() counts. False if there is no such set.
 */
bool troth_batch_choose_result_set(troth_batch *batch, size_t statement, size_t set);

/** How many rows the statement returned, or else matched, in the last run; -1 if it did not run. */
int64_t troth_batch_rows(const troth_batch *batch, size_t statement);
size_t troth_batch_columns(const troth_batch *batch, size_t statement);

/**
 * A value that the statement returned, as text, or as bytes for a binary column, followed by a NUL. Rows and
 * columns count from 0. NULL for SQL's NULL, or if there is no such value. Valid until the batch is next run.
 * After a rollback it is still there, although what it describes, such as a new id, is not.
 *
 * @param size  Receives its size; may be NULL.
 */
const char *troth_batch_value(const troth_batch *batch, size_t statement, size_t row, size_t column,
                              size_t *size);

/** The same as an integer. False, with `*value` unchanged, if it is NULL, no whole number, or out of range.
 */
bool troth_batch_value_int(const troth_batch *batch, size_t statement, size_t row, size_t column,
                           int64_t *value);

/** NULL if there is no such column. Valid until the batch is next run. */
const char *troth_batch_column_name(const troth_batch *batch, size_t statement, size_t column);

/**
 * The AUTO_INCREMENT value of the first row that the statement inserted on MySQL or MariaDB, or 0. It is the
 * statement's own, even in a merged batch. PostgreSQL reports none, so there use RETURNING, and read the row.
 */
uint64_t troth_batch_generated_id(const troth_batch *batch, size_t statement);

#ifdef __cplusplus
}
#endif

#endif
