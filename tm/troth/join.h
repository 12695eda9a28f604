/*
 * troth/join.h - one transaction across processes. <troth/troth.h> includes this.
 *
 *     the root                           a subordinate
 *     troth_begin()
 *     troth_export()     --- token -->   troth_join()
 *     its own work                       its own work, on its own connections
 *     troth_accept()    <-- receipt ---  troth_prepare()
 *     troth_commit()                     Troth commits, in the background
 *
 * Store:    all must share one decision store, in a database or in etcd. Their resources may differ.
 * Secrecy:  a token or receipt is plain text that is safe in a URL, a header or a shell word. It is no
 *           password: it is of use only to a process that can write to the store.
 */
#ifndef TROTH_JOIN_H
#define TROTH_JOIN_H

#include <troth/troth.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TROTH_TOKEN_SIZE 80 /* A token or a receipt, with its terminator. */
#define TROTH_MAX_GUESTS 32 /* Subordinates in one transaction, at all depths together. */

/**
 * Invite one other process into the open transaction, which from now on commits only with that process's
 * receipt. A subordinate may invite others in turn. If this fails, the transaction can only roll back.
 */
troth_result troth_export(troth_session *session, char token[TROTH_TOKEN_SIZE], troth_error *err);

/**
 * Accept a subordinate's receipt. Accepting the same receipt twice does no harm. On failure the transaction
 * stays open, and still needs a receipt for that token.
 *
 * @retval TROTH_EUSAGE       The text is not a receipt, belongs to another transaction, or is for a token
 *                            that already has a different receipt.
 * @retval TROTH_ROLLED_BACK  The subordinate has died or run out of time. The token may be sent again.
 */
troth_result troth_accept(troth_session *session, const char *receipt, troth_error *err);

/**
 * Begin a part of the transaction that exported `token`. It ends with troth_prepare() or troth_rollback(),
 * and has no more time than that transaction had left. Each part that is under way needs its own session.
 * It has that transaction's label, unless troth_label_next() gave it another.
 *
 * @retval TROTH_EUSAGE       The text is not a token, or this session has already prepared a part of that
 *                            transaction.
 * @retval TROTH_ROLLED_BACK  That transaction is over, so nothing was begun.
 */
troth_result troth_join(troth_session *session, const char *token, const troth_options *options,
                        troth_error *err);

/**
 * Prepare a joined transaction. It then commits or rolls back with the root, in the background. If this
 * process dies, the root may still commit, and recovery then commits this part too.
 *
 * The next call on the session waits for that to finish. Do not use the session's handles before then.
 *
 * @retval TROTH_OK           Return `receipt` to whoever sent the token.
 * @retval TROTH_ROLLED_BACK  There is no receipt, and nothing happened here.
 */
troth_result troth_prepare(troth_session *session, char receipt[TROTH_TOKEN_SIZE], troth_error *err);

/** Optional. Wait for the end of the transaction just prepared, with the results of troth_commit(). */
troth_result troth_await(troth_session *session, troth_error *err);

#ifdef __cplusplus
}
#endif

#endif
