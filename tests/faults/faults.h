/* faults.h - what the fault tests share. */
#ifndef TROTH_TESTS_FAULTS_H
#define TROTH_TESTS_FAULTS_H

#include "tests/faults/relay.h"
#include "tests/support/bank.h"

enum { HEALING_MS = 15000 }; /* For what has no promised time. */

enum { SLACK_MS = 1500 }; /* Beyond a promised time, for a machine that runs other tests too. */

/* As bank_test, but it also removes relays and hooks, which a failed test would leave behind. */
int faults_tear_down(void **state);
#define fault_test(function) cmocka_unit_test_setup_teardown(function, bank_set_up, faults_tear_down)

void configure_through_relays(struct bank *bank, const char *troth_lines);
void begin_transfer(struct bank *bank, int account, int64_t timeout_ms); /* Of 10. */
const char *credit_sql(int account);                                     /* Of 10. */

/* With no help, both rows come free and show `amount` moved. */
void assert_heals_to(int account, int amount);

/* Open, transfer 10 on account 1 and commit, as far as that gets. */
troth_result try_transfer(struct bank *bank);
/* Once a shortage is over, the data agree with that `result`. Adds what was moved to `*moved`, and closes. */
void assert_true_result(struct bank *bank, troth_result result, int *moved);

/* Run `action` once, on the calling thread, when its next decision is durable and no server has been told. */
void once_decided(void (*action)(enum server), enum server server);

/* Run `body` in a forked child, where a failed assertion aborts. Returns the wait status: 0 if all went well.
 */
int run_in_child(struct bank *bank, void (*body)(struct bank *));

#endif
