#include "tests/integration/monitor.h"

#include <stdio.h>

static bool run_on_pq(int rmid, const char *sql)
{
    return pq_run(troth_pq_xa_conn(rmid), sql);
}

static bool run_on_mysql(int rmid, const char *sql)
{
    return my_run(troth_mysql_xa_conn(rmid), sql);
}

struct subject subjects[2] = {
    {&troth_pq_switch, ORDERS, run_on_pq, troth_pq_xa_error},
    {&troth_mysql_switch, BILLING, run_on_mysql, troth_mysql_xa_error},
};

const struct subject *subject;

void monitor_choose(enum server server)
{
    subject = &subjects[server];
}

int monitor_run_tests(const struct CMUnitTest *tests, size_t count)
{
    int failed = 0;
    for (size_t i = 0; i < sizeof subjects / sizeof *subjects; i++) {
        subject = &subjects[i];
        print_message("%s\n", subject->xa->name);
        failed += _cmocka_run_group_tests(subject->xa->name, tests, count, NULL, NULL);
    }
    return failed;
}

int monitor_set_up(void **state)
{
    int status = bank_set_up(state);
    assert_xa(monitor_open(bank_drivers.url(subject->server), RMID), XA_OK);
    return status;
}

int monitor_tear_down(void **state)
{
    assert_xa(monitor_close(RMID), XA_OK);
    return bank_tear_down(state);
}

XID xid_numbered(int number)
{
    XID xid = {.formatID = 42, .gtrid_length = 8, .bqual_length = 1};
    snprintf(xid.data, sizeof xid.data, "tx-%05db", number);
    return xid;
}

int monitor_open(const char *open_string, int rmid)
{
    char writable[512];
    snprintf(writable, sizeof writable, "%s", open_string);
    return subject->xa->xa_open_entry(writable, rmid, TMNOFLAGS);
}

int monitor_close(int rmid)
{
    return subject->xa->xa_close_entry((char[]){""}, rmid, TMNOFLAGS);
}

bool monitor_credit(int rmid, int account)
{
    return subject->run(rmid,
                        text("UPDATE accounts SET balance = balance + %d WHERE id = %d", AMOUNT, account));
}

int monitor_work(XID *xid, int account, long end_flags)
{
    int code = subject->xa->xa_start_entry(xid, RMID, TMNOFLAGS);
    if (code != XA_OK)
        return code;
    bool credited = monitor_credit(RMID, account);
    code = subject->xa->xa_end_entry(xid, RMID, end_flags);
    return credited ? code : XAER_RMERR;
}

int monitor_prepare(XID *xid, int account)
{
    int code = monitor_work(xid, account, TMSUCCESS);
    return code == XA_OK ? subject->xa->xa_prepare_entry(xid, RMID, TMNOFLAGS) : code;
}

void assert_credited(int account, int times)
{
    assert_int_equal(bank_balance(subject->server, account), OPENING_BALANCE + times * AMOUNT);
    assert_int_equal(server_prepared_count(subject->server), 0);
}
