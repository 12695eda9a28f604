/* directory.h - the decision store that is a directory of slot files, one for each running process. */
#ifndef TROTH_TM_STORE_DIRECTORY_DIRECTORY_H
#define TROTH_TM_STORE_DIRECTORY_DIRECTORY_H

#include "tm/store/directory/slot.h"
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

    /* The rest is for has_news, which only the recovery thread calls. */
    uint64_t seen_ns[MOST_SLOTS]; /* When each slot had last changed as it was read, or 0. */
    struct array ring;            /* The slots' numbers, from our own onwards. */
    unsigned ring_start;
    uint64_t ring_stamp;
    int64_t ring_is_sure_ms; /* A listing from then on has every file that `ring_stamp` stands for. */
};

/* directory.c: this process's slot. */
/* These two set `*number` to the slot, or to NO_SLOT if there is no claim. */
bool own_survey(struct directory *directory, struct log_state *state, unsigned *number);
bool own_amend(struct directory *directory, const struct log_state *changes, unsigned *number,
               struct fault *fault);
/* Move to a new slot if this one was deleted. Returns the slot, or NO_SLOT. */
unsigned own_replace_if_deleted(struct directory *directory);

/* survey.c and amend.c: the whole directory. */
bool directory_list(const struct directory *directory, struct array *numbers, struct fault *fault);
bool directory_check_exists(struct store *store, struct fault *fault);
bool directory_survey(struct store *store, enum survey_mode mode, struct survey *survey, struct fault *fault);
bool directory_amend(struct store *store, const struct log_state *changes, struct fault *fault);
bool directory_has_news(struct store *store);
bool directory_adopt(struct store *store, size_t *adopted, struct fault *fault);

/* Record those of `changes` that concern a slot holding `state`. New entries go to the writer's own slot. */
void record_changes(struct buffer *out, const struct log_state *state, const struct log_state *changes,
                    bool is_own);

#endif
