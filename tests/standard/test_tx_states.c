/* Every cell of TX's state table. */
#include "tests/standard/script.h"

#include <tx.h>

/* S0 is closed; S1 and S2 are open; S3 and S4 are in a transaction; S2 and S4 are chained. */
enum state { S0, S1, S2, S3, S4, STATE_COUNT, REFUSED = STATE_COUNT };

#define SETTER(name, function, value) \
    static int name(void)             \
    {                                 \
        return function(value);       \
    }
SETTER(chain, tx_set_transaction_control, TX_CHAINED)
SETTER(unchain, tx_set_transaction_control, TX_UNCHAINED)
SETTER(bad_control, tx_set_transaction_control, 2)
SETTER(return_early, tx_set_commit_return, TX_COMMIT_DECISION_LOGGED)
SETTER(return_late, tx_set_commit_return, TX_COMMIT_COMPLETED)
SETTER(bad_return, tx_set_commit_return, 2)
SETTER(set_timeout, tx_set_transaction_timeout, 30)
SETTER(no_timeout, tx_set_transaction_timeout, 0)
SETTER(bad_timeout, tx_set_transaction_timeout, -1)

/* clang-format off */
#define CALL(function) #function, function
static const struct row {
    const char *name;
    int (*call)(void);
    int start_answer; /* What the second resource says to xa_start. */
    int code;         /* Unless the call is refused, with TX_PROTOCOL_ERROR and no change. */
    enum state next[STATE_COUNT];
} rows[] = {
    {CALL(tx_open),      XA_OK,        TX_OK,      {S1,      S1,      S2,      S3,      S4}},
    {CALL(tx_close),     XA_OK,        TX_OK,      {S0,      S0,      S0,      REFUSED, REFUSED}},
    {CALL(tx_begin),     XA_OK,        TX_OK,      {REFUSED, S3,      S4,      REFUSED, REFUSED}},
    {CALL(tx_begin),     XAER_RMERR,   TX_ERROR,   {REFUSED, S1,      S2,      REFUSED, REFUSED}},
    {CALL(tx_begin),     XAER_OUTSIDE, TX_OUTSIDE, {REFUSED, S1,      S2,      REFUSED, REFUSED}},
    {CALL(tx_commit),    XA_OK,        TX_OK,      {REFUSED, REFUSED, REFUSED, S1,      S4}},
    {CALL(tx_rollback),  XA_OK,        TX_OK,      {REFUSED, REFUSED, REFUSED, S1,      S4}},
    {CALL(chain),        XA_OK,        TX_OK,      {REFUSED, S2,      S2,      S4,      S4}},
    {CALL(unchain),      XA_OK,        TX_OK,      {REFUSED, S1,      S1,      S3,      S3}},
    {CALL(bad_control),  XA_OK,        TX_EINVAL,  {REFUSED, S1,      S2,      S3,      S4}},
    {CALL(return_early), XA_OK,        TX_OK,      {REFUSED, S1,      S2,      S3,      S4}},
    {CALL(return_late),  XA_OK,        TX_OK,      {REFUSED, S1,      S2,      S3,      S4}},
    {CALL(bad_return),   XA_OK,        TX_EINVAL,  {REFUSED, S1,      S2,      S3,      S4}},
    {CALL(set_timeout),  XA_OK,        TX_OK,      {REFUSED, S1,      S2,      S3,      S4}},
    {CALL(no_timeout),   XA_OK,        TX_OK,      {REFUSED, S1,      S2,      S3,      S4}},
    {CALL(bad_timeout),  XA_OK,        TX_EINVAL,  {REFUSED, S1,      S2,      S3,      S4}},
};
/* clang-format on */

static void configure(const char *directory)
{
    troth_config *config = script_config(directory, 2);
    assert_int_equal(troth_tx_configure(config, NULL), TROTH_OK);
    troth_config_free(config);
}

static void reach(enum state state)
{
    if (state != S0)
        assert_int_equal(tx_open(), TX_OK);
    if (state == S2 || state == S4)
        assert_int_equal(chain(), TX_OK);
    if (state >= S3)
        assert_int_equal(tx_begin(), TX_OK);
}

static void check_state_and_close(const char *cell, enum state expected)
{
    TXINFO info = {0};
    int inside = tx_info(&info);
    check_cell(cell, "tx_info", inside, expected == S0 ? TX_PROTOCOL_ERROR : expected >= S3);
    check_cell(cell, "tx_info(NULL)", tx_info(NULL), inside);
    check_cell(cell, "chained", info.transaction_control, expected == S2 || expected == S4);
    check_cell(cell, "the XID's being null", info.xid.formatID == -1, expected == S1 || expected == S2);
    script_reset();
    (void)unchain();
    (void)tx_rollback();
    assert_int_equal(tx_close(), TX_OK);
}

static void test_every_call_in_every_state_answers_and_moves_as_the_table_says(void **state)
{
    configure(*state);
    for (const struct row *row = rows; row < rows + COUNT_OF(rows); row++) {
        for (enum state from = S0; from < STATE_COUNT; from++) {
            bool refused = row->next[from] == REFUSED;
            reach(from);
            script_answer(1, STEP_BEGIN, row->start_answer);

            const char *name = text("%s in S%d", row->name, (int)from);
            check_cell(name, "the result", row->call(), refused ? TX_PROTOCOL_ERROR : row->code);
            check_state_and_close(name, refused ? from : row->next[from]);
        }
    }
}

static void test_a_chain_that_cannot_begin_again_says_so_and_keeps_the_outcome(void **state)
{
    static const struct {
        int (*call)(void);
        enum rm_step step;
        int answer;
        int code;
    } cases[] = {
        {tx_commit, STEP_COMMIT, XA_OK, TX_NO_BEGIN},
        {tx_commit, STEP_PREPARE, XA_RBDEADLOCK, TX_ROLLBACK_NO_BEGIN},
        {tx_commit, STEP_COMMIT, XA_HEURMIX, TX_MIXED_NO_BEGIN},
        {tx_commit, STEP_COMMIT, XA_HEURHAZ, TX_HAZARD_NO_BEGIN},
        {tx_rollback, STEP_ABORT, XA_OK, TX_NO_BEGIN},
        {tx_rollback, STEP_ABORT, XA_HEURMIX, TX_MIXED_NO_BEGIN},
        {tx_rollback, STEP_ABORT, XA_HEURHAZ, TX_HAZARD_NO_BEGIN},
        {tx_rollback, STEP_ABORT, XA_HEURCOM, TX_COMMITTED_NO_BEGIN},
    };
    configure(*state);
    for (size_t i = 0; i < 2 * COUNT_OF(cases); i++) {
        bool begins = i % 2 == 0;
        reach(S4);
        script_answer(0, cases[i / 2].step, cases[i / 2].answer);
        script_answer(1, cases[i / 2].step, cases[i / 2].answer);
        script_answer(1, STEP_BEGIN, begins ? XA_OK : XAER_RMERR);

        const char *name = text("case %zu, %s", i / 2, begins ? "begins" : "cannot begin");
        check_cell(name, "the result", cases[i / 2].call(), cases[i / 2].code - (begins ? TX_NO_BEGIN : 0));
        check_state_and_close(name, begins ? S4 : S2);
    }
}

static void test_open_stays_closed_while_a_resource_is_down(void **state)
{
    configure(*state);
    script_refuse_connections(1);

    assert_int_equal(tx_open(), TX_ERROR);
    assert_string_equal(troth_tx_error()->resource, "r1");
    check_state_and_close("tx_open", S0);
}

static void test_an_early_return_leaves_a_second_phase_heuristic_unreported(void **state)
{
    configure(*state);
    reach(S3);
    script_answer(1, STEP_COMMIT, XA_HEURRB);
    assert_int_equal(return_early(), TX_OK);

    assert_int_equal(tx_commit(), TX_OK);
    assert_int_equal(tx_close(), TX_OK);
    assert_int_equal(script_count(1, STEP_FORGET), 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        script_test(test_every_call_in_every_state_answers_and_moves_as_the_table_says),
        script_test(test_a_chain_that_cannot_begin_again_says_so_and_keeps_the_outcome),
        script_test(test_open_stays_closed_while_a_resource_is_down),
        script_test(test_an_early_return_leaves_a_second_phase_heuristic_unreported),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
