/*
 * votes.h - how one transaction spans processes, through a store that they share.
 *
 * A subordinate's work is a transaction of its own, under its own owner, which it may not decide. It
 * prepares, and stores a vote, which holds the decision that it would record. The root takes every vote and
 * records every decision in one write.
 *
 * Invariant: a vote is either taken or withdrawn, never both. Revoking an owner withdraws its votes, so
 * recovery treats a subordinate's transaction like any other.
 */
#ifndef TROTH_TM_STORE_VOTES_H
#define TROTH_TM_STORE_VOTES_H

#include "tm/store/store.h"

struct vote {
    struct txid subordinate;
    struct txid superior;       /* Whose token it joined with: the root, or another subordinate. */
    unsigned token;             /* Which of the superior's tokens. */
    struct log_state decisions; /* The subordinate's, and those of its own subordinates. */
};

enum lookup { LOOKUP_FOUND, LOOKUP_MISSING, LOOKUP_FAILED };

enum vote_state {
    VOTE_TAKEN,     /* The decision is durable. */
    VOTE_WITHDRAWN, /* There will never be one. */
    VOTE_UNKNOWN,   /* For now. */
    VOTE_LOST,      /* The claim is gone, and only recovery can tell. */
};

struct vote_ops {
    /* An invitation only tells subordinates that their superior has not ended. Safety does not rest on it. */
    bool (*invite)(struct store *store, struct txid superior, const struct label *label, struct fault *fault);
    /* `label` gets the superior's, unless it is NULL. */
    enum lookup (*find_invitation)(struct store *store, struct txid superior, struct label *label,
                                   struct fault *fault);
    /* Remove, now or soon, the invitation and the vote of a transaction that is over. */
    void (*dismiss)(struct store *store, struct txid txid);

    /* If this fails the vote may yet appear, so no receipt may be given for it. */
    bool (*cast)(struct store *store, const struct vote *vote, struct fault *fault);
    /* Fill in the vote of `vote->subordinate`. */
    enum lookup (*find_vote)(struct store *store, struct vote *vote, struct fault *fault);
    /* Record the root's decision and, taking their votes, the others. */
    enum store_write (*decide_all)(struct store *store, struct txid root, const struct log_state *decisions,
                                   struct fault *fault);
    /* Withdraw the subordinate's vote, unless it was taken. Safe to repeat. */
    enum vote_state (*conclude)(struct store *store, struct txid subordinate, struct fault *fault);
};

#endif
