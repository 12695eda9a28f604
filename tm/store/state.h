/*
 * state.h - what a decision store knows, in memory. Each table is sorted by its entries' keys.
 *
 * The enums' values are stored, so they never change.
 */
#ifndef TROTH_TM_STORE_STATE_H
#define TROTH_TM_STORE_STATE_H

#include "tm/store/history.h"
#include "xa/xid.h"

enum participant_state {
    PARTICIPANT_OPEN = 0,
    /* Absent from a server that may yet bring it back (rm_scan.run). Done once a later run lacks it too. */
    PARTICIPANT_AWAITS_RESTART = 1,
    PARTICIPANT_DONE = 2,
};

/* A resource, and the server that was behind its name. */
struct participant {
    char name[TROTH_NAME_SIZE];
    enum participant_state state;
    uint64_t server;
    uint64_t run; /* The run of the server in which it began to await a restart. */
};

enum owner_state {
    OWNER_ACTIVE = 0,
    OWNER_REVOKED = 1, /* It can never decide again, and its decisions are durable. */
    OWNER_SETTLED = 2, /* Revoked, and recovery has since found nothing more of it. */
    OWNER_CLOSED = 3,  /* It ended in good order. */
};

/* How far a survey trusts what it read about an owner. Only the first two are stored. */
enum owner_proof {
    PROOF_WHOLE = 0,
    PROOF_GAPS = 1, /* Its decisions hold, but some may be lost, so their absence proves nothing. */
    PROOF_COPIED,
    PROOF_DAMAGED,
};

/* One open manager. Its key is {id, 0}. */
struct owner {
    struct txid key;
    enum owner_state state;
    enum owner_proof proof;
    uint64_t watermark; /* Once it is revoked, a gtrid with a later one shows that decisions were lost. */
    int64_t opened_at;
    uint32_t process_id;
    char host[65];
    struct array participants; /* Every server that it connected to. */
    bool alive;                /* In a survey: it still holds its claim. */
    bool mine;                 /* In a survey: it is the surveyor. */
    bool neighbour; /* In a survey: it ran under another name, so it may have resources that we lack. */
};

/* "Commit". Aborts are not recorded. */
struct decision {
    struct txid key;
    struct array participants;
    struct label label;
};

enum outcome_kind {
    OUTCOME_COMMITTED = 0,
    OUTCOME_ROLLED_BACK = 1,
    OUTCOME_MIXED = 2,
    OUTCOME_MIXED_FORGOTTEN = 3, /* A later kind replaces an earlier, never the reverse. */
};

enum { OUTCOME_KEPT_S = 24 * 3600 };

/* What is known to have become of one branch of a mixed outcome. */
struct branch_end {
    char resource[TROTH_NAME_SIZE];
    troth_outcome outcome;
};

/* What recovery settled, for lookups; or a heuristic outcome, which is kept until it is forgotten. */
struct outcome {
    struct txid key;
    enum outcome_kind kind;
    int64_t at;
    char *text;      /* For a mixed one; otherwise NULL. */
    bool superseded; /* In a survey: part of the store still has it as mixed. */
    struct label label;
    struct array ends; /* Of struct branch_end. */
};

/* An operator's statement that one of an owner's servers has moved. Its key is {owner, name_hash(resource)}.
 */
struct move {
    struct txid key;
    uint64_t from;
    uint64_t to; /* 0: it is gone for good. */
    int64_t at;
};

enum { RESOLUTION_KEPT_S = 400 * 24 * 3600 };

/* A later stage replaces an earlier, never the reverse. */
enum resolution_stage {
    RESOLUTION_PROPOSED = 0,
    RESOLUTION_MADE = 1,      /* Branches may have been finished by it. */
    RESOLUTION_WITHDRAWN = 2, /* Before it had touched anything. */
};

/* The audit record of one troth_resolve(). Its key is {name_hash(id), its ballot}; see resolve.c. */
struct resolution {
    struct txid key;
    bool commit;
    enum resolution_stage stage;
    int64_t at;
    char id[XID_TEXT_SIZE];
    char user[65];
    char host[65];
    struct label label;
};

struct log_state {
    struct array owners;
    struct array histories; /* An owner that wrote format 1 has none. */
    struct array decisions;
    struct array outcomes;
    struct array moves;
    struct array resolutions;
};

struct owner *state_owner(const struct log_state *state, uint64_t id);
struct history *state_history(const struct log_state *state, uint64_t owner);
struct decision *state_decision(const struct log_state *state, struct txid txid);
struct outcome *state_outcome(const struct log_state *state, struct txid txid);
struct move *state_move(const struct log_state *state, uint64_t owner, const char *resource);
struct resolution *state_resolution(const struct log_state *state, struct txid key);
/* The transaction's, from whichever record has it. */
const char *state_label(const struct log_state *state, struct txid txid);
/* Whether, of the resolutions on `id` that were made, the one with the highest ballot goes that way. */
bool state_is_resolved(const struct log_state *state, const char *id, bool commit);
uint64_t state_highest_ballot(const struct log_state *state, const char *id); /* At any stage; or 0. */

/* These copy the entry in, replacing one with the same key. They return false when memory ran out. */
bool state_put_owner(struct log_state *state, const struct owner *owner);
bool state_put_history(struct log_state *state, const struct history *history);
bool state_put_decision(struct log_state *state, const struct decision *decision);
bool state_put_outcome(struct log_state *state, const struct outcome *outcome);
bool state_put_move(struct log_state *state, const struct move *move);
bool state_put_resolution(struct log_state *state, const struct resolution *resolution);

/* Move a decision into its owner's history. False, with nothing changed, when memory ran out. */
bool state_forget(struct log_state *state, struct txid txid);
const struct decision *state_first_decision_of(const struct log_state *state, uint64_t owner);

/* Add `from`, passing over each owner that `into` has, with its history and decisions. */
bool state_merge(struct log_state *into, const struct log_state *from);
/* Drop what has expired, and all but the newest of the owners that have nothing left. */
void state_prune(struct log_state *state, int64_t now);

bool state_is_empty(const struct log_state *state);
void state_release(struct log_state *state);

struct participant participant_at(const char name[TROTH_NAME_SIZE], uint64_t server);
struct owner owner_of_this_process(uint64_t id, const char *host); /* NULL means the system's name. */
bool owner_has_participant(const struct owner *owner, const struct participant *wanted);
bool decision_is_done(const struct decision *decision);

#endif
