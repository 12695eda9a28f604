/*
 * store.h - where commit decisions are kept.
 *
 * Invariant: once an owner is revoked it can never record again, and all that it did record is durable. So
 * recovery revokes first and reads second; in the other order, an owner could decide between the two.
 *
 * Every operation may be called from any thread.
 */
#ifndef TROTH_TM_STORE_H
#define TROTH_TM_STORE_H

#include "tm/ledger.h"
#include "xa/base/fault.h"

/* This process's right to decide. */
struct claim {
    uint64_t owner;
    uint64_t mark; /* For the gtrid of a transaction that begins now. */
};

enum store_write {
    STORE_DURABLE,
    STORE_REFUSED,  /* Nothing was written, nor ever will be. */
    STORE_IN_DOUBT, /* It may or may not be there. The claim is lost, so recovery can find out. */
};

struct survey {
    struct ledger ledger;
    struct array problems; /* Of struct fault: parts of the store that prove nothing. */
    bool busy;             /* Another process was changing part of it; look again soon. */
};

struct store {
    const struct store_ops *ops;
};

struct store_ops {
    /* The current claim, after making a new one if there is none or it was lost. */
    bool (*claim)(struct store *store, struct claim *claim, struct fault *fault);
    /* Record durably that the owner uses this server, before any branch starts there. */
    bool (*enroll)(struct store *store, uint64_t owner, const struct party *party, struct fault *fault);
    enum store_write (*decide)(struct store *store, const struct decision *decision, struct fault *fault);
    /* Note the parties' new states, forgetting the decision if all are done. Need not be durable. */
    void (*progress)(struct store *store, const struct decision *decision);

    /* Read everything; with `revoke`, first revoke each owner that has died. */
    bool (*survey)(struct store *store, bool revoke, struct survey *survey, struct fault *fault);
    /*
     * Add the outcomes and moves, durably. Update the owners and decisions that the store still has, as
     * far as it can now; whoever is in the way will come to the same conclusions.
     */
    bool (*amend)(struct store *store, const struct ledger *changes, struct fault *fault);
    /* Whether an owner may have died since the last call. Cheap enough to ask twice a second. */
    bool (*has_news)(struct store *store);
    /* Accept the parts of the store that are copied or damaged. */
    bool (*adopt)(struct store *store, size_t *adopted, struct fault *fault);

    /* Give up the claim. `in_good_order` says that the owner leaves no branch and no session behind. */
    void (*resign)(struct store *store, bool in_good_order);
    void (*destroy)(struct store *store);
};

/* Touches nothing until it is used. */
struct store *directory_store_create(const char *path);

static inline void survey_release(struct survey *survey)
{
    ledger_release(&survey->ledger);
    array_release(&survey->problems);
    survey->busy = false;
}

#endif
