/* facts.h - the bank's fixture, plus the means to provoke a server and to put it right afterwards. */
#ifndef TROTH_TESTS_FACTS_H
#define TROTH_TESTS_FACTS_H

#include "tests/integration/monitor.h"
#include "tests/integration/opening.h"
#include "tests/support/child.h"
#include "tests/support/victim.h"

enum { PATIENCE_MS = 20000 };

int run_late_prepare(void);
int run_libpq(void);
int run_limits(void);
int run_mysql_branch(void);
int run_mysql_client(void);
int run_mysql_finish(void);
int run_postgresql_branch(void);
int run_postgresql_finish(void);

int facts_tear_down(void **state);
#define fact_test(function) cmocka_unit_test_setup_teardown(function, bank_set_up, facts_tear_down)

/* Run this at tear-down, even after a failure, since other programs share the servers. Last in, first out. */
void undo_later(enum server server, const char *sql);
/* On PostgreSQL, a prepare that follows an update of accounts then waits for advisory lock 1. */
void make_prepares_wait_for_lock(void);
/* Change a setting of the whole server until tear-down. */
void set_for_test(enum server server, const char *name, const char *value);

/* The bystander has one connection to each server, which Troth knows nothing of. */
PGconn *bystander_orders(void);
void bystander_run(enum server server, const char *sql);
void bystander_leave(void);

/* Create an ordinary user until tear-down, and return its URL. */
const char *create_clerk(enum server server);
void configure_urls(struct bank *bank, const char *orders_url, const char *billing_url);

/* As bank_open(), counting the warnings in the log that hold `part`. */
void open_listening_for(struct bank *bank, const char *part);
int warnings_heard(void);

void kill_victim_at(int step);
void restart(enum server server);
void restart_billing_with(const char *option); /* Until tear-down. */

#endif
