/* plan.h - a checked definition, and where a run of it goes next. Nothing here touches a database. */
#ifndef TROTH_PATTERNS_SAGA_PLAN_H
#define TROTH_PATTERNS_SAGA_PLAN_H

#include "patterns/api.h"
#include "patterns/saga/run_id.h"
#include "xa/base/buffer.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-."

enum { QUEUE_SIZE = TROTH_NAME_SIZE + 12 };

struct plan {
    troth_saga saga;        /* With its defaults filled in. */
    char queue[QUEUE_SIZE]; /* NAME:VERSION */
    struct buffer steps;    /* As stored, by which a definition that changed under its runs is noticed. */
    bool posts;
    struct ended_runs ended; /* The only field that changes once the engine is open. */
    const troth_step_options *options[TROTH_MAX_STEPS]; /* By step. One with none has the defaults. */
};

/* Release it whether or not that worked. */
troth_result plan_make(struct plan *plan, const troth_saga *saga, troth_error *err);
void plan_release(struct plan *plan);
bool is_name(const char *text);
/* The step's number, or `step_count` if there is none of that name. */
size_t plan_step_named(const struct plan *plan, const char *name);

troth_wait_kind plan_wait_kind(const struct plan *plan, size_t step);

/* A run stores its steps' names with a space between. The name of one that waits is followed by its mark. */
extern const char *const wait_marks[];

struct listed_step {
    char name[TROTH_NAME_SIZE];
    troth_wait_kind waits_for;
};

/* Read one step from such a list, and move past it. False at the end. */
bool steps_next(const char **steps, struct listed_step *step);
bool steps_find(const char *steps, const char *name, size_t *index, troth_wait_kind *waits_for);

struct position {
    troth_saga_state state;
    size_t step;
};

bool has_ended(troth_saga_state state);
bool plan_waits(const struct plan *plan, struct position at);
const troth_action *plan_action(const struct plan *plan, struct position at);
/* The settings for that action's `url`, or NULL. */
const troth_http_options *plan_http(const struct plan *plan, struct position at);
/* These two skip the steps that have nothing to do. */
struct position plan_after(const struct plan *plan, struct position done);
/* Where undoing starts for an acting run. With `touched`, the action at `step` may have had an effect. */
struct position plan_retreat(const struct plan *plan, size_t step, bool touched);

#endif
