/* victim.h - a child process that makes one transfer, and is killed or stopped partway through its commit. */
#ifndef TROTH_TESTS_VICTIM_H
#define TROTH_TESTS_VICTIM_H

#include <sys/types.h>
#include <troth/troth.h>

enum { VICTIM_AMOUNT = 10 };

enum victim_api { VICTIM_NATIVE, VICTIM_BATCH, VICTIM_TX, VICTIM_TX_DECISION_LOGGED };

/* Steps count from 0: just before and just after each intercepted call. These two are named instead. */
enum {
    STEP_PREPARED = -1 /* Everywhere but on a store's own server, and nothing is decided. */,
    STEP_DECIDED = -2 /* Nobody is told. */
};

struct victim {
    const char *label; /* Or NULL. */
    enum victim_api api;
    int account;
    int step;
    bool skips_to_prepare; /* Step 0 is the first prepare, not the connecting that a batch begins with. */
    bool persists; /* With VICTIM_NATIVE: if it learns of a rollback, it makes the transfer once more. */
    /* Filled in by the run: */
    pid_t pid;
    bool acknowledged; /* The commit returned success before the step came. */
    bool tried_again;
    char id[TROTH_ID_SIZE]; /* Empty for a batch, whose transaction begins in its commit. */
};

/* Run it under $TROTH_CONFIG until SIGKILL takes it: at its step, or else just after its commit. */
void victim_kill(struct victim *victim);

/* Run it until SIGSTOP holds it at its step. victim_resume() lets it finish, and then it is killed. */
void victim_stop(struct victim *victim);
void victim_resume(struct victim *victim);
void victim_kill_stopped(const struct victim *victim);

#endif
