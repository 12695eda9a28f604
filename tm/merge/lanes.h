/* lanes.h - where submissions wait, and which of them may start. The merger's lock guards all of this. */
#ifndef TROTH_TM_MERGE_LANES_H
#define TROTH_TM_MERGE_LANES_H

#include "tm/merge/group.h"

struct lane {
    TAILQ_ENTRY(lane) link;
    struct merge_key key; /* It has no resources in the lanes for those that run alone. */
    TAILQ_HEAD(, submission) waiting;
    size_t waiting_count;
    unsigned running_count;
    int64_t used_ms;
    size_t last_count; /* Of the last job to start. */
    int64_t commit_us; /* How long its jobs usually go on once they have their locks. */
    struct experience experience;
};

/* A group, or one submission that runs alone, from its start to its end. */
struct job {
    struct group group; /* First, so that the group's callbacks lead here. */
    LIST_ENTRY(job) link;
    struct merger *merger;
    struct lane *lane;
    size_t first_count;
    int64_t overdue_ms; /* From then on it holds up no other job. */
    int64_t locked_us;  /* When it had all its locks, or 0. */
};

struct lanes {
    TAILQ_HEAD(, lane) all; /* The one that started a job last is last. */
    struct lane alone;
    struct lane blocked; /* Apart, so that those which wait for a lock never hold up those which do not. */
    LIST_HEAD(, job) jobs;
    size_t waiting_count;
};

void lanes_init(struct lanes *lanes);
/* Free the lanes that have been idle since before that time. */
void lanes_prune(struct lanes *lanes, int64_t before_ms);

/* The lane for its state and key. NULL when memory ran out. */
struct lane *lanes_find(struct lanes *lanes, const struct submission *submission);
/* One that has been in a group goes ahead of those that have not. */
void lanes_add(struct lanes *lanes, struct lane *lane, struct submission *submission);
void lanes_remove(struct lanes *lanes, struct submission *submission);

/* Whether a job of `count` submissions may start there now. */
bool lanes_admit(const struct lanes *lanes, const struct lane *lane, size_t count);
bool lanes_is_quiet(const struct lanes *lanes,
                    const struct lane *lane);       /* A newcomer would have no company. */
struct lane *lanes_next(const struct lanes *lanes); /* One whose submissions may start, or NULL. */
/* Start a job with the lane's first submissions, or with none if the caller brings its own. */
void lanes_start(struct lanes *lanes, struct lane *lane, struct job *job);
void lanes_finish(struct job *job);

#endif
