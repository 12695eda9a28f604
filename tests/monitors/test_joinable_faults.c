/* The joinable switches when processes are killed at random, freeze, or belong to another user. */
#include "tests/monitors/peer.h"
#include "tests/support/child.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

enum { SWEEP_SEED = 1, SWEEP_ROUNDS = 24, LONGEST_DELAY_US = 1500 };

/* Only root can become another user, so threads are instead told that they are not the user of their peers.
 */
static _Atomic enum { NO_THREAD, EVERY_THREAD, OTHER_THREADS } strangers;

__attribute__((visibility("default"))) uid_t geteuid(void)
{
    bool is_stranger = strangers == EVERY_THREAD || (strangers == OTHER_THREADS && gettid() != getpid());
    return getuid() + is_stranger;
}

static void test_another_user_can_neither_join_nor_pose_as_the_owner(void **state)
{
    (void)state;
    XID xid = xid_numbered(1);
    assert_xa(monitor_work(&xid, 1, TMSUCCESS), XA_OK);
    strangers = OTHER_THREADS; /* The owner's thread turns the caller away. */
    assert_call(start, &xid, TMJOIN, XAER_RMERR);
    assert_contains(subject->error(), "another host or user");
    strangers = NO_THREAD;
    assert_call(commit, &xid, TMONEPHASE, XA_OK);

    xid = xid_numbered(2);
    strangers = EVERY_THREAD; /* The caller turns the owner away. */
    assert_xa(monitor_work(&xid, 1, TMSUCCESS), XA_OK);
    assert_call(start, &xid, TMJOIN, XAER_RMERR);
    assert_call(start, &xid, TMNOFLAGS, XAER_RMERR);
    assert_contains(subject->error(), "another user's process");
    assert_call(rollback, &xid, TMNOFLAGS, XA_OK);
    strangers = NO_THREAD;
    assert_credited(1, 1);
}

static void test_a_resume_that_gave_up_leaves_the_branch_suspended(void **state)
{
    (void)state;
    XID xid = xid_numbered(1);
    struct peer *owner = peer_start(PROCESS);
    peer_begin(owner, &xid, TMNOFLAGS, 1);
    assert_peer(owner, END, &xid, TMSUCCESS, XA_OK);
    assert_call(start, &xid, TMJOIN, XA_OK);
    assert_call(end, &xid, TMSUSPEND, XA_OK);
    kill(owner->pid, SIGSTOP);
    child_await_signal(owner->pid, SIGSTOP);
    assert_call(start, &xid, TMRESUME | TMNOWAIT, XAER_RMERR);
    assert_contains(subject->error(), "did not answer in time");
    kill(owner->pid, SIGCONT);

    assert_call(prepare, &xid, TMNOFLAGS, XAER_PROTO);
    assert_call(rollback, &xid, TMNOFLAGS, XA_OK);
    assert_untouched(1);
}

enum role { OWNER, JOINER, FINISHER, ROLE_COUNT };

static const struct step {
    enum role role;
    enum verb verb;
    long argument;
} steps[] = {
    {OWNER, START, TMNOFLAGS},
    {OWNER, CREDIT, 1},
    {OWNER, END, TMSUCCESS},
    {JOINER, START, TMJOIN},
    {JOINER, CREDIT, 2},
    {JOINER, END, TMSUCCESS},
    {FINISHER, PREPARE, TMNOFLAGS},
    {FINISHER, COMMIT, TMNOFLAGS},
};
enum { STEP_COUNT = sizeof steps / sizeof *steps };

static bool finishes(int (*entry)(XID *, int, long), XID *xid)
{
    int code = entry(xid, RMID, TMNOFLAGS);
    return code == XA_OK || code == XAER_NOTA;
}

/* Kill a process during a step, and then recover as a monitor would. True if the decision was to commit. */
static bool kill_during(const struct step *last, struct peer **peers, XID *xid, unsigned *seed)
{
    enum role victim = rand_r(seed) % 2 == 0 ? OWNER : last->role;
    for (const struct step *step = steps; step < last; step++)
        assert_peer(peers[step->role], step->verb, xid, step->argument, XA_OK);
    peer_send(peers[last->role], last->verb, xid, last->argument);
    usleep((unsigned)rand_r(seed) % LONGEST_DELAY_US);
    peer_stop(peers[victim]);
    peers[victim] = NULL;
    if (victim != last->role)
        (void)peer_await(peers[last->role]);
    if (victim != last->role && last->role == JOINER)
        (void)peer_call(peers[JOINER], END, xid, TMFAIL);

    bool commits = last->verb == COMMIT;
    assert_eventually(finishes(commits ? subject->xa->xa_commit_entry : subject->xa->xa_rollback_entry, xid),
                      10000);
    return commits;
}

static void test_the_books_are_exact_after_kills_at_random(void **state)
{
    (void)state;
    struct peer *peers[ROLE_COUNT] = {0};
    unsigned seed = SWEEP_SEED;
    int commit_count = 0;
    for (int round = 0; round < SWEEP_ROUNDS; round++) {
        XID xid = xid_numbered(round);
        for (enum role role = OWNER; role < ROLE_COUNT; role++)
            peers[role] = peers[role] == NULL ? peer_start(PROCESS) : peers[role];
        commit_count += kill_during(&steps[round % STEP_COUNT], peers, &xid, &seed);
        server_run(subject->server, "UPDATE accounts SET balance = balance WHERE id <= 2");
        assert_credited(1, commit_count);
        assert_credited(2, commit_count);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {peer_test(test_the_books_are_exact_after_kills_at_random)};
    const struct CMUnitTest socket_tests[] = {
        peer_test(test_a_resume_that_gave_up_leaves_the_branch_suspended),
        peer_test(test_another_user_can_neither_join_nor_pose_as_the_owner),
    };
    int failed = run_on_switches(JOINABLE, tests, sizeof tests / sizeof *tests);
    choose_switch(ORDERS, JOINABLE);
    return failed + cmocka_run_group_tests(socket_tests, NULL, NULL);
}
