/* A history against a plain list of what became of each transaction. */
#include "tests/support/testing.h"
#include "tm/store/record.h"

#include <stdlib.h>

enum { OWNER = 7, TRANSACTIONS = 3000, OPEN_AT_ONCE = 16, NOT_ENDED = -1, SEEDS = 40 };

static void assert_says_nothing_false(const struct history *history, const int *kinds, bool sealed)
{
    for (uint64_t sequence = 1; sequence <= TRANSACTIONS; sequence++) {
        const struct span *span = history_find(history, sequence);
        if (kinds[sequence] == NOT_ENDED) {
            assert_true(span == NULL || (sealed && span->kind == SPAN_MERGED));
        } else {
            assert_non_null(span);
            assert_true((int)span->kind == kinds[sequence] || span->kind == SPAN_MERGED);
        }
    }
}

/* Transactions end out of order, and one in 500 never does. Returns how many did not. */
static size_t end_at_random(struct history *history, int *kinds, unsigned seed, int rollback_percent)
{
    uint64_t open[OPEN_AT_ONCE] = {0};
    size_t unended = TRANSACTIONS;
    for (uint64_t sequence = 1; sequence <= TRANSACTIONS; sequence++) {
        uint64_t *ending = &open[rand_r(&seed) % OPEN_AT_ONCE];
        kinds[sequence] = NOT_ENDED;
        if (*ending != 0 && rand_r(&seed) % 500 != 0) {
            kinds[*ending] = rand_r(&seed) % 100 < rollback_percent ? SPAN_ROLLED_BACK : SPAN_COMMITTED;
            assert_true(history_add(history, *ending, (enum span_kind)kinds[*ending]));
            unended--;
        }
        *ending = sequence;
    }
    return unended;
}

static void test_a_history_stays_small_and_true_in_memory_and_as_a_record(void **state)
{
    (void)state;
    for (unsigned seed = 0; seed < SEEDS; seed++) {
        int kinds[TRANSACTIONS + 1];
        struct history history = {.key.owner = OWNER};
        struct log_state log_state = {0};
        struct buffer record = {0};

        size_t gap_count = end_at_random(&history, kinds, seed, (int)seed * 2);
        record_history(&record, &history);
        assert_int_equal(records_apply(&log_state, record.data, record.size), 0);

        assert_true(history.spans.count <= SPANS_KEPT + 2 * gap_count + OPEN_AT_ONCE);
        assert_says_nothing_false(state_history(&log_state, OWNER), kinds, false);
        history_seal(&history);
        assert_true(history.spans.count <= SPANS_KEPT + 1);
        assert_says_nothing_false(&history, kinds, true);
        array_release(&history.spans);
        state_release(&log_state);
        buffer_release(&record);
    }
}

static void test_commits_alone_are_one_span_that_is_never_merged(void **state)
{
    (void)state;
    struct history history = {0};
    for (uint64_t sequence = 2; sequence <= TRANSACTIONS; sequence += 2)
        assert_true(history_add(&history, sequence, SPAN_COMMITTED));
    for (uint64_t sequence = 1; sequence <= TRANSACTIONS; sequence += 2)
        assert_true(history_add(&history, sequence, SPAN_COMMITTED));

    history_seal(&history);

    assert_int_equal(history.spans.count, 1);
    assert_int_equal(history_find(&history, 1)->kind, SPAN_COMMITTED);
    assert_int_equal(history_find(&history, 1)->last, TRANSACTIONS);
    array_release(&history.spans);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_history_stays_small_and_true_in_memory_and_as_a_record),
        cmocka_unit_test(test_commits_alone_are_one_span_that_is_never_merged),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
