/* Each monitor's own sequence of calls, replayed by as many processes as it would use. */
#include "tests/monitors/peer.h"

enum role { APP, SERVICE, MANAGER, OTHER_MANAGER, ROLE_COUNT };

/* XIDs of the monitor's shape. Each branch credits the account of its own number. */
struct monitor {
    enum switch_style style;
    long format;
    long gtrid_length, bqual_length;
    unsigned committed; /* A bit for each branch. */
};

struct step {
    enum role role;
    enum verb verb; /* QUIT kills the process, and starts another in its place. */
    int branch;
    int argument;
    int expected;
};

enum { BRANCH_LIMIT = 6 };

/* clang-format off */
#define BEGIN(role, branch, flags) {role, START, branch, flags, XA_OK}, {role, CREDIT, branch, branch, XA_OK}
#define VISIT(role, branch) BEGIN(role, branch, TMNOFLAGS), {role, END, branch, TMSUCCESS, XA_OK}
#define DO(role, verb, branch) {role, verb, branch, TMNOFLAGS, XA_OK}
#define BIT(branch) (1U << (branch))
#define REPLAY(steps, ...) replay((struct monitor){__VA_ARGS__}, steps, sizeof(steps) / sizeof *(steps))

/* Any of a group's TMS processes may take any call. */
static const struct step tuxedo[] = {
    BEGIN(APP, 1, TMNOFLAGS), {APP, END, 1, TMSUSPEND, XA_OK},
    {SERVICE, START, 1, TMJOIN, XAER_RMERR},
    VISIT(SERVICE, 2),
    {APP, START, 1, TMRESUME, XA_OK}, {APP, END, 1, TMSUCCESS, XA_OK},
    DO(MANAGER, PREPARE, 1), DO(OTHER_MANAGER, PREPARE, 2), DO(OTHER_MANAGER, COMMIT, 1), DO(MANAGER, COMMIT, 2),
    VISIT(APP, 3), {MANAGER, COMMIT, 3, TMONEPHASE, XA_OK},
    BEGIN(APP, 4, TMNOFLAGS), {APP, END, 4, TMFAIL, XA_RBROLLBACK}, {MANAGER, ROLLBACK, 4, TMNOFLAGS, XAER_NOTA},
};

/* With NOJOIN: health checks, a branch for each visit, a killed tmsrv, an abort, and a timeout. */
static const struct step endurox[] = {
    {MANAGER, START, 6, TMJOIN, XAER_NOTA}, {MANAGER, RECOVER, 0, 1, 0},
    VISIT(APP, 1), VISIT(SERVICE, 2), VISIT(APP, 3),
    DO(MANAGER, PREPARE, 1), DO(MANAGER, PREPARE, 2), DO(MANAGER, PREPARE, 3), DO(MANAGER, COMMIT, 1),
    DO(MANAGER, QUIT, 0), {MANAGER, RECOVER, 0, 500, 2},
    {MANAGER, COMMIT, 1, TMNOFLAGS, XAER_NOTA}, DO(MANAGER, COMMIT, 2), DO(MANAGER, COMMIT, 3),
    VISIT(APP, 4), DO(MANAGER, ROLLBACK, 4),
    BEGIN(SERVICE, 5, TMNOFLAGS), DO(MANAGER, ROLLBACK, 5),
    {SERVICE, CREDIT, 5, 5, XAER_RMERR}, {SERVICE, END, 5, TMSUCCESS, XA_RBCOMMFAIL},
};

/* A local transaction is finished by the application, any other by a resource proxy. */
static const struct step casual[] = {
    VISIT(APP, 1), {APP, COMMIT, 1, TMONEPHASE, XA_OK},
    VISIT(APP, 2), DO(APP, ROLLBACK, 2),
    BEGIN(APP, 3, TMNOFLAGS), {APP, END, 3, TMSUSPEND, XA_OK},
    {SERVICE, START, 3, TMNOFLAGS, XAER_DUPID}, {SERVICE, START, 3, TMJOIN, XAER_RMERR},
    {MANAGER, PREPARE, 3, TMNOFLAGS, XAER_PROTO}, {MANAGER, RECOVER, 0, 8, 0},
    {APP, START, 3, TMRESUME, XA_OK}, {APP, END, 3, TMSUCCESS, XA_OK},
    DO(MANAGER, PREPARE, 3), DO(MANAGER, CLOSE, 0), DO(MANAGER, OPEN, 0), DO(MANAGER, COMMIT, 3),
    VISIT(SERVICE, 4), {MANAGER, COMMIT, 4, TMONEPHASE, XA_OK},
};

/* One thread does it all, and a later client recovers what an earlier one left. */
static const struct step lixa[] = {
    VISIT(APP, 1), DO(APP, PREPARE, 1), DO(APP, COMMIT, 1),
    VISIT(APP, 2), {APP, COMMIT, 2, TMONEPHASE, XA_OK},
    VISIT(APP, 3), DO(APP, ROLLBACK, 3),
    VISIT(APP, 4), DO(APP, PREPARE, 4), VISIT(APP, 5), DO(APP, QUIT, 0),
    {APP, RECOVER, 0, 100, 1}, DO(APP, COMMIT, 4),
};

/* The queue manager's agent finishes every branch, and scans when it starts. */
static const struct step ibm_mq[] = {
    VISIT(APP, 1), DO(MANAGER, PREPARE, 1), DO(MANAGER, COMMIT, 1),
    VISIT(APP, 2), DO(APP, QUIT, 0), DO(MANAGER, ROLLBACK, 2),
    VISIT(APP, 3), DO(MANAGER, PREPARE, 3), VISIT(APP, 4), DO(MANAGER, QUIT, 0),
    {MANAGER, RECOVER, 0, 10, 2}, DO(MANAGER, COMMIT, 3), DO(MANAGER, ROLLBACK, 4),
};
/* clang-format on */

static void replay(struct monitor monitor, const struct step *steps, size_t count)
{
    struct peer *peers[ROLE_COUNT];
    choose_switch(subject->server, monitor.style);
    for (enum role role = APP; role < ROLE_COUNT; role++)
        peers[role] = peer_start(PROCESS);

    for (const struct step *step = steps; step < steps + count; step++) {
        struct peer **peer = &peers[step->role];
        XID xid = {monitor.format, monitor.gtrid_length, monitor.bqual_length, {0}};
        xid.data[0] = xid.data[monitor.gtrid_length + monitor.bqual_length - 1] = (char)step->branch;
        if (step->verb == QUIT) {
            peer_stop(*peer);
            test_sleep_ms(100); /* A restart takes a while, in which the server sees the old process go. */
            *peer = peer_start(PROCESS);
        } else if (peer_call(*peer, step->verb, &xid, step->argument) != step->expected) {
            fail_msg("step %td gave %d: %s", step - steps, (*peer)->last.code, (*peer)->last.error);
        }
    }

    for (int branch = 1; branch <= BRANCH_LIMIT; branch++)
        assert_credited(branch, (monitor.committed & BIT(branch)) != 0 ? 1 : 0);
}

static void test_the_calls_of_tuxedo_are_served(void **state)
{
    (void)state;
    REPLAY(tuxedo, TMS, 0, 24, 4, BIT(1) | BIT(2) | BIT(3));
}

static void test_the_calls_of_endurox_are_served(void **state)
{
    (void)state;
    REPLAY(endurox, TMS, 0x6194F7A1, 64, 64, BIT(1) | BIT(2) | BIT(3));
}

static void test_the_calls_of_casual_are_served(void **state)
{
    (void)state;
    REPLAY(casual, TMS, 42, 16, 16, BIT(1) | BIT(3) | BIT(4));
}

static void test_the_calls_of_lixa_are_served(void **state)
{
    (void)state;
    REPLAY(lixa, PLAIN, 0x4C495841, 16, 16, BIT(1) | BIT(2) | BIT(4));
}

static void test_the_calls_of_ibm_mq_are_served(void **state)
{
    (void)state;
    REPLAY(ibm_mq, TMS, 0x4D514D, 36, 4, BIT(1) | BIT(3));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        peer_test(test_the_calls_of_tuxedo_are_served), peer_test(test_the_calls_of_endurox_are_served),
        peer_test(test_the_calls_of_casual_are_served), peer_test(test_the_calls_of_lixa_are_served),
        peer_test(test_the_calls_of_ibm_mq_are_served),
    };
    return run_on_switches(TMS, tests, sizeof tests / sizeof *tests);
}
