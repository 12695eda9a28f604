/* directory.h - the decision store that is a directory of slot files, one for each running process. */
#ifndef TROTH_TM_STORE_DIRECTORY_DIRECTORY_H
#define TROTH_TM_STORE_DIRECTORY_DIRECTORY_H

#include "tm/store/directory/take.h"
#include "tm/store/store.h"
#include "xa/base/os.h"

struct directory {
    struct store store;
    char *path;

    struct os_lock lock;  /* Guards the rest, and is never held across a write. */
    struct slot own;      /* Its log state runs ahead of the disk by `queued` and the group being written. */
    uint64_t owner;       /* 0 while there is no claim. */
    uint64_t durable;     /* Sequence number of the last group synced. */
    uint64_t enrolled_by; /* And of the group that has the owner's latest participant. */
    unsigned failed_slot;
    bool writing; /* A thread is writing a group, or making the claim. */
    struct buffer queued;
    struct waiter *waiters; /* For the queued records. */
    struct group group;

    struct array seen; /* What has_news saw last; only the recovery thread calls it. */
};

/* own.c: this process's slot. */
bool own_claim(struct store *store, struct claim *claim, struct fault *fault);
bool own_enroll(struct store *store, uint64_t owner, const struct participant *participant,
                struct fault *fault);
enum store_write own_decide(struct store *store, const struct decision *decision, struct fault *fault);
void own_progress(struct store *store, const struct decision *decision);
void own_close_gap(struct store *store, struct txid txid, enum span_kind kind);
bool own_holds(struct store *store, uint64_t owner);
void own_resign(struct store *store, bool in_good_order);
/* Sets `*number` to the slot, or to NO_SLOT if there is no claim. */
bool own_survey(struct directory *directory, struct log_state *state, unsigned *number);
bool own_amend(struct directory *directory, const struct log_state *changes, unsigned *number,
               struct fault *fault);
/* Move to a new slot if this one was deleted. Returns the slot, or NO_SLOT. */
unsigned own_check_home(struct directory *directory);

/* survey.c and amend.c: the whole directory. */
bool directory_list(const struct directory *directory, struct array *numbers, struct fault *fault);
bool directory_survey(struct store *store, enum survey_mode mode, struct survey *survey, struct fault *fault);
bool directory_amend(struct store *store, const struct log_state *changes, struct fault *fault);
bool directory_has_news(struct store *store);
bool directory_adopt(struct store *store, size_t *adopted, struct fault *fault);

/* The records that bring `changes` to a slot holding `state`. Only the home slot takes new entries. */
void record_changes(struct buffer *out, const struct log_state *state, const struct log_state *changes,
                    bool is_home);

#endif
