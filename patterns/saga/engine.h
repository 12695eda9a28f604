/* engine.h - what the workers of one process share. */
#ifndef TROTH_PATTERNS_SAGA_ENGINE_H
#define TROTH_PATTERNS_SAGA_ENGINE_H

#include "patterns/post.h"
#include "patterns/saga/runs.h"

#include <stdatomic.h>

struct troth_engine {
    char resource[TROTH_NAME_SIZE];
    struct poster *poster; /* NULL unless some action is an HTTP call. */
    atomic_bool checked;   /* The tables have been seen to be of our format. */
    _Atomic size_t next_plan;
    _Atomic int64_t next_pruning_ms;
    size_t plan_count;
    struct plan plans[];
};

/* drive.c. Advance a claimed run until it ends, must pause, or is taken over. */
troth_result drive(troth_engine *engine, struct db *db, struct run *run, troth_error *err);

#endif
