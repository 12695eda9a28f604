/* actors.h - the programs that run in the simulator. Each is the main function of a process. */
#ifndef TROTH_TESTS_SIM_ACTORS_H
#define TROTH_TESTS_SIM_ACTORS_H

#include "tests/sim/sim.h"
#include "tm/base/api.h"

struct application {
    unsigned thread_count;
    unsigned transfer_count; /* For each thread. */
    int64_t start_after_ms;
    int64_t linger_ms;                 /* Between its last transfer and closing. */
    unsigned subordinate_thread_count; /* They run other processes' errands, until errands_close(). */
    bool opened;                       /* Set by the process. */
    bool finished;                     /* Set by the process, after its own transfers. */
};

/* What the troth command was asked, and how it answered. */
struct command {
    int64_t start_after_ms;
    troth_result result; /* Left as it is if the process dies. */
    bool adopts_first;
    bool saw_damage;
    bool saw_revived_branch;
    char last_finding[256];
};

void actors_reset(void);
void *run_application(void *argument); /* A struct application. */
void *run_recover(void *argument);     /* A struct command. */
void *run_lookups(void *unused);

bool has_subordinates(void);

/* How many decisions the directory holds. Call it from process 0. */
size_t count_decisions(void);

#endif
