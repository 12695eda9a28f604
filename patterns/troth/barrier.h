/*
 * troth/barrier.h - makes a participant safe against duplicated, reordered and late calls, with one row in
 * its own transaction. It needs no engine. <troth/patterns.h> includes this.
 *
 * An id names one piece of work, and is the same for its action, confirm and undo. It is the time of its
 * issue in Unix seconds, "-", and then any printable ASCII without spaces. troth_step_id() is one.
 *
 * Each service has its own row for an id. A service is one application on one resource, unless the call says
 * otherwise.
 */
#include <troth/patterns.h> /* Outside the guard: it includes headers that need this one first. */

#ifndef TROTH_BARRIER_H
#define TROTH_BARRIER_H

#ifdef __cplusplus
extern "C" {
#endif

#define TROTH_BARRIER_ID_SIZE 201 /* The longest id, with its terminator. */

typedef enum troth_phase {
    TROTH_PHASE_ACTION = 0, /**< For TCC, the try. */
    TROTH_PHASE_CONFIRM,
    TROTH_PHASE_UNDO /**< The compensation, or cancel. */
} troth_phase;

typedef enum troth_barrier_verdict {
    TROTH_BARRIER_REFUSE = 0, /**< Answer "refused". The transaction can no longer commit. */
    TROTH_BARRIER_GO,         /**< Do the work, and commit. */
    TROTH_BARRIER_DUPLICATE,  /**< The work was done before. Skip it, commit, and answer "done". */
    /** The action of this undo never took effect. Commit, so that it never can, and answer "done". */
    TROTH_BARRIER_NOTHING_TO_UNDO
} troth_barrier_verdict;

/** One call that a participant has received. Zero is the default for each field but `resource` and `id`. */
typedef struct troth_barrier_call {
    unsigned version; /**< Leave 0. It lets later releases add fields. */
    const char *resource;
    const char *id;
    troth_phase phase;
    /**
     * Whose work it is, which must be the same for an action, its confirm and its undo. The default is
     * APPLICATION/RESOURCE. This and `handler` are 1 to 100 printable ASCII characters, without spaces.
     */
    const char *service;
    const char *handler; /**< Tells apart the pieces of work that one service does under one id. */
    /**
     * The barrier puts the action's result here, with a NUL after it, or NULL if it has none. It frees what
     * was here before, so start with NULL, and release the last with free().
     */
    char *result;
    size_t result_size;
} troth_barrier_call;

/** Make an id, for a caller that is not a step. */
troth_result troth_barrier_id(char id[TROTH_BARRIER_ID_SIZE], troth_error *err);

/** Read a Troth-Phase header: "action", "confirm" or "undo". False for anything else, or NULL. */
bool troth_phase_parse(const char *text, troth_phase *phase);

/**
 * Decide whether a call should take effect. Use it in the open transaction, before the call's work. Other
 * calls with this id wait until the transaction ends. Now and then it also prunes old rows, on a connection
 * of its own.
 *
 * After a failure the transaction is over or cannot commit. `*verdict` is then TROTH_BARRIER_REFUSE, but the
 * answer to give is "again".
 *
 * @retval TROTH_EUSAGE     Also for a confirm or undo whose row may have been pruned, or whose action may
 * have run under a former name of the application.
 * @retval TROTH_ERESOURCE  Also for a confirm or undo whose action does not show on every resource yet.
 */
troth_result troth_barrier_enter(troth_session *session, const char *resource, const char *id,
                                 troth_phase phase, troth_barrier_verdict *verdict, troth_error *err);

/**
 * Begin, enter the barrier, call `work` if the verdict is GO, and commit. It retries as troth_run() does. An
 * action that `work` refuses is recorded, so that no later copy of it takes effect.
 *
 * @param options  May be NULL.
 * @param err      Written with TROTH_AGAIN only.
 * @return What to answer the caller.
 */
troth_answer troth_barrier_run(troth_session *session, const char *resource, const char *id,
                               troth_phase phase, const troth_options *options, troth_task_fn *work,
                               void *context, troth_error *err);

/** As troth_barrier_enter(). A duplicate, a confirm and an undo receive the action's result. */
troth_result troth_barrier_admit(troth_session *session, troth_barrier_call *call,
                                 troth_barrier_verdict *verdict, troth_error *err);

/**
 * As troth_barrier_run(). With TROTH_DONE, `call` has the action's result, whether `work` set it just now or
 * for an earlier copy of the call. The work of a confirm or undo can read it too.
 */
troth_answer troth_barrier_serve(troth_session *session, troth_barrier_call *call,
                                 const troth_options *options, troth_task_fn *work, void *context,
                                 troth_error *err);

/**
 * In the transaction of an action whose verdict was GO, store its result of up to TROTH_MAX_PAYLOAD bytes,
 * and copy it to `call`. After a failure the transaction cannot commit.
 */
troth_result troth_barrier_set_result(troth_session *session, troth_barrier_call *call, const void *bytes,
                                      size_t size, troth_error *err);

/**
 * Delete a batch of the rows whose ids are older than `age_ms`, outside any transaction. From then on an id
 * as old as those is never let through without its row. The rows of a run that may not have ended stay, and
 * what an open transaction is using is left for another time.
 *
 * @param age_ms  0 means the table's own setting, which starts as 30 days.
 * @param more    Receives whether to call again; may be NULL.
 */
troth_result troth_barrier_prune(troth_session *session, const char *resource, int64_t age_ms, bool *more,
                                 troth_error *err);

#ifdef __cplusplus
}
#endif

#endif
