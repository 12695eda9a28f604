/*
 * troth/saga.h - sagas and TCC, on a durable engine in your own database. <troth/patterns.h> includes this.
 *
 * A definition lists steps. A run is one use of it, known by the definition's name and the caller's key. Any
 * worker that has the definition can advance any of its runs.
 *
 * Threads:  an engine is shared by the process, and starts no thread. Each worker brings its own session.
 */
#ifndef TROTH_SAGA_H
#define TROTH_SAGA_H

#include <troth/message.h>
#include <troth/patterns.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct troth_engine troth_engine;
typedef struct troth_step troth_step;

#define TROTH_MAX_STEPS 64
#define TROTH_MAX_KEY 200           /* Bytes. */
#define TROTH_MAX_PAYLOAD (1 << 20) /* Bytes; also for all of a run's results together. */
#define TROTH_MAX_SIGNAL (1 << 16)  /* Bytes of a signal's payload. */

/* ---- Definitions ---- */

/** What a step does. Set at most one of `transact`, `call` and `url`. With none, it does nothing. */
typedef struct troth_action {
    /**
     * Work on Troth's resources, in a transaction that is open on `session` and must be left open. It commits
     * along with the run's progress if the answer is TROTH_DONE, so it takes effect exactly once.
     */
    troth_answer (*transact)(troth_step *step, troth_session *session, void *context);
    /** Anything else. It may be called again, late, and by two workers at once; see troth_step_id(). */
    troth_answer (*call)(troth_step *step, void *context);
    /** POST the payload here, which is like `call`. The manual says what each status means. */
    const char *url;
    void *context;
} troth_action;

typedef struct troth_step_definition {
    const char *name;
    troth_action action; /**< For TCC, the try. */
    /** The compensation, or cancel. It may be called for a `call` or `url` action that never ran. */
    troth_action undo;
    troth_action confirm; /**< TCC only. */
} troth_step_definition;

typedef struct troth_request troth_request;

/** How one `url` is called, and what its answers mean. Zero is the default for every field. */
typedef struct troth_http_options {
    unsigned version; /**< Leave 0. It lets later releases add fields. */
    /** The statuses that say it had no effect and never will, ending with 0. Default: 422 alone. */
    const int *refusing;
    /** Statuses that say it is done, ending with 0, besides each 2xx other than 202. */
    const int *done;
    const troth_header *headers; /**< Their values are sent as they are, and never stored or shown. */
    size_t header_count;
    const char *body;         /**< Text to send in place of the payload. */
    const char *content_type; /**< Default: the definition's. */
    /**
     * Called before each attempt, with the action's `context`, to set headers or the body. The request is
     * sent if it answers TROTH_DONE. Any other answer is the attempt's.
     */
    troth_answer (*prepare)(troth_step *step, troth_request *request, void *context);
} troth_http_options;

/**
 * These copy what they are given, and replace the body or a header of that name. If that is malformed, the
 * attempt fails with the reason, and nothing is sent.
 */
void troth_request_set_header(troth_request *request, const char *name, const char *value);
void troth_request_set_body(troth_request *request, const void *bytes, size_t size);

/**
 * What a step waits for, in place of an action, while it holds no worker. Set `signal`, or one of the three
 * times, or both. With both, the time is a timeout, which counts as a refusal.
 */
typedef struct troth_wait {
    /** Wait for troth_saga_signal() with this step's name. The signal's payload is the step's result. */
    bool signal;
    bool optional;         /**< After the timeout the run goes on, and the step has no result. */
    int64_t for_ms;        /**< From when the run reaches the step. */
    int64_t until_unix_ms; /**< By the database's clock. */
    /**
     * Work out such a time from the payload and the earlier results. A negative one counts as a refusal. It
     * may be called again, but the time with which the wait began holds.
     */
    int64_t (*until)(const troth_step *step, void *context);
    void *context;
} troth_wait;

/** Further settings for one step, which it names. Zero is the default for every other field. */
typedef struct troth_step_options {
    const char *step;
    troth_wait wait;
    const troth_http_options *action_http; /**< For the action's `url`. */
    const troth_http_options *undo_http;
    const troth_http_options *confirm_http;
    void *reserved[8]; /**< Leave NULL. Later releases put fields here. */
} troth_step_options;

typedef enum troth_pattern {
    TROTH_PATTERN_BACKWARD = 0, /**< A refusal undoes the steps. So does the deadline, parked or not. */
    TROTH_PATTERN_FORWARD,      /**< A refusal, or the deadline, parks the run. */
    TROTH_PATTERN_TCC           /**< Try all; then confirm all, or else cancel all. */
} troth_pattern;

/** Zero is the default for each field after `step_count`. Names are 1 to 40 letters, digits, _, - or . */
typedef struct troth_saga {
    const char *name;
    unsigned version; /**< Raise it when the steps change, and keep the old definition until its runs end. */
    const troth_step_definition *steps;
    size_t step_count;
    troth_pattern pattern;
    int64_t deadline_ms;     /**< From the start, for the actions. Default: 60 s for TCC, otherwise none. */
    int64_t step_timeout_ms; /**< For one attempt. A dead worker's run is resumed after this. Default 30 s. */
    int64_t keep_ms;         /**< How long a finished run, and so its key, is remembered. Default 7 days. */
    troth_backoff retries;
    troth_isolation isolation;         /**< For `transact`. */
    const char *content_type;          /**< Of the payload, for HTTP. Default application/json. */
    const troth_step_options *options; /**< At most one for each step, in any order. */
    size_t option_count;
    void *reserved[6]; /**< Leave NULL. Later releases put fields here. */
} troth_saga;

/* ---- Within a step. Everything returned lasts until the step does, and bytes are followed by a NUL. ---- */

const char *troth_step_key(const troth_step *step);
const char *troth_step_payload(const troth_step *step, size_t *size);

/** An id for the barrier. It is the same for every attempt at this step of this run, its undo and confirm. */
const char *troth_step_id(const troth_step *step);

/** What the named step's action left, or NULL. `size` may be NULL. */
const char *troth_step_result(const troth_step *step, const char *name, size_t *size);

/** Leave a result, which is kept if this is an action that answers TROTH_DONE. */
void troth_step_set_result(troth_step *step, const void *bytes, size_t size);

/** Record why the step failed, for `troth saga show`. Returns `answer`, so that a step can end with it. */
troth_answer troth_step_explain(troth_step *step, troth_answer answer, const char *why);

/** As troth_step_explain() with TROTH_AGAIN, for a server that is down or overloaded. It uses no attempt. */
troth_answer troth_step_outage(troth_step *step, const char *why);

/* ---- The engine ---- */

/**
 * @param sagas  Ends with NULL. The definitions are not copied, and must outlast the engine.
 * @retval TROTH_EUSAGE  A definition is wrong.
 */
troth_result troth_engine_open(troth_tm *tm, const char *resource, const troth_saga *const *sagas,
                               troth_engine **out, troth_error *err);
void troth_engine_close(troth_engine *engine);

/**
 * Claim one run that is due, waiting up to `wait_ms` for one, and advance it until it ends or must pause. A
 * step that fails does not make this call fail. Call it in a loop, outside any transaction. It also prunes
 * finished runs.
 *
 * @param worked  Receives whether there was a run; may be NULL.
 */
troth_result troth_engine_work(troth_engine *engine, troth_session *session, int64_t wait_ms, bool *worked,
                               troth_error *err);

/* These values are stored. */
typedef enum troth_saga_state {
    TROTH_SAGA_ACTING = 0,
    TROTH_SAGA_CONFIRMING = 1,
    TROTH_SAGA_UNDOING = 2,
    TROTH_SAGA_DONE = 3,
    TROTH_SAGA_UNDONE = 4,
    TROTH_SAGA_ABANDONED = 5
} troth_saga_state;

/**
 * Start a run of the highest version of `name`, for a worker to advance. If a transaction is open, the
 * start is part of it, and a database error rolls it back. If the key is in use the call does nothing, so it
 * is always safe to repeat.
 *
 * @retval TROTH_EUSAGE  Also when the key is in use with another payload.
 */
troth_result troth_saga_start(troth_engine *engine, troth_session *session, const char *name, const char *key,
                              const void *payload, size_t size, troth_error *err);

/**
 * Start a run outside any transaction, and then advance it on this thread until it ends or must pause.
 *
 * @param state  Receives where the run stands. If it has not ended, workers go on with it.
 */
troth_result troth_saga_run(troth_engine *engine, troth_session *session, const char *name, const char *key,
                            const void *payload, size_t size, troth_saga_state *state, troth_error *err);

/* ---- Signals. They need no engine. ---- */

typedef enum troth_signal_outcome {
    TROTH_SIGNAL_UNKNOWN = 0, /**< The call failed. It is safe to repeat. */
    TROTH_SIGNAL_ACCEPTED,    /**< The step has it, or will if the run gets that far. */
    TROTH_SIGNAL_DUPLICATE,   /**< It was accepted before. */
    TROTH_SIGNAL_CONFLICT,    /**< One with another payload was accepted before, and that one stands. */
    TROTH_SIGNAL_TOO_LATE     /**< The wait has timed out, or the run has stopped acting. */
} troth_signal_outcome;

/**
 * Send a run the signal that `step` waits for, at any time after the run was started. If a transaction is
 * open, the signal is part of it: the run stays locked until it ends, and after a failure it cannot commit.
 *
 * @param outcome  Must not be NULL. Only TROTH_SIGNAL_ACCEPTED changes anything.
 * @retval TROTH_EUSAGE  There is no such run, or it has no such step that waits for a signal.
 */
troth_result troth_saga_signal(troth_session *session, const char *resource, const char *name,
                               const char *key, const char *step, const void *payload, size_t size,
                               troth_signal_outcome *outcome, troth_error *err);

/* ---- Inspecting runs, and acting on them. These need no engine, and work on a passive manager. ---- */

typedef enum troth_wait_kind { TROTH_WAIT_NONE = 0, TROTH_WAIT_SIGNAL, TROTH_WAIT_TIME } troth_wait_kind;

/** The audit record of troth_saga_skip(). */
typedef struct troth_saga_skip_info {
    size_t step;
    int64_t at_unix_ms;
    const char *who;
    const char *why;
    const char *error; /**< The undo's last failure. */
} troth_saga_skip_info;

/** The strings last until the callback returns, and may hold any bytes. */
typedef struct troth_saga_info {
    const char *name;
    const char *key;
    unsigned version;
    troth_pattern pattern;
    troth_saga_state state;
    bool parked;       /**< It needs a person. That includes one that no worker has taken for five minutes. */
    const char *steps; /**< Their names, with a space between. */
    size_t step;       /**< The step that the run is at, counting from 0. */
    unsigned attempts; /**< At that step. */
    int64_t age_ms;
    int64_t due_in_ms;   /**< Until a worker may next take it, or -1 if none will. */
    const char *error;   /**< The last failure, or "". */
    const char *cause;   /**< Why it is being undone, or "". */
    const char *payload; /**< NULL in a list. */
    size_t payload_size;
    const char *results[TROTH_MAX_STEPS]; /**< NULL in a list, or where there is none. */
    size_t result_sizes[TROTH_MAX_STEPS];
    troth_wait_kind waits[TROTH_MAX_STEPS]; /**< What each step waits for. */
    bool waiting;                           /**< It is waiting at `step` now, and is not parked. */
    int64_t wait_left_ms;                   /**< Until that wait's time, or -1 if there is none. */
    bool signalled[TROTH_MAX_STEPS];        /**< The step's signal has come. False in a list. */
    const troth_saga_skip_info *skips;      /**< None in a list. */
    size_t skip_count;
} troth_saga_info;

typedef void troth_saga_fn(void *context, const troth_saga_info *run);

typedef enum troth_saga_filter {
    TROTH_SAGA_LIST_UNFINISHED = 0,
    TROTH_SAGA_LIST_PARKED,
    TROTH_SAGA_LIST_ALL
} troth_saga_filter;

/** Report at most `limit` runs, oldest first. `total`, which may be NULL, receives how many there are. */
troth_result troth_saga_list(troth_session *session, const char *resource, troth_saga_filter filter,
                             size_t limit, troth_saga_fn *report, void *context, size_t *total,
                             troth_error *err);

/** Report one run in full, or nothing if there is no such run. */
troth_result troth_saga_show(troth_session *session, const char *resource, const char *name, const char *key,
                             troth_saga_fn *report, void *context, troth_error *err);

#define TROTH_MAX_WAITS_COUNTED 1000

typedef struct troth_wait_count {
    const char *name;
    const char *step;
    troth_wait_kind waits_for;
    size_t count; /**< Counting stops at TROTH_MAX_WAITS_COUNTED, so that the call stays quick. */
} troth_wait_count;

typedef void troth_wait_count_fn(void *context, const troth_wait_count *waits);

/** Report how many runs are waiting at each step of each saga, where there are any. */
troth_result troth_saga_count_waits(troth_session *session, const char *resource, troth_wait_count_fn *report,
                                    void *context, troth_error *err);

typedef enum troth_steering {
    TROTH_STEER_RETRY,  /**< Give a parked run new attempts. A forward saga also loses its deadline. */
    TROTH_STEER_ABORT,  /**< Undo a run that is still acting. */
    TROTH_STEER_ABANDON /**< End a parked run where it stands, for a person to put things right. */
} troth_steering;

/** @retval TROTH_EUSAGE  There is no such run, or its state does not allow that. */
troth_result troth_saga_steer(troth_session *session, const char *resource, const char *name, const char *key,
                              troth_steering steering, troth_error *err);

/**
 * Retry the `limit` oldest parked runs, apart from any whose `transact` may have committed in part.
 *
 * @param count  Receives how many were retried, also after a failure; may be NULL.
 */
troth_result troth_saga_retry_all(troth_session *session, const char *resource, size_t limit, size_t *count,
                                  troth_error *err);

/**
 * Go on undoing a run without the undo of `step`. troth_saga_show() reports `who` and `why`, which must each
 * be 1 to 1,000 bytes. This one call needs a transaction, so the manager must not be passive.
 *
 * @retval TROTH_EUSAGE  The run is not at that undo, or it has not failed.
 */
troth_result troth_saga_skip(troth_session *session, const char *resource, const char *name, const char *key,
                             const char *step, const char *who, const char *why, troth_error *err);

#ifdef __cplusplus
}
#endif

#endif
