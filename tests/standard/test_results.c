/*
 * What each XA result of one of Troth's drivers becomes in TX and in the native API.
 *
 * The standard has TX_FAIL for XAER_RMFAIL, XAER_INVAL, XAER_PROTO and XAER_ASYNC everywhere. A vendor's
 * switch gets that, as tests/vendors/test_tx_codes.c shows. Troth's own drivers reconnect, so with them it is
 * kept for an outcome that is truly unknown: before the decision such an error means a rollback, and after
 * it a commit that is still pending.
 */
#include "tests/standard/script.h"

#include <tx.h>

enum ending { COMMIT, ROLL_BACK, COMMIT_ROLLBACK_ONLY /* The first resource fails its xa_end. */ };

struct results {
    int tx;
    troth_result native;
};

/* clang-format off */
#define COMMITTED   {TX_OK, TROTH_OK}
#define PENDING     {TX_HAZARD, TROTH_OK}
#define ROLLED_BACK {TX_ROLLBACK, TROTH_ROLLED_BACK}
#define UNDONE      {TX_OK, TROTH_OK} /* From a rollback that was asked for. */
#define IN_DOUBT    {TX_FAIL, TROTH_IN_DOUBT}
#define MIXED       {TX_MIXED, TROTH_MIXED}
#define HAZARD      {TX_HAZARD, TROTH_MIXED}

#define ONLY(code)  code, code
#define ANY_RB      XA_RBBASE, XA_RBEND
#define UNCLEAR     XAER_RMFAIL, XAER_INVAL /* XAER_PROTO lies between them. */

/* Every resource gives the same answer: each code from `first` to `last` in turn. */
struct row {
    int first, last;
    struct results results;
};

static const struct row start_rows[] = {
    {ONLY(XAER_OUTSIDE),      {TX_OUTSIDE, TROTH_ROLLED_BACK}},
    {ONLY(XAER_RMERR),        {TX_ERROR, TROTH_ROLLED_BACK}},
    {ONLY(XAER_DUPID),        {TX_ERROR, TROTH_ROLLED_BACK}},
    {ONLY(XA_RETRY),          {TX_ERROR, TROTH_ROLLED_BACK}},
    {ONLY(XAER_RMFAIL),       {TX_ERROR, TROTH_ROLLED_BACK}},
    {XAER_PROTO, XAER_INVAL,  {TX_FAIL, TROTH_ROLLED_BACK}},
    {ONLY(XAER_ASYNC),        {TX_FAIL, TROTH_ROLLED_BACK}},
};
static const struct row vote_rows[] = {
    {ONLY(XA_OK), COMMITTED}, {ANY_RB, ROLLED_BACK}, {XAER_RMFAIL, XAER_ASYNC, ROLLED_BACK},
};
static const struct row read_only_rows[] = {{ONLY(XA_RDONLY), COMMITTED}};
static const struct row one_phase_rows[] = {
    {ONLY(XA_OK), COMMITTED},        {ONLY(XA_HEURCOM), COMMITTED},
    {ONLY(XA_HEURRB), ROLLED_BACK},  {ANY_RB, ROLLED_BACK},
    {ONLY(XAER_RMERR), ROLLED_BACK}, {ONLY(XAER_NOTA), ROLLED_BACK},
    {ONLY(XA_HEURMIX), MIXED},       {ONLY(XA_HEURHAZ), HAZARD},
    {UNCLEAR, IN_DOUBT},             {ONLY(XAER_ASYNC), IN_DOUBT},
};
static const struct row rollback_rows[] = {
    {ONLY(XA_OK), UNDONE},     {ANY_RB, UNDONE},
    {ONLY(XA_HEURRB), UNDONE}, {XAER_RMFAIL, XAER_ASYNC, UNDONE},
    {ONLY(XA_HEURCOM), {TX_COMMITTED, TROTH_MIXED}},
    {ONLY(XA_HEURMIX), MIXED}, {ONLY(XA_HEURHAZ), HAZARD},
};
static const struct row rollback_inside_commit_rows[] = {
    {ONLY(XA_OK), ROLLED_BACK},     {ANY_RB, ROLLED_BACK},
    {ONLY(XA_HEURRB), ROLLED_BACK}, {XAER_RMFAIL, XAER_ASYNC, ROLLED_BACK},
    {ONLY(XA_HEURCOM), COMMITTED},
    {ONLY(XA_HEURMIX), MIXED},      {ONLY(XA_HEURHAZ), HAZARD},
};

/* What an answer says became of the branch. */
enum effect { KEPT, LOST, LATER, UNKNOWN, SPLIT, EFFECT_COUNT };
struct meaning {
    int code;
    enum effect effect;
};

static const struct meaning commit_answers[] = {
    {XA_OK, KEPT}, {XA_HEURCOM, KEPT}, {XA_HEURRB, LOST}, {XAER_RMERR, LOST}, {XA_RBBASE, LOST}, {XA_RBEND, LOST},
    {XA_RETRY, LATER}, {XAER_RMFAIL, LATER}, {XAER_INVAL, LATER}, {XAER_PROTO, LATER}, {XAER_ASYNC, LATER},
    {XA_HEURHAZ, UNKNOWN}, {XA_HEURMIX, SPLIT}, {XAER_NOTA, SPLIT},
};
static const struct results commit_results[EFFECT_COUNT][EFFECT_COUNT] = {
    [KEPT]    = {COMMITTED, MIXED,       PENDING, HAZARD, MIXED},
    [LOST]    = {MIXED,     ROLLED_BACK, MIXED,   HAZARD, MIXED},
    [LATER]   = {PENDING,   MIXED,       PENDING, HAZARD, MIXED},
    [UNKNOWN] = {HAZARD,    HAZARD,      HAZARD,  HAZARD, MIXED},
    [SPLIT]   = {MIXED,     MIXED,       MIXED,   MIXED,  MIXED},
};

static const struct meaning rollback_answers[] = {
    {XA_OK, LOST}, {XA_HEURRB, LOST}, {XA_RBBASE, LOST}, {XAER_NOTA, LOST}, {XAER_RMERR, LOST}, {XAER_RMFAIL, LOST},
    {XA_HEURCOM, KEPT}, {XA_HEURHAZ, UNKNOWN}, {XA_HEURMIX, SPLIT},
};
static const struct results rollback_results[EFFECT_COUNT][EFFECT_COUNT] = {
    [KEPT]    = {{TX_COMMITTED, TROTH_MIXED}, MIXED, [UNKNOWN] = HAZARD, MIXED},
    [LOST]    = {MIXED,  UNDONE, [UNKNOWN] = HAZARD, MIXED},
    [UNKNOWN] = {HAZARD, HAZARD, [UNKNOWN] = HAZARD, MIXED},
    [SPLIT]   = {MIXED,  MIXED,  [UNKNOWN] = MIXED,  MIXED},
};
/* clang-format on */

struct trial {
    int resource_count;
    enum ending ending;
    enum rm_step step;
    int answers[SCRIPT_RESOURCES];
};

static troth_tm *tm;
static troth_session *session;

static void open_both_apis(const char *directory, int resource_count)
{
    troth_config *config = script_config(directory, resource_count);
    troth_error err;
    script_reset();
    assert_result(troth_open_config(config, &tm, &err), TROTH_OK, &err);
    assert_result(troth_session_open(tm, &session, &err), TROTH_OK, &err);
    assert_result(troth_tx_configure(config, &err), TROTH_OK, &err);
    assert_int_equal(tx_open(), TX_OK);
    troth_config_free(config);
}

static void close_both_apis(void)
{
    assert_int_equal(tx_close(), TX_OK);
    troth_close(tm);
}

static void arrange(const struct trial *trial)
{
    script_reset();
    script_answer(0, AT_END, trial->ending == COMMIT_ROLLBACK_ONLY ? XA_RBROLLBACK : XA_OK);
    for (int i = 0; i < trial->resource_count; i++)
        script_answer(i, trial->step, trial->answers[i]);
}

static int run_tx(const struct trial *trial)
{
    arrange(trial);
    int code = tx_begin();
    if (code != TX_OK)
        return code;
    return trial->ending == ROLL_BACK ? tx_rollback() : tx_commit();
}

static troth_result run_native(const struct trial *trial)
{
    const char *const names[] = {"r0", trial->resource_count > 1 ? "r1" : NULL, NULL};
    arrange(trial);
    assert_int_equal(troth_begin(session, &(troth_options){.start = names}, NULL), TROTH_OK);
    return trial->ending == ROLL_BACK ? troth_rollback(session, NULL) : troth_commit(session, NULL);
}

/* Only a heuristic answer is forgotten, and a branch that did not vote yes is never told to commit. */
static void check_steps(const char *cell, const struct trial *trial)
{
    for (int i = 0; i < trial->resource_count; i++) {
        check_cell(cell, "the count of xa_forget", script_count(i, STEP_FORGET),
                   xa_is_heuristic(trial->answers[i]));
        if (trial->step != STEP_COMMIT && trial->answers[i] != XA_OK)
            check_cell(cell, "the count of xa_commit", script_count(i, STEP_COMMIT), 0);
    }
}

static void check_trial(const struct trial *trial, struct results expected)
{
    const char *cell =
        text("%d resources answer %d and %d", trial->resource_count, trial->answers[0], trial->answers[1]);
    check_cell(cell, "the TX result", run_tx(trial), expected.tx);
    check_steps(cell, trial);
    check_cell(cell, "the native result", run_native(trial), expected.native);
    check_steps(cell, trial);
    if (trial->ending == COMMIT)
        check_cell(cell, "something pending", troth_pending(session, 0) != NULL,
                   expected.tx == TX_HAZARD && expected.native == TROTH_OK);
    if (expected.native == TROTH_MIXED) {
        troth_outcome outcome = TROTH_OUTCOME_UNKNOWN;
        assert_int_equal(troth_lookup(tm, troth_id(session), &outcome, NULL), TROTH_OK);
        check_cell(cell, "the recorded outcome", outcome, TROTH_OUTCOME_MIXED);
    }
}

static void check_rows(const char *directory, struct trial trial, const struct row *rows, size_t count)
{
    open_both_apis(directory, trial.resource_count);
    for (const struct row *row = rows; row < rows + count; row++) {
        for (int code = row->first; code <= row->last; code++) {
            trial.answers[0] = trial.answers[1] = code;
            check_trial(&trial, row->results);
        }
    }
    close_both_apis();
}
#define CHECK_ROWS(state, resource_count, ending, step, rows) \
    check_rows(*(state), (struct trial){resource_count, ending, step, {0}}, rows, COUNT_OF(rows))

static void check_pairs(const char *directory, struct trial trial, const struct meaning *answers,
                        size_t count, const struct results results[EFFECT_COUNT][EFFECT_COUNT])
{
    open_both_apis(directory, trial.resource_count);
    for (const struct meaning *first = answers; first < answers + count; first++) {
        for (const struct meaning *second = answers; second < answers + count; second++) {
            trial.answers[0] = first->code;
            trial.answers[1] = second->code;
            check_trial(&trial, results[first->effect][second->effect]);
        }
    }
    close_both_apis();
}

static void test_a_failed_start_fails_tx_begin_and_rolls_back_a_native_transaction(void **state)
{
    CHECK_ROWS(state, 2, COMMIT, STEP_BEGIN, start_rows);
}

static void test_any_failure_of_end_rolls_back(void **state)
{
    CHECK_ROWS(state, 1, COMMIT, AT_END, vote_rows);
    CHECK_ROWS(state, 2, COMMIT, AT_END, vote_rows);
}

static void test_any_failure_of_prepare_rolls_back(void **state)
{
    CHECK_ROWS(state, 2, COMMIT, STEP_PREPARE, vote_rows);
}

static void test_read_only_votes_commit_with_no_second_phase(void **state)
{
    CHECK_ROWS(state, 2, COMMIT, STEP_PREPARE, read_only_rows);
}

static void test_each_answer_to_a_one_phase_commit_gives_its_result(void **state)
{
    CHECK_ROWS(state, 1, COMMIT, STEP_COMMIT_ONE_PHASE, one_phase_rows);
}

static void test_each_answer_to_a_rollback_gives_its_result(void **state)
{
    CHECK_ROWS(state, 1, ROLL_BACK, STEP_ABORT, rollback_rows);
}

static void test_each_answer_to_a_rollback_inside_commit_gives_its_result(void **state)
{
    CHECK_ROWS(state, 1, COMMIT_ROLLBACK_ONLY, STEP_ABORT, rollback_inside_commit_rows);
}

static void test_the_worst_of_two_answers_to_commit_wins(void **state)
{
    check_pairs(*state, (struct trial){2, COMMIT, STEP_COMMIT, {0}}, commit_answers, COUNT_OF(commit_answers),
                commit_results);
}

static void test_the_worst_of_two_answers_to_rollback_wins(void **state)
{
    check_pairs(*state, (struct trial){2, ROLL_BACK, STEP_ABORT, {0}}, rollback_answers,
                COUNT_OF(rollback_answers), rollback_results);
}

static void test_a_prepared_branch_that_commits_after_a_no_vote_is_mixed(void **state)
{
    open_both_apis(*state, 2);
    assert_int_equal(tx_begin(), TX_OK);
    script_answer(0, STEP_PREPARE, XA_RBINTEGRITY);
    script_answer(1, STEP_ROLLBACK, XA_HEURCOM);

    assert_int_equal(tx_commit(), TX_MIXED);
    assert_string_equal(troth_tx_error()->resource, "r1");
    assert_int_equal(script_count(1, STEP_FORGET), 1);
    close_both_apis();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        script_test(test_a_failed_start_fails_tx_begin_and_rolls_back_a_native_transaction),
        script_test(test_any_failure_of_end_rolls_back),
        script_test(test_any_failure_of_prepare_rolls_back),
        script_test(test_read_only_votes_commit_with_no_second_phase),
        script_test(test_each_answer_to_a_one_phase_commit_gives_its_result),
        script_test(test_each_answer_to_a_rollback_gives_its_result),
        script_test(test_each_answer_to_a_rollback_inside_commit_gives_its_result),
        script_test(test_the_worst_of_two_answers_to_commit_wins),
        script_test(test_the_worst_of_two_answers_to_rollback_wins),
        script_test(test_a_prepared_branch_that_commits_after_a_no_vote_is_mixed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
