/*
 * store.h - where commit decisions are kept.
 *
 * Invariant: once an owner is revoked it can never record again, and all that it did record is durable. So
 * recovery revokes first and reads second; in the other order, an owner could decide between the two.
 *
 * Every operation may be called from any thread.
 */
#ifndef TROTH_TM_STORE_STORE_H
#define TROTH_TM_STORE_STORE_H

#include "tm/store/state.h"
#include "xa/base/fault.h"

enum { HEARTBEAT_TICK_MS = 400 };

#define CLAIM_LOST \
    "this process lost its place in the decision store, after a pause, an outage or an eviction"

/* This process's right to decide. */
struct claim {
    uint64_t owner;
    uint64_t watermark; /* For the gtrid of a transaction that begins now. */
};

enum store_write {
    STORE_DURABLE,
    STORE_REFUSED,  /* Nothing was written, nor ever will be. */
    STORE_IN_DOUBT, /* It may or may not be there. The claim is lost, so recovery can find out. */
};

/* What one reading of the whole store showed. */
struct survey {
    struct log_state state;
    struct array problems; /* Of struct fault: parts of the store that prove nothing. */
    bool busy;             /* Another process was changing part of it, so survey again soon. */
};

enum survey_mode {
    SURVEY_LOOK,
    SURVEY_REVOKE, /* First revoke each owner that has died. */
};

struct store {
    const struct store_ops *ops;
    const struct vote_ops *votes; /* NULL unless other hosts can reach the store. */
    const char *host;             /* The name that owners record, if it is not the system's. */
};

struct store_ops {
    /* Optional. Create whatever `claim` cannot. Safe to repeat. */
    bool (*set_up)(struct store *store, struct fault *fault);

    /* Optional, for a store that `claim` creates and that `survey` reads as empty until then. */
    bool (*check_exists)(struct store *store, struct fault *fault);

    /* The current claim, after making a new one if there is none or it was lost. */
    bool (*claim)(struct store *store, struct claim *claim, struct fault *fault);
    /* Record durably that the owner uses this server, before any branch starts there. */
    bool (*enroll)(struct store *store, uint64_t owner, const struct participant *participant,
                   struct fault *fault);
    /* Optional. Whether the owner may prepare. It may not if recovery has already ended its sessions. */
    bool (*check_lease)(struct store *store, uint64_t owner, struct fault *fault);
    enum store_write (*decide)(struct store *store, const struct decision *decision, struct fault *fault);
    /* Note the participants' new states, forgetting the decision if all are done. Need not be durable. */
    void (*progress)(struct store *store, const struct decision *decision);
    /* Close the gap that a transaction with no decision left in our history. Need not be durable. */
    void (*close_gap)(struct store *store, struct txid txid, enum span_kind kind);

    /* Whether it is certain that nobody has revoked the owner. */
    bool (*holds)(struct store *store, uint64_t owner);

    /*
     * Optional. Make `batch` a statement that records the decision from within a branch on `server`, and
     * counts one row unless the owner is revoked. False if the store is elsewhere.
     */
    bool (*draft)(struct store *store, uint64_t server, const struct decision *decision, troth_batch *batch);
    /* With `draft` or `votes`. Give up the owner's claim, so that recovery finds out what it decided. */
    void (*renounce)(struct store *store, uint64_t owner);
    /* Optional. Do what keeps the claim alive and the store small. Call it at each tick. */
    void (*heartbeat)(struct store *store);

    bool (*survey)(struct store *store, enum survey_mode mode, struct survey *survey, struct fault *fault);
    /*
     * Add the outcomes and moves, durably. Update the owners, histories and decisions that the store still
     * has, except where another process is writing: that one will reach the same conclusions. A decision that
     * is done must be a revoked owner's, and come with that owner's history if it has one.
     */
    bool (*amend)(struct store *store, const struct log_state *changes, struct fault *fault);
    /* Whether an owner may have died since the last call. Cheap enough to ask twice a second. */
    bool (*has_news)(struct store *store);
    /* Optional. Draw lots for a periodic pass, which about four of a fleet win. It never waits. */
    bool (*draws_pass)(struct store *store);
    /* Optional. Revoke these owners, an array of ids, even if they are running. */
    bool (*revoke)(struct store *store, const struct array *owners, struct fault *fault);
    /* Accept the parts of the store that are copied or damaged. */
    bool (*adopt)(struct store *store, size_t *adopted, struct fault *fault);

    /* Give up the claim. `in_good_order` says that the owner leaves no branch and no session behind. */
    void (*resign)(struct store *store, bool in_good_order);
    void (*destroy)(struct store *store);
};

/* These touch nothing until they are used, and return NULL when memory ran out. */
struct store *directory_store_create(const char *path);
struct registry;
/*
 * `reader` is a second handle on the same registry, or NULL. It owns both from now on. No call waits longer
 * than `patience_ms`. If `heartbeat_ms` is 0, the heartbeat suits itself to the size of the fleet.
 */
struct store *shared_store_create(struct registry *registry, struct registry *reader, uint64_t application,
                                  int64_t patience_ms, int64_t heartbeat_ms);

/* A thread whose decision another thread writes, along with its own. */
struct waiter {
    struct waiter *next;
    bool answered;
    enum store_write answer;
    struct fault *fault;
};

static inline void answer_all(struct waiter *waiters, enum store_write answer, const struct fault *fault)
{
    for (struct waiter *waiter = waiters; waiter != NULL; waiter = waiter->next) {
        waiter->answered = true;
        waiter->answer = answer;
        if (answer != STORE_DURABLE)
            *waiter->fault = *fault;
    }
}

/* False when memory ran out. */
static inline bool survey_add_problem(struct survey *survey, const struct fault *fault)
{
    return array_append(&survey->problems, fault, sizeof *fault);
}

static inline void survey_release(struct survey *survey)
{
    state_release(&survey->state);
    array_release(&survey->problems);
    survey->busy = false;
}

#endif
