/* The exported switches, when a branch outlives the thread, process or connection that made it. */
#include "tests/integration/monitor.h"
#include "tests/support/child.h"

#include <pthread.h>
#include <signal.h>
#include <unistd.h>

enum { RETRY_LIMIT_MS = 10000 };

struct errand {
    const char *url;
    XID xid;
    int (*job)(XID *xid);
    int code;
};

static void *run_errand(void *argument)
{
    struct errand *errand = argument;
    errand->code = monitor_open(errand->url, RMID);
    if (errand->code == XA_OK)
        errand->code = errand->job(&errand->xid);
    return NULL;
}

static int on_another_thread(int (*job)(XID *xid), const XID *xid)
{
    struct errand errand = {bank_drivers.url(subject->server), *xid, job, XA_OK};
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, run_errand, &errand), 0);
    assert_int_equal(pthread_join(thread, NULL), 0);
    return errand.code;
}

/* The child is killed as soon as its job has succeeded. */
static void in_a_process_that_dies(int (*job)(XID *xid), const XID *xid)
{
    struct errand errand = {bank_drivers.url(subject->server), *xid, job, XA_OK};
    pid_t child = child_fork();
    if (child == 0) {
        run_errand(&errand);
        _exit(errand.code == XA_OK ? raise(SIGKILL) : 1);
    }
    child_await_signal(child, SIGKILL);
}

static int work(XID *xid)
{
    return monitor_work(xid, 1, TMSUCCESS);
}

static int work_and_prepare(XID *xid)
{
    return monitor_prepare(xid, 1);
}

static int prepare_and_close(XID *xid)
{
    int code = work_and_prepare(xid);
    return code == XA_OK ? monitor_close(RMID) : code;
}

static int commit(XID *xid)
{
    return subject->xa->xa_commit_entry(xid, RMID, TMNOFLAGS);
}

static int roll_back(XID *xid)
{
    return subject->xa->xa_rollback_entry(xid, RMID, TMNOFLAGS);
}

static int resume(XID *xid)
{
    return subject->xa->xa_start_entry(xid, RMID, TMRESUME);
}

/* Repeats the call after the two answers that tell a monitor to. */
static int persist(int (*finish)(XID *xid), XID *xid)
{
    int code = XA_OK;
    assert_eventually((code = finish(xid)) != XA_RETRY && code != XAER_RMFAIL, RETRY_LIMIT_MS);
    return code;
}

static int recover(XID *xids, long count, long flags)
{
    return subject->xa->xa_recover_entry(xids, count, RMID, flags);
}

static bool is_same_xid(const XID *a, const XID *b)
{
    return a->formatID == b->formatID && a->gtrid_length == b->gtrid_length &&
           a->bqual_length == b->bqual_length &&
           memcmp(a->data, b->data, (size_t)(a->gtrid_length + a->bqual_length)) == 0;
}

static void assert_only_prepared(const XID *xid)
{
    XID found[2];
    assert_xa(recover(found, 2, TMSTARTRSCAN | TMENDRSCAN), 1);
    assert_true(is_same_xid(found, xid));
}

static void test_another_thread_commits_a_prepared_branch(void **state)
{
    (void)state;
    XID xid = xid_numbered(1);
    assert_xa(work_and_prepare(&xid), XA_OK);

    assert_int_equal(on_another_thread(commit, &xid), XA_OK);

    assert_credited(1, 1);
}

static void test_an_ended_branch_outlives_its_thread(void **state)
{
    (void)state;
    XID xid = xid_numbered(1);
    assert_int_equal(on_another_thread(work, &xid), XA_OK);

    assert_call(prepare, &xid, TMNOFLAGS, XA_OK);
    assert_xa(persist(commit, &xid), XA_OK);

    assert_credited(1, 1);
}

static void test_a_suspended_branch_does_not_migrate(void **state)
{
    (void)state;
    XID xid = xid_numbered(1);
    assert_true(subject->xa->flags & TMNOMIGRATE);
    assert_xa(monitor_work(&xid, 1, TMSUSPEND), XA_OK);

    assert_int_equal(on_another_thread(resume, &xid), XAER_PROTO);

    assert_call(end, &xid, TMSUCCESS, XA_OK);
    assert_int_equal(on_another_thread(roll_back, &xid), XA_OK);
    assert_credited(1, 0);
}

static void assert_finished_after(int (*job)(XID *xid))
{
    for (int number = 1; number <= 2; number++) {
        XID xid = xid_numbered(number);
        in_a_process_that_dies(job, &xid);
        assert_only_prepared(&xid);

        assert_xa(persist(number == 1 ? commit : roll_back, &xid), XA_OK);

        assert_credited(1, 1);
    }
}

static void test_another_process_finishes_a_branch_after_its_owner_closed(void **state)
{
    (void)state;
    assert_finished_after(prepare_and_close);
}

static void test_another_process_finishes_a_branch_after_its_owner_died(void **state)
{
    (void)state;
    assert_finished_after(work_and_prepare);
}

static void test_an_unprepared_branch_dies_with_its_process(void **state)
{
    (void)state;
    XID xid = xid_numbered(1);
    in_a_process_that_dies(work, &xid);

    assert_xa(persist(commit, &xid), XAER_NOTA);

    assert_credited(1, 0);
}

static void test_the_longest_binary_xid_survives_a_server_crash(void **state)
{
    (void)state;
    XID xid = {.formatID = INT32_MAX, .gtrid_length = MAXGTRIDSIZE, .bqual_length = MAXBQUALSIZE};
    for (int i = 0; i < XIDDATASIZE; i++)
        xid.data[i] = (char)(i * 2);
    memcpy(xid.data + MAXGTRIDSIZE - 3, "'\\\xff\0_ ", 6);
    assert_xa(work_and_prepare(&xid), XA_OK);
    server_kill(subject->server);
    assert_xa(commit(&xid), XAER_RMFAIL);
    assert_xa(recover(NULL, 0, TMSTARTRSCAN), XAER_RMFAIL);
    server_start(subject->server);

    assert_only_prepared(&xid);
    assert_xa(commit(&xid), XA_OK);

    assert_credited(1, 1);
}

static void test_recover_in_chunks_lists_each_branch_once(void **state)
{
    (void)state;
    enum { BRANCH_COUNT = 5 };
    XID found[BRANCH_COUNT + 2];
    for (int number = 1; number <= BRANCH_COUNT; number++) {
        XID xid = xid_numbered(number);
        assert_xa(monitor_prepare(&xid, number), XA_OK);
    }

    assert_xa(recover(found, 2, TMSTARTRSCAN), 2);
    assert_xa(commit(&found[0]), XA_OK); /* Monitors settle branches in the middle of a scan. */
    assert_xa(recover(found + 2, 2, TMNOFLAGS), 2);
    assert_xa(recover(found + 4, 2, TMNOFLAGS), 1);
    assert_xa(recover(found + 5, 2, TMENDRSCAN), 0);

    for (int i = 1; i < BRANCH_COUNT; i++)
        assert_xa(commit(&found[i]), XA_OK);
    for (int number = 1; number <= BRANCH_COUNT; number++)
        assert_credited(number, 1);
}

static void test_recover_refuses_bad_arguments(void **state)
{
    (void)state;
    XID found;
    assert_xa(recover(&found, 1, TMNOFLAGS), XAER_INVAL);
    assert_xa(recover(&found, -1, TMSTARTRSCAN), XAER_INVAL);
    assert_xa(recover(NULL, 1, TMSTARTRSCAN), XAER_INVAL);
    assert_xa(recover(&found, 1, TMSTARTRSCAN | TMJOIN), XAER_INVAL);
    assert_xa(recover(&found, 1, TMSTARTRSCAN | TMENDRSCAN), 0);
    assert_xa(recover(&found, 1, TMNOFLAGS), XAER_INVAL);
}

static int commit_after_a_bad_open_string(XID *xid)
{
    int code = monitor_open("nonsense", 1);
    return code == XAER_INVAL ? subject->xa->xa_commit_entry(xid, 1, TMNOFLAGS) : code;
}

/* On a new thread, where no other open has failed. Some monitors take XAER_PROTO for "finished". */
static void test_a_commit_after_a_bad_open_string_is_to_be_repeated(void **state)
{
    (void)state;
    XID xid = xid_numbered(1);
    assert_xa(on_another_thread(commit_after_a_bad_open_string, &xid), XAER_RMFAIL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        monitor_test(test_another_thread_commits_a_prepared_branch),
        monitor_test(test_an_ended_branch_outlives_its_thread),
        monitor_test(test_a_suspended_branch_does_not_migrate),
        monitor_test(test_another_process_finishes_a_branch_after_its_owner_closed),
        monitor_test(test_another_process_finishes_a_branch_after_its_owner_died),
        monitor_test(test_an_unprepared_branch_dies_with_its_process),
        monitor_test(test_the_longest_binary_xid_survives_a_server_crash),
        monitor_test(test_recover_in_chunks_lists_each_branch_once),
        monitor_test(test_recover_refuses_bad_arguments),
        monitor_test(test_a_commit_after_a_bad_open_string_is_to_be_repeated),
    };
    return monitor_run_tests(tests, sizeof tests / sizeof *tests);
}
