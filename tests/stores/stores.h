/* stores.h - the four places in which the bank can keep its decisions. */
#ifndef TROTH_TESTS_STORES_STORES_H
#define TROTH_TESTS_STORES_STORES_H

#include "tests/etcd/cluster.h"
#include "tests/faults/faults.h"

#include <sys/types.h>

enum store { IN_DIRECTORY, IN_ORDERS, IN_BILLING, IN_ETCD, STORE_COUNT };

#define EACH_STORE(each) for (enum store each = IN_DIRECTORY; (each) < STORE_COUNT; (each)++)
#define EACH_SHARED_STORE(each) for (enum store each = IN_ORDERS; (each) < STORE_COUNT; (each)++)

const char *store_name(enum store store);
enum store store_named(const char *name); /* STORE_COUNT if there is none. */
bool store_is_table(enum store store);
enum server store_server(enum store store); /* Of a table. */

/* The `decisions` value for this bank. For etcd it starts the cluster, and has a prefix of the bank's own. */
const char *store_decisions(const struct bank *bank, enum store store);
void store_use(struct bank *bank, enum store store);

/* The same prefix, with one loopback port or other address in place of the members. */
const char *etcd_url_at(const struct bank *bank, const char *address, int port);
const char *etcd_prefix(const struct bank *bank);
int etcd_member_port(int member);
/* As bank_run(), with etcdctl aimed at the cluster, and $prefix set to what the bank's keys start with. */
void etcd_run(struct bank *bank, const char *command);
long long etcd_number(const char *arguments, const char *field); /* A field of what `etcdctl get` answers. */

/*
 * Several applications side by side, each named for its store, so that one wait serves them all.
 * branch_configure() writes a configuration, and branch_select() points $TROTH_CONFIG at it.
 */
void branch_configure(const struct bank *bank, enum store store, const char *decisions, const char *sections);
void branch_select(const struct bank *bank, enum store store);
void branches_create(struct bank *bank, const char *sections); /* NULL means orders and billing. */

/* `troth watch` under $TROTH_CONFIG, once it says that it is watching. The tear-down kills it. */
pid_t watcher_start(const struct bank *bank);
void watchers_kill(void);

int stores_tear_down(void **state);
#define stores_test(function) cmocka_unit_test_setup_teardown(function, bank_set_up, stores_tear_down)

bool rows_are_free(int account);              /* On both servers. */
void assert_balances(int account, int moved); /* Unlike assert_moved(), others may be prepared. */

#endif
