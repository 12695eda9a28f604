/* Which lane starts next. */
#include "tests/support/testing.h"
#include "tm/merge/lanes.h"

static struct lane *add(struct lanes *lanes, struct submission *submission, troth_batch *batch,
                        uint64_t resources)
{
    *submission = (struct submission){.batch = batch, .key.resources = resources};
    struct lane *lane = lanes_find(lanes, submission);
    lanes_add(lanes, lane, submission);
    return lane;
}

static void start(struct lanes *lanes, struct lane *lane, struct job *job)
{
    assert_ptr_equal(lanes_next(lanes), lane);
    lanes_start(lanes, lane, job);
    job->overdue_ms = NO_DEADLINE;
}

static void test_lanes_for_one_resource_each_do_not_starve_a_lane_for_both(void **state)
{
    (void)state;
    struct lanes lanes = {0};
    struct submission submissions[4];
    struct job jobs[2];
    troth_batch *batch;
    assert_int_equal(troth_batch_new(&batch, NULL), TROTH_OK);
    lanes_init(&lanes);
    struct lane *both = add(&lanes, &submissions[0], batch, 3);
    start(&lanes, both, &jobs[0]);
    lanes_finish(&jobs[0]);
    start(&lanes, add(&lanes, &submissions[0], batch, 1), &jobs[0]);
    start(&lanes, add(&lanes, &submissions[1], batch, 2), &jobs[1]);
    add(&lanes, &submissions[2], batch, 3);
    struct lane *first = add(&lanes, &submissions[3], batch, 1);

    lanes_finish(&jobs[0]);
    assert_null(lanes_next(&lanes));
    lanes_finish(&jobs[1]);

    start(&lanes, both, &jobs[0]);
    lanes_finish(&jobs[0]);
    start(&lanes, first, &jobs[0]);
    lanes_finish(&jobs[0]);
    lanes_prune(&lanes, NO_DEADLINE);
    troth_batch_free(batch);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_lanes_for_one_resource_each_do_not_starve_a_lane_for_both),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
