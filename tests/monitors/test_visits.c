/* The tms switches refuse a second visit, which could not see the first. */
#include "tests/monitors/peer.h"

enum { ENDUROX = 0x6194F7A1, OTHER_MONITOR = 42, OTHER_RMID = RMID + 1 };

/* Enduro/X puts the resource and the visit at the end of both halves, and other monitors in the bqual. */
static XID branch_of(long format, int resource, int visit)
{
    XID xid = {format, MAXGTRIDSIZE, MAXBQUALSIZE, "one transaction"};
    for (int end = format == ENDUROX ? MAXGTRIDSIZE : XIDDATASIZE; end <= XIDDATASIZE; end += MAXGTRIDSIZE) {
        xid.data[end - 9] = (char)resource;
        xid.data[end - 1] = (char)visit;
    }
    return xid;
}

/* MySQL does not say which database a branch is in. */
static size_t known_format_count(void)
{
    return subject->server == BILLING && !billing_is_mariadb() ? 1 : 2;
}

static const long formats[] = {ENDUROX, OTHER_MONITOR};

static void test_a_visit_after_another_is_refused_at_its_start(void **state)
{
    (void)state;
    struct peer *service = peer_start(PROCESS);
    for (size_t i = 0; i < known_format_count(); i++) {
        XID first = branch_of(formats[i], 1, 1);
        XID second = branch_of(formats[i], 1, 2);
        assert_xa(monitor_work(&first, 1, TMSUCCESS), XA_OK);

        assert_call(start, &second, TMNOFLAGS, XAER_RMERR);
        assert_peer(service, START, &second, TMNOFLAGS, XAER_RMERR);

        assert_contains(service->last.error, "use the joinable switch");
        assert_call(rollback, &first, TMNOFLAGS, XA_OK);
        assert_xa(monitor_prepare(&second, 2), XA_OK);
        assert_call(rollback, &second, TMNOFLAGS, XA_OK);
    }
    assert_untouched(1);
}

static void test_a_caller_fails_at_its_end_if_its_callee_visited_too(void **state)
{
    (void)state;
    struct peer *callee = peer_start(PROCESS);
    for (size_t i = 0; i < known_format_count(); i++) {
        XID outer = branch_of(formats[i], 1, 1);
        XID inner = branch_of(formats[i], 1, 2);
        assert_call(start, &outer, TMNOFLAGS, XA_OK);
        assert_true(monitor_credit(RMID, 1));
        peer_begin(callee, &inner, TMNOFLAGS, 2);
        assert_peer(callee, END, &inner, TMSUCCESS, XA_OK);

        assert_call(end, &outer, TMSUCCESS, XA_RBPROTO);

        assert_contains(subject->error(), "use the joinable switch");
        assert_call(rollback, &inner, TMNOFLAGS, XA_OK);
        assert_untouched(1);
    }
}

static void test_a_caller_that_runs_no_statement_may_call_a_service(void **state)
{
    (void)state;
    XID outer = branch_of(ENDUROX, 1, 1);
    XID inner = branch_of(ENDUROX, 1, 2);
    struct peer *callee = peer_start(PROCESS);
    assert_call(start, &outer, TMNOFLAGS, XA_OK);
    peer_begin(callee, &inner, TMNOFLAGS, 1);
    assert_peer(callee, END, &inner, TMSUCCESS, XA_OK);

    assert_call(end, &outer, TMSUCCESS, XA_OK);

    peer_finish(callee, &outer);
    peer_finish(callee, &inner);
    assert_credited(1, 1);
}

static void test_a_transaction_may_visit_two_databases_of_one_server(void **state)
{
    (void)state;
    (void)server_try(subject->server, "CREATE DATABASE annex");
    const char *url = server_url_at(subject->server, server_port(subject->server), "annex");
    assert_xa(monitor_open(url, OTHER_RMID), XA_OK);
    for (size_t i = 0; i < sizeof formats / sizeof *formats; i++) {
        XID here = branch_of(formats[i], 1, 1);
        XID there = branch_of(formats[i], 2, 1);
        assert_xa(monitor_work(&here, 1, TMSUCCESS), XA_OK);

        assert_xa(subject->xa->xa_start_entry(&there, OTHER_RMID, TMNOFLAGS), XA_OK);
        assert_true(subject->run(OTHER_RMID, "SELECT 1"));
        assert_xa(subject->xa->xa_end_entry(&there, OTHER_RMID, TMSUCCESS), XA_OK);

        assert_xa(subject->xa->xa_commit_entry(&there, OTHER_RMID, TMNOFLAGS), XA_OK);
        assert_call(commit, &here, TMNOFLAGS, XA_OK);
    }
    assert_xa(monitor_close(OTHER_RMID), XA_OK);
    assert_credited(1, 2);
}

static void test_the_url_can_allow_separate_visits(void **state)
{
    (void)state;
    XID visits[] = {branch_of(ENDUROX, 1, 1), branch_of(ENDUROX, 1, 2)};
    assert_xa(monitor_close(RMID), XA_OK);
    assert_xa(monitor_open(text("%s?separate_visits=yes", server_url(subject->server)), RMID), XAER_INVAL);
    assert_xa(monitor_open(text("%s?separate_visits=true", server_url(subject->server)), RMID), XA_OK);

    for (int i = 0; i < 2; i++)
        assert_xa(monitor_prepare(&visits[i], 1 + i), XA_OK);

    for (int i = 0; i < 2; i++)
        assert_call(commit, &visits[i], TMNOFLAGS, XA_OK);
    assert_credited(1, 1);
    assert_credited(2, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        peer_test(test_a_visit_after_another_is_refused_at_its_start),
        peer_test(test_a_caller_fails_at_its_end_if_its_callee_visited_too),
        peer_test(test_a_caller_that_runs_no_statement_may_call_a_service),
        peer_test(test_a_transaction_may_visit_two_databases_of_one_server),
        peer_test(test_the_url_can_allow_separate_visits),
    };
    return run_on_switches(TMS, tests, sizeof tests / sizeof *tests);
}
