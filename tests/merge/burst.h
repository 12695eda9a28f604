/* burst.h - a fixture of many transfers, each on the account of its number, that are submitted together. */
#ifndef TROTH_TESTS_MERGE_BURST_H
#define TROTH_TESTS_MERGE_BURST_H

#include "tests/support/bank.h"

enum { BURST = 40, AMOUNT = 10 };

/* Index 0 is not used. */
extern struct burst {
    troth_queue *queue;
    troth_batch *batches[BURST + 1];
    troth_options options[BURST + 1];
    troth_completion completions[BURST + 1];
    bool is_complete[BURST + 1];
} burst;

int burst_set_up(void **state);
int burst_tear_down(void **state);
#define burst_test(function) cmocka_unit_test_setup_teardown(function, burst_set_up, burst_tear_down)

void burst_submit(struct bank *bank, int first, int last);
troth_completion_fn burst_note;
void burst_await(int count); /* Take that many more completions. */
void burst_run(struct bank *bank);
/* Those from `first` to `last` committed, but for `exception`. */
void assert_burst_committed(int first, int last, int exception);
int burst_company(int number); /* How many have its transaction's id, itself included. */

/* Lock some accounts from outside, until unlock_accounts(). */
void lock_accounts(enum server server, const char *condition);
void unlock_accounts(void);

#endif
