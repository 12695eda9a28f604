/* monitor.h - a stand-in for a foreign transaction monitor, which knows a driver only by its xa_switch_t. */
#ifndef TROTH_TESTS_MONITOR_H
#define TROTH_TESTS_MONITOR_H

#include "tests/support/bank.h"

enum { RMID = 7, AMOUNT = 10 };

struct subject {
    struct xa_switch_t *xa;
    enum server server;
    bool (*run)(int rmid, const char *sql); /* On the calling thread's connection. */
    const char *(*error)(void);
};

extern struct subject subjects[2];    /* One for each server. A test program may put others here. */
extern const struct subject *subject; /* The switch under test. */
void monitor_choose(enum server server);

/* Run the tests once for each switch. Returns how many failed. */
int monitor_run_tests(const struct CMUnitTest *tests, size_t count);

/* The bank's fixture, with RMID open on the main thread. */
int monitor_set_up(void **state);
int monitor_tear_down(void **state);
#define monitor_test(function) cmocka_unit_test_setup_teardown(function, monitor_set_up, monitor_tear_down)

/* These assert nothing, so any thread or child may call them. */
XID xid_numbered(int number);
int monitor_open(const char *open_string, int rmid);
int monitor_close(int rmid);
bool monitor_credit(int rmid, int account);
/* Start a branch, credit AMOUNT to the account, and end the branch with `end_flags`. */
int monitor_work(XID *xid, int account, long end_flags);
int monitor_prepare(XID *xid, int account);

#define assert_xa(call, expected)                                                                \
    do {                                                                                         \
        int actual_code = (call);                                                                \
        if (actual_code != (expected))                                                           \
            fail_msg("%s gave %d, not %s: %s", #call, actual_code, #expected, subject->error()); \
    } while (0)

/* Calls the entry for `verb` on RMID, and asserts its answer. */
#define assert_call(verb, xid, flags, expected) \
    assert_xa(subject->xa->xa_##verb##_entry(xid, RMID, flags), expected)

/* The account was credited this many times, and nothing is left prepared. */
void assert_credited(int account, int times);

#endif
