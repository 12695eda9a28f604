/*
 * shared.h - the decision store that lives in a registry, where any host can recover from it.
 *
 * Invariant: an owner writes only on condition that its lease exists, and a lease is never put back. So a
 * reading that shows neither an owner's lease nor a vote of its shows all that it will ever have decided.
 */
#ifndef TROTH_TM_STORE_SHARED_SHARED_H
#define TROTH_TM_STORE_SHARED_SHARED_H

#include "tm/store/shared/changes.h"
#include "tm/store/votes.h"
#include "xa/base/os.h"

enum {
    BRIEF_MS = 1000, /* For a write that recovery can do without. */
    MEMBER_BODY_SIZE = 16,
    LONGEST_SILENCE_MS = 2000, /* Between roll calls, for an owner that is still in touch. */
};

/* A member that the roll call has been missing. */
struct suspect {
    uint64_t owner;
    int64_t due_ms; /* From then on it is this process's business. */
    bool told;
};

struct continuity {
    _Atomic int64_t in_touch_until_ms; /* Any thread may read this one. */
    int64_t raise_after_ms;
    uint64_t next_watermark; /* Of a raise that is not known to have landed, or 0. */
};

struct shared {
    struct store store;
    struct registry *registry; /* These two are for whoever has the turn. */
    struct continuity continuity;
    uint64_t application;
    int64_t patience_ms;

    struct os_lock lock;       /* Guards the rest, and is never held across a call to the registry. */
    struct turn *turns;        /* The first has the registry. */
    struct owner self;         /* Its id is 0 while there is no claim. */
    uint64_t identity;         /* Where it claimed. */
    bool has_decided;          /* Since its watermark was last raised. */
    uint64_t former;           /* The last claim that was given up. */
    uint64_t connection_count; /* Made with no word to the registry. */
    uint64_t checked_count;    /* How many of those the lease was since seen to outlast. */
    struct group *forming;
    struct history history;  /* Of `self`. Its version is the last that was sent. */
    struct array finished;   /* Of uint64_t: the sequence numbers of decisions to erase. */
    struct changes deferred; /* Other writes that can wait. */
    struct array suspects;
};

/* shared.c. Threads take turns with the registry, in the order that they ask. */
struct turn {
    struct turn *next;
};
bool turn_begin(struct shared *shared, struct turn *turn, int64_t within_ms, struct fault *fault);
void turn_end(struct shared *shared, struct turn *turn);
/* Needs the turn. Have `changes` raise an older format, since its readers would ignore the histories. */
bool shared_raise_format(struct shared *shared, struct changes *changes, struct fault *fault);
/* These three need the turn. The first gives up the claim of a lessee that turns out to be revoked. */
enum write_result shared_write(struct shared *shared, struct changes *changes, uint64_t lessee,
                               struct fault *fault);
enum lookup shared_read(struct shared *shared, struct entry_key key, enum certainty certainty,
                        struct buffer *body, struct fault *fault);
bool shared_fail(const struct shared *shared, struct fault *fault); /* With the registry's fault. */
/* Take a turn and read one entry. `body` may be NULL. */
enum lookup shared_find(struct shared *shared, struct entry_key key, enum certainty certainty,
                        struct buffer *body, struct fault *fault);
/* Take a turn, write, and release the changes. */
enum write_result shared_submit(struct shared *shared, struct changes *changes, uint64_t lessee,
                                int64_t within_ms, struct fault *fault);

/* own.c: this process's claim and decisions. */
uint64_t shared_owner(struct shared *shared);
bool shared_check_claim(struct shared *shared, uint64_t owner, struct fault *fault);
bool shared_claim(struct store *store, struct claim *claim, struct fault *fault);
bool shared_enroll(struct store *store, uint64_t owner, const struct participant *participant,
                   struct fault *fault);
bool shared_check_room(struct shared *shared, struct fault *fault);
bool shared_check_lease(struct store *store, uint64_t owner, struct fault *fault);
enum store_write shared_decide(struct store *store, const struct decision *decision, struct fault *fault);
bool shared_draft(struct store *store, uint64_t server, const struct decision *decision, troth_batch *batch);
bool shared_holds(struct store *store, uint64_t owner);
void shared_renounce(struct store *store, uint64_t owner);
void shared_resign(struct store *store, bool in_good_order);

/* forget.c: the writes that can wait. */
void shared_progress(struct store *store, const struct decision *decision);
void shared_close_gap(struct store *store, struct txid txid, enum span_kind kind);
bool shared_write_deferred(struct shared *shared, struct fault *fault); /* Needs the turn. */

/*
 * continuity.c. All need the turn, and the first two a present owner. Those give LOOKUP_MISSING, having given
 * up the claim, if the registry is not as the present owner left it. The second looks only if it has been out
 * of touch.
 */
enum lookup continuity_confirm(struct shared *shared, struct fault *fault);
enum lookup continuity_check(struct shared *shared, struct fault *fault);
bool continuity_is_in_touch(const struct shared *shared);      /* Needs no turn. */
void continuity_keep(struct shared *shared, int64_t since_ms); /* The attendee was in touch then. */
void continuity_doubt(struct shared *shared);
void continuity_raise_watermark(struct shared *shared); /* If it is due. */

/* members.c: who is running, and who sees to those that are not. */
void member_encode(struct buffer *body, uint64_t identity, uint64_t application);
/* The present member with the highest score for `owner`, or 0. */
uint64_t members_choose(const struct array *members, uint64_t owner);
bool members_heartbeat(struct shared *shared, struct fault *fault); /* Needs the turn. */
/* Whether the last roll call missed the owner; with `only_due`, and it is our business. */
bool members_miss(struct shared *shared, uint64_t owner, bool only_due);
void shared_heartbeat(struct store *store);
bool shared_has_news(struct store *store);

/* survey.c and amend.c: the whole registry. */
bool shared_survey(struct store *store, enum survey_mode mode, struct survey *survey, struct fault *fault);
bool shared_adopt(struct store *store, size_t *adopted, struct fault *fault);
bool shared_amend(struct store *store, const struct log_state *state, struct fault *fault);

/* votes.c */
extern const struct vote_ops shared_vote_ops;

#endif
