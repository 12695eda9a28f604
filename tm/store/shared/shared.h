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
    BRIEF_MS = 1000,           /* For a write that recovery can do without. */
    LONGEST_SILENCE_MS = 2000, /* Between heartbeats, for an owner that is still in touch. */
};
#define OUT_OF_TOUCH INT64_MIN

/* A member that the last heartbeat found to be absent, or without its lease. */
struct suspect {
    uint64_t owner;
    int64_t due_ms; /* A heartbeat that still finds it then has news. NO_DEADLINE once one has. */
};

struct continuity {
    _Atomic int64_t in_touch_until_ms; /* Any thread may read this one, and set the next. */
    atomic_bool has_decided;           /* Since the watermark was last raised. */
    int64_t raise_after_ms;
    uint64_t next_watermark; /* Of a raise that is not known to have landed, or 0. */
};

struct shared {
    struct store store;
    uint64_t application;
    int64_t patience_ms;
    int64_t heartbeat_ms; /* As configured, or 0. */
    atomic_bool has_news;
    _Atomic uint64_t watched_reach; /* That of `watched`, for threads without the turn. */

    struct registry *registry; /* These five are for the thread that has the turn. */
    struct arc watched;
    uint64_t tick_count;
    struct continuity continuity;
    struct changes unwritten; /* Deferred writes that are under way, or that failed. */

    struct registry *reader; /* For the thread that has set `reader_is_taken`. It may be NULL. */

    struct os_lock lock; /* Guards the rest, and is never held across a call to the registry. */
    bool turn_is_taken;
    bool reader_is_taken;
    struct turn *waiting;
    struct owner self;         /* Its id is 0 without a claim. The rest changes only with the turn too. */
    uint64_t identity;         /* Of the store in which it claimed. */
    uint64_t former;           /* The last claim that was given up. */
    uint64_t connection_count; /* Connections that were enrolled without a write to the registry. */
    uint64_t checked_count;    /* How many of those came before the last check of the lease. */
    struct group *forming;     /* The group that a new decision joins. */
    struct history history;    /* Of `self`. Its version is the last that was sent. */
    struct history finished;   /* The transactions whose decisions are still to be erased. */
    struct changes deferred;   /* The other deferred writes. */
    struct array suspects;
};

/* shared.c. Threads take turns with the registry, in the order that they ask. */
bool turn_begin(struct shared *shared, int64_t within_ms, struct fault *fault);
void turn_end(struct shared *shared);
/* These four need the turn. A write gives up the claim of a lessee that turns out to be revoked. */
enum write_result shared_try_write(struct shared *shared, struct changes *changes, uint64_t lessee,
                                   struct fault *fault);
enum write_result shared_write(struct shared *shared, struct changes *changes, uint64_t lessee,
                               struct fault *fault); /* Also releases the changes. */
enum lookup shared_read(struct shared *shared, struct entry_key key, enum certainty certainty,
                        struct buffer *body, struct fault *fault);  /* `body` may be NULL. */
bool shared_fail(const struct shared *shared, struct fault *fault); /* With the registry's fault. */
/* shared_read() and shared_write(), each in a turn of its own. */
enum lookup shared_find(struct shared *shared, struct entry_key key, enum certainty certainty,
                        struct buffer *body, struct fault *fault);
enum write_result shared_submit(struct shared *shared, struct changes *changes, uint64_t lessee,
                                struct fault *fault);

/*
 * Run `read` without the turn, so that no commit queues behind it. If the reader fails, it runs again in a
 * turn, so it must be safe to repeat.
 */
typedef bool read_fn(struct registry *registry, void *context);
bool shared_read_aside(struct shared *shared, read_fn *read, void *context, struct fault *fault);
enum lookup shared_find_aside(struct shared *shared, struct entry_key key, struct buffer *body,
                              struct fault *fault);

/* own.c: this process's claim and decisions. */
uint64_t shared_owner(struct shared *shared);
bool shared_check_claim(struct shared *shared, uint64_t owner, struct fault *fault);
/* For a writer with no claim: have `changes` raise an older format. It refuses while that is in use. */
bool shared_raise_format(struct shared *shared, struct changes *changes, struct fault *fault);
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

/* forget.c: the deferred writes. */
void shared_progress(struct store *store, const struct decision *decision);
void shared_close_gap(struct store *store, struct txid txid, enum span_kind kind);
bool shared_write_deferred(struct shared *shared, struct fault *fault); /* Needs the turn. */

/*
 * continuity.c. The first two need the turn and a present owner. If the registry has gone back in time, they
 * give up the claim and return LOOKUP_MISSING. The second looks only if the owner has been out of touch.
 */
enum lookup continuity_confirm(struct shared *shared, struct fault *fault);
enum lookup continuity_check(struct shared *shared, struct fault *fault);
/* Take a turn and call the first (`always`) or the second, if `owner` has the claim. False if it failed. */
bool continuity_look(struct shared *shared, uint64_t owner, bool always, struct fault *fault);
bool continuity_is_in_touch(const struct shared *shared);
void continuity_keep(struct shared *shared, int64_t since_ms); /* Note that the owner was in touch then. */
void continuity_raise_watermark(struct shared *shared);        /* If it is due. Needs the turn. */

/* members.c: who is running. */
void member_encode(struct buffer *body, uint64_t identity, uint64_t application);
bool members_read_all(struct shared *shared, struct fault *fault); /* A heartbeat. It needs the turn. */
bool members_suspect(struct shared *shared, uint64_t owner);
void shared_heartbeat(struct store *store);
bool shared_has_news(struct store *store);
bool shared_draws_pass(struct store *store);

/* survey.c and amend.c: the whole registry. */
bool shared_survey(struct store *store, enum survey_mode mode, struct survey *survey, struct fault *fault);
bool shared_revoke(struct store *store, const struct array *owners, struct fault *fault);
bool shared_adopt(struct store *store, size_t *adopted, struct fault *fault);
bool shared_amend(struct store *store, const struct log_state *state, struct fault *fault);

/* votes.c */
extern const struct vote_ops shared_vote_ops;

#endif
