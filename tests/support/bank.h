/* bank.h - the usual fixture: accounts on both servers, an empty decisions directory, and a configuration. */
#ifndef TROTH_TESTS_BANK_H
#define TROTH_TESTS_BANK_H

#include "tests/support/servers.h"
#include "tests/support/testing.h"

#include <troth/mysql.h>
#include <troth/pq.h>
#include <troth/troth.h>

enum { ACCOUNT_COUNT = 100, OPENING_BALANCE = 1000 }; /* Ids start at 1. */

struct bank {
    char directory[SCRATCH_PATH_SIZE]; /* Holds troth.ini, which $TROTH_CONFIG names, and decisions/. */
    char decisions[512];               /* The store, as the configuration names it. */
    troth_tm *tm;                      /* NULL until bank_open(). */
    troth_session *session;
    troth_error err;
    struct shell shell;
};

int bank_set_up(void **state);
int bank_tear_down(void **state);
#define bank_test(function) cmocka_unit_test_setup_teardown(function, bank_set_up, bank_tear_down)

/* For a call that is given &bank->err. */
#define assert_ok(call) assert_result(call, TROTH_OK, &bank->err)

/* How the library reaches the servers. A test program may put other drivers here before it starts. */
struct bank_drivers {
    const char *(*url)(enum server server);
    bool (*run)(troth_session *session, enum server server, const char *sql);
    bool take_batches;
};
extern struct bank_drivers bank_drivers;

/* Rewrite troth.ini with extra lines for [troth], and these sections; NULL means orders and billing. */
void bank_configure(struct bank *bank, const char *troth_lines, const char *resource_sections);
const char *resource_section(const char *name, const char *url);
const char *resources_in_clear(void); /* Both sections, without TLS, so that a victim sees its steps. */
/* The same, with `patterns = true` on orders and billing. */
void bank_configure_patterns(struct bank *bank, const char *troth_lines);
/*
 * Keep decisions there from now on: drop Troth's tables on both servers, write the usual configuration, and
 * create the store. Old etcd keys stay, so give each test a prefix of its own.
 */
void bank_use_store(struct bank *bank, const char *decisions);
void bank_drop_store_tables(void);
void bank_open(struct bank *bank);
void bank_close(struct bank *bank);

void bank_begin(struct bank *bank, const troth_options *options);
/* Open the bank if need be, begin, and move 10 on `account`. */
void bank_begin_transfer(struct bank *bank, int account);
/* Commit on the bank's session, and assert the result. */
#define assert_commit(bank, expected) \
    assert_result(troth_commit((bank)->session, &(bank)->err), expected, &(bank)->err)
/* A whole transfer on an untouched `account` commits: the session is fit for use. */
void assert_transfer_works(struct bank *bank, int account);

/* Run the troth command, leaving its output in `shell`. Returns its exit status. */
int bank_troth(struct bank *bank, const char *arguments);
/* The troth command exits with `status`, and its output holds `words`, but no password or escape. */
void assert_troth(struct bank *bank, const char *arguments, int status, const char *words);
/* Run a shell command in the bank's directory, leaving its output in `shell`. The second asserts success. */
bool bank_try(struct bank *bank, const char *command);
void bank_run(struct bank *bank, const char *command);

/* Run one statement on a handle, discarding any rows. These assert nothing, so any thread or child may. */
bool pq_run(PGconn *conn, const char *sql);
bool my_run(MYSQL *conn, const char *sql);
bool session_run(troth_session *session, enum server server, const char *sql);
/* Debit `account` on orders and credit it on billing, in the session's open transaction. */
bool session_transfer(troth_session *session, int account, int amount);

/* Add the same as two statements, whose parameters are the amount and the account. */
void batch_add_transfer(troth_batch *batch, int account, int amount);

/* What became of a transaction, once that is no longer pending; still pending after 30 s. Asserts nothing. */
troth_outcome await_outcome(troth_tm *tm, const char *id);

bool is_unlocked(enum server server, int account);
long long bank_balance(enum server server, int account);
/* `account` shows exactly this much moved from orders to billing, and nothing is left prepared. */
void assert_moved(int account, int amount);
/* `troth recover` finds nothing that needs attention, and then that holds. */
void assert_recovers(struct bank *bank, int account, int amount);

#endif
