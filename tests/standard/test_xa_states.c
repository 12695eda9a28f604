/* Every cell of XA's state tables, through the exported switch. A state is told only by how calls answer. */
#include "tests/standard/script.h"
#include "xa/export.h"
#include "xa/xid.h"

enum { RMID = 7 };

/* The thread's association and the branch's state together. */
enum state { CLOSED, NONE, ACTIVE, SUSPENDED, IDLE, PREPARED, FAILED, HEURISTIC, STATE_COUNT };
enum call {
    OPEN,
    CLOSE,
    START,
    JOIN,
    RESUME,
    SUSPEND,
    END,
    FAIL,
    PREPARE,
    COMMIT,
    ONE_PHASE,
    ROLLBACK,
    FORGET,
    RECOVER,
    CALL_COUNT
};

static const char *const state_names[STATE_COUNT] = {"closed", "none",     "active",        "suspended",
                                                     "idle",   "prepared", "rollback-only", "heuristic"};

static const struct {
    const char *name;
    int (*entry)(XID *xid, int rmid, long flags);
    long flags;
} calls[CALL_COUNT] = {
    [OPEN] = {"open", NULL, TMNOFLAGS},
    [CLOSE] = {"close", NULL, TMNOFLAGS},
    [START] = {"start", export_start, TMNOFLAGS},
    [JOIN] = {"join", export_start, TMJOIN},
    [RESUME] = {"resume", export_start, TMRESUME},
    [SUSPEND] = {"suspend", export_end, TMSUSPEND},
    [END] = {"end", export_end, TMSUCCESS},
    [FAIL] = {"fail", export_end, TMFAIL},
    [PREPARE] = {"prepare", export_prepare, TMNOFLAGS},
    [COMMIT] = {"commit", export_commit, TMNOFLAGS},
    [ONE_PHASE] = {"one-phase commit", export_commit, TMONEPHASE},
    [ROLLBACK] = {"rollback", export_rollback, TMNOFLAGS},
    [FORGET] = {"forget", export_forget, TMNOFLAGS},
    [RECOVER] = {"recover", NULL, TMSTARTRSCAN | TMENDRSCAN},
};

static XID xid;
static enum export_style style = EXPORT_PLAIN;

static int call_with(enum call call, long extra_flags)
{
    long flags = calls[call].flags | extra_flags;
    XID found;
    if (call == OPEN)
        return export_open(&script_driver, NULL, style, "odbc:0", RMID, flags);
    if (call == CLOSE)
        return export_close(NULL, RMID, flags);
    return call == RECOVER ? export_recover(&found, 1, RMID, flags) : calls[call].entry(&xid, RMID, flags);
}

static int make(enum call call)
{
    return call_with(call, TMNOFLAGS);
}

static void reach(enum state state)
{
    static long branch_number;
    branch_number++;
    assert_true(xid_set(&xid, 1, &branch_number, sizeof branch_number, "b", 1));
    script_reset();
    if (state >= NONE)
        assert_int_equal(make(OPEN), XA_OK);
    if (state >= ACTIVE)
        assert_int_equal(make(START), XA_OK);
    script_answer(0, AT_END, state == FAILED ? XA_RBROLLBACK : XA_OK);
    if (state >= SUSPENDED)
        assert_int_equal(make(state == SUSPENDED ? SUSPEND : END), state == FAILED ? XA_RBROLLBACK : XA_OK);
    script_answer(0, AT_END, XA_OK);
    if (state == PREPARED || state == HEURISTIC)
        assert_int_equal(make(PREPARE), XA_OK);
    if (state == HEURISTIC) {
        script_answer(0, STEP_COMMIT, XA_HEURMIX);
        assert_int_equal(make(COMMIT), XA_HEURMIX);
    }
}

static enum state probe(void)
{
    if (make(RECOVER) == XAER_PROTO)
        return CLOSED;
    if (make(SUSPEND) == XA_OK)
        return ACTIVE;
    if (make(RESUME) == XA_OK)
        return SUSPENDED;
    if (make(JOIN) == XA_OK)
        return IDLE;
    int code = make(COMMIT);
    if (code == XA_OK || xa_is_heuristic(code))
        return code == XA_OK ? PREPARED : HEURISTIC;
    if (code == XAER_NOTA)
        return NONE;
    return make(ROLLBACK) == XA_OK ? FAILED : STATE_COUNT;
}

static void check_state_and_close(const char *cell, enum state expected)
{
    check_cell(cell, "the next state", probe(), expected);
    script_reset();
    (void)make(OPEN);
    (void)make(END);
    (void)make(ROLLBACK);
    assert_int_equal(make(CLOSE), XA_OK);
}

struct cell {
    bool listed;
    int code;
    enum state next;
};

/* clang-format off */
#define TO(next) {true, XA_OK, next}
#define GIVES(code, next) {true, code, next}

/*
 * A cell that is not listed is XAER_PROTO, and changes nothing. The tables leave it to each call's own page
 * that an unknown XID is XAER_NOTA, a known one cannot start again, and a failed one cannot be joined.
 */
static const struct cell table[STATE_COUNT][CALL_COUNT] = {
    [CLOSED] = {[OPEN] = TO(NONE), [CLOSE] = TO(CLOSED)},
    [NONE] = {
        [OPEN] = TO(NONE), [CLOSE] = TO(CLOSED), [RECOVER] = TO(NONE), [START] = TO(ACTIVE),
        [JOIN] = GIVES(XAER_NOTA, NONE), [RESUME] = GIVES(XAER_NOTA, NONE), [SUSPEND] = GIVES(XAER_NOTA, NONE),
        [END] = GIVES(XAER_NOTA, NONE), [FAIL] = GIVES(XAER_NOTA, NONE), [PREPARE] = GIVES(XAER_NOTA, NONE),
        [COMMIT] = GIVES(XAER_NOTA, NONE), [ROLLBACK] = GIVES(XAER_NOTA, NONE), [FORGET] = GIVES(XAER_NOTA, NONE),
        /* A departure: the standard has XAER_NOTA here, which a monitor can take for success. */
        [ONE_PHASE] = GIVES(XA_HEURHAZ, NONE),
    },
    [ACTIVE] = {
        [OPEN] = TO(ACTIVE), [RECOVER] = TO(ACTIVE),
        [SUSPEND] = TO(SUSPENDED), [END] = TO(IDLE), [FAIL] = GIVES(XA_RBROLLBACK, FAILED),
    },
    [SUSPENDED] = {
        [OPEN] = TO(SUSPENDED), [CLOSE] = TO(CLOSED), [RECOVER] = TO(SUSPENDED),
        [START] = GIVES(XAER_DUPID, SUSPENDED),
        [RESUME] = TO(ACTIVE), [END] = TO(IDLE), [FAIL] = GIVES(XA_RBROLLBACK, FAILED),
    },
    [IDLE] = {
        [OPEN] = TO(IDLE), [CLOSE] = TO(CLOSED), [RECOVER] = TO(IDLE), [START] = GIVES(XAER_DUPID, IDLE),
        [JOIN] = TO(ACTIVE), [PREPARE] = TO(PREPARED), [ONE_PHASE] = TO(NONE), [ROLLBACK] = TO(NONE),
    },
    [PREPARED] = {
        [OPEN] = TO(PREPARED), [CLOSE] = TO(CLOSED), [RECOVER] = TO(PREPARED),
        [START] = GIVES(XAER_DUPID, PREPARED), [COMMIT] = TO(NONE), [ROLLBACK] = TO(NONE),
    },
    [FAILED] = {
        [OPEN] = TO(FAILED), [CLOSE] = TO(CLOSED), [RECOVER] = TO(FAILED), [START] = GIVES(XAER_DUPID, FAILED),
        [JOIN] = GIVES(XA_RBROLLBACK, FAILED), [ROLLBACK] = TO(NONE),
    },
    [HEURISTIC] = {
        [OPEN] = TO(HEURISTIC), [CLOSE] = TO(CLOSED), [RECOVER] = TO(HEURISTIC),
        [START] = GIVES(XAER_DUPID, HEURISTIC),
        [COMMIT] = GIVES(XA_HEURMIX, HEURISTIC), [ROLLBACK] = GIVES(XA_HEURMIX, HEURISTIC), [FORGET] = TO(NONE),
        /* A departure: the standard has XAER_PROTO here, but only the resource remembers such a branch. */
        [JOIN] = GIVES(XAER_NOTA, HEURISTIC), [RESUME] = GIVES(XAER_NOTA, HEURISTIC),
        [SUSPEND] = GIVES(XAER_NOTA, HEURISTIC), [END] = GIVES(XAER_NOTA, HEURISTIC),
        [FAIL] = GIVES(XAER_NOTA, HEURISTIC), [PREPARE] = GIVES(XAER_NOTA, HEURISTIC),
        [ONE_PHASE] = GIVES(XA_HEURHAZ, HEURISTIC),
    },
};

/* A detached branch is prepared or undone as it ends, so it is never idle or failed. Other rows are as above. */
static const struct cell detached_table[STATE_COUNT][CALL_COUNT] = {
    [ACTIVE] = {[END] = TO(PREPARED), [FAIL] = GIVES(XA_RBROLLBACK, NONE)},
    [SUSPENDED] = {
        [JOIN] = TO(ACTIVE), [END] = TO(PREPARED), [FAIL] = GIVES(XA_RBROLLBACK, NONE), [ROLLBACK] = TO(NONE),
    },
    [PREPARED] = {
        [JOIN] = GIVES(XAER_RMERR, PREPARED), [PREPARE] = TO(PREPARED), [ONE_PHASE] = TO(NONE),
        /* Only the resource knows of it by now. */
        [RESUME] = GIVES(XAER_NOTA, PREPARED), [SUSPEND] = GIVES(XAER_NOTA, PREPARED),
        [END] = GIVES(XAER_NOTA, PREPARED), [FAIL] = GIVES(XAER_NOTA, PREPARED), [FORGET] = GIVES(XAER_NOTA, PREPARED),
    },
};

/* Where each answer of the resource's leads. A row stands for every code from `first` to `last`. */
static const struct transition {
    enum state from;
    enum call call;
    enum rm_step step;
    int first, last;
    enum state next;
} transitions[] = {
    {NONE,      START,     STEP_BEGIN,            XAER_OUTSIDE, XAER_RMERR,  NONE},
    {NONE,      START,     STEP_BEGIN,            XA_RETRY,     XA_RETRY,    NONE},
    {ACTIVE,    END,       AT_END,                XA_RBBASE,    XA_RBEND,    FAILED},
    {ACTIVE,    SUSPEND,   AT_END,                XA_RBBASE,    XA_RBEND,    FAILED},
    {ACTIVE,    FAIL,      AT_END,                XA_RBBASE,    XA_RBEND,    FAILED},
    {SUSPENDED, END,       AT_END,                XA_RBBASE,    XA_RBEND,    FAILED},
    {IDLE,      PREPARE,   STEP_PREPARE,          XA_RDONLY,    XA_RDONLY,   NONE},
    {IDLE,      PREPARE,   STEP_PREPARE,          XA_RBBASE,    XA_RBEND,    NONE},
    {IDLE,      ONE_PHASE, STEP_COMMIT_ONE_PHASE, XA_RBBASE,    XA_RBEND,    NONE},
    {IDLE,      ONE_PHASE, STEP_COMMIT_ONE_PHASE, XAER_RMERR,   XAER_RMERR,  NONE},
    {IDLE,      ONE_PHASE, STEP_COMMIT_ONE_PHASE, XA_HEURMIX,   XA_HEURHAZ,  HEURISTIC},
    {PREPARED,  COMMIT,    STEP_COMMIT,           XAER_RMERR,   XAER_RMERR,  NONE},
    {PREPARED,  COMMIT,    STEP_COMMIT,           XA_RETRY,     XA_RETRY,    PREPARED},
    {PREPARED,  COMMIT,    STEP_COMMIT,           XA_HEURMIX,   XA_HEURHAZ,  HEURISTIC},
    {IDLE,      ROLLBACK,  STEP_ABORT,            XA_RBBASE,    XA_RBEND,    NONE},
    {IDLE,      ROLLBACK,  STEP_ABORT,            XAER_RMERR,   XAER_RMERR,  NONE},
    {IDLE,      ROLLBACK,  STEP_ABORT,            XA_HEURMIX,   XA_HEURHAZ,  HEURISTIC},
    {FAILED,    ROLLBACK,  STEP_ABORT,            XA_RBBASE,    XA_RBEND,    NONE},
    {FAILED,    ROLLBACK,  STEP_ABORT,            XAER_RMERR,   XAER_RMERR,  NONE},
    {FAILED,    ROLLBACK,  STEP_ABORT,            XA_HEURMIX,   XA_HEURHAZ,  HEURISTIC},
    {PREPARED,  ROLLBACK,  STEP_ROLLBACK,         XA_RBBASE,    XA_RBEND,    NONE},
    {PREPARED,  ROLLBACK,  STEP_ROLLBACK,         XAER_RMERR,   XAER_RMERR,  NONE},
    {PREPARED,  ROLLBACK,  STEP_ROLLBACK,         XA_HEURMIX,   XA_HEURHAZ,  HEURISTIC},
    {HEURISTIC, FORGET,    STEP_FORGET,           XAER_RMERR,   XAER_RMERR,  HEURISTIC},
    /* A departure: the standard leaves it idle, but it may be prepared, so it can only be rolled back. */
    {IDLE,      PREPARE,   STEP_PREPARE,          XAER_RMERR,   XAER_RMERR,  FAILED},
    /* The standard closes the resource after XAER_RMFAIL. These switches reconnect instead. */
    {IDLE,      PREPARE,   STEP_PREPARE,          XAER_RMFAIL,  XAER_RMFAIL, NONE},
    {IDLE,      ONE_PHASE, STEP_COMMIT_ONE_PHASE, XAER_RMFAIL,  XAER_RMFAIL, NONE},
    {IDLE,      ROLLBACK,  STEP_ABORT,            XAER_RMFAIL,  XAER_RMFAIL, NONE},
    {PREPARED,  COMMIT,    STEP_COMMIT,           XAER_RMFAIL,  XAER_RMFAIL, PREPARED},
    {PREPARED,  ROLLBACK,  STEP_ROLLBACK,         XAER_RMFAIL,  XAER_RMFAIL, PREPARED},
    {HEURISTIC, FORGET,    STEP_FORGET,           XAER_RMFAIL,  XAER_RMFAIL, HEURISTIC},
};
/* clang-format on */

static void check_row(enum state from)
{
    for (enum call call = OPEN; call < CALL_COUNT; call++) {
        struct cell cell =
            table[from][call].listed ? table[from][call] : (struct cell){true, XAER_PROTO, from};
        if (style == EXPORT_DETACHED && detached_table[from][call].listed)
            cell = detached_table[from][call];
        const char *name = text("%s when %s", calls[call].name, state_names[from]);
        reach(from);

        check_cell(name, "the result", make(call), cell.code);
        check_state_and_close(name, cell.next);
    }
}

static void test_every_call_in_every_state_answers_and_moves_as_the_tables_say(void **state)
{
    (void)state;
    for (enum state from = CLOSED; from < STATE_COUNT; from++)
        check_row(from);
}

static void test_a_detached_switch_departs_from_the_tables_only_where_listed(void **state)
{
    (void)state;
    const enum state reachable[] = {CLOSED, NONE, ACTIVE, SUSPENDED, PREPARED};
    style = EXPORT_DETACHED;
    for (size_t i = 0; i < COUNT_OF(reachable); i++)
        check_row(reachable[i]);
    style = EXPORT_PLAIN;
}

static void test_every_answer_of_the_resource_is_passed_on_and_leads_where_the_tables_say(void **state)
{
    (void)state;
    for (const struct transition *row = transitions; row < transitions + COUNT_OF(transitions); row++) {
        for (int code = row->first; code <= row->last; code++) {
            const char *name =
                text("%s when %s, answered %d", calls[row->call].name, state_names[row->from], code);
            reach(row->from);
            script_answer(0, row->step, code);

            check_cell(name, "the result", make(row->call), code);
            script_answer(0, row->step, XA_OK);
            check_state_and_close(name, row->next);
        }
    }
}

static void test_a_flag_that_a_call_does_not_take_is_refused_and_changes_nothing(void **state)
{
    (void)state;
    for (enum state from = NONE; from < STATE_COUNT; from++) {
        for (enum call call = OPEN; call < CALL_COUNT; call++) {
            if (!table[from][call].listed)
                continue;
            const char *name = text("%s when %s", calls[call].name, state_names[from]);
            reach(from);

            check_cell(name, "TMASYNC", call_with(call, TMASYNC), call == RECOVER ? XAER_INVAL : XAER_ASYNC);
            check_cell(name, "TMMULTIPLE", call_with(call, TMMULTIPLE), XAER_INVAL);
            check_state_and_close(name, from);
        }
    }
}

static void test_the_null_xid_is_refused_by_every_call(void **state)
{
    (void)state;
    for (enum call call = START; call <= FORGET; call++) {
        reach(NONE);
        xid.formatID = -1;

        check_cell(calls[call].name, "the result", make(call), XAER_INVAL);
        assert_int_equal(make(CLOSE), XA_OK);
    }
}

static void test_a_server_that_is_down_fails_open_and_leaves_it_closed(void **state)
{
    (void)state;
    reach(CLOSED);
    script_refuse_connections(0);

    assert_int_equal(make(OPEN), XAER_RMERR);
    assert_contains(export_error(), "refuses connections");
    assert_null(export_handle(RMID));
    check_state_and_close("open", CLOSED);
}

static void test_complete_is_refused_because_nothing_is_asynchronous(void **state)
{
    (void)state;
    int handle = 0;
    int result = 0;
    reach(NONE);

    assert_int_equal(export_complete(&handle, &result, RMID, TMNOFLAGS), XAER_PROTO);
    check_state_and_close("complete", NONE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        script_test(test_every_call_in_every_state_answers_and_moves_as_the_tables_say),
        script_test(test_a_detached_switch_departs_from_the_tables_only_where_listed),
        script_test(test_every_answer_of_the_resource_is_passed_on_and_leads_where_the_tables_say),
        script_test(test_a_flag_that_a_call_does_not_take_is_refused_and_changes_nothing),
        script_test(test_the_null_xid_is_refused_by_every_call),
        script_test(test_a_server_that_is_down_fails_open_and_leaves_it_closed),
        script_test(test_complete_is_refused_because_nothing_is_asynchronous),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
