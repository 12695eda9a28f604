/* Disk space and descriptors run out, and every result is still true. */
#include "tests/faults/faults.h"
#include "tests/support/intercept.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/resource.h>

static void test_descriptors_can_run_out_at_any_point(void **state)
{
    struct bank *bank = *state;
    struct rlimit usual;
    int moved = 0;
    assert_int_equal(getrlimit(RLIMIT_NOFILE, &usual), 0);
    assert_true_result(bank, try_transfer(bank), &moved);
    for (rlim_t limit = 3; moved == 10; limit++) {
        assert_in_range(limit, 3, 100);
        assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit, usual.rlim_max}), 0);

        troth_result result = try_transfer(bank);

        assert_int_equal(setrlimit(RLIMIT_NOFILE, &usual), 0);
        assert_true_result(bank, result, &moved);
    }
    assert_troth(bank, "recover", 0, "");
}

static struct disk_fault {
    enum call_kind kind;
    enum call_moment moment;
    int errnum;
} const *_Atomic disk_fault;
static _Atomic int good_calls_left;

static int fail_from_the_nth_call(const struct call *call)
{
    bool counts = call->kind == disk_fault->kind && call->moment == disk_fault->moment;
    return counts && good_calls_left-- <= 0 ? disk_fault->errnum : 0;
}

static void test_the_disk_can_fill_or_fail_at_any_write_or_sync(void **state)
{
    static const struct disk_fault faults[] = {
        {CALL_PWRITE, BEFORE_CALL, ENOSPC},
        {CALL_PWRITE, AFTER_CALL, ENOSPC},
        {CALL_FDATASYNC, BEFORE_CALL, EIO},
    };
    struct bank *bank = *state;
    int moved = 0;
    assert_true_result(bank, try_transfer(bank), &moved);
    for (size_t i = 0; i < sizeof faults / sizeof faults[0]; i++) {
        troth_result result = TROTH_ESTORE;
        disk_fault = &faults[i];
        for (int good_calls = 0; result != TROTH_OK; good_calls++) {
            good_calls_left = good_calls;
            intercept_set(fail_from_the_nth_call);

            result = try_transfer(bank);

            intercept_set(NULL);
            assert_true(good_calls > 0 || result == TROTH_ESTORE);
            assert_true_result(bank, result, &moved);
        }
    }
    assert_troth(bank, "recover", 0, "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        fault_test(test_descriptors_can_run_out_at_any_point),
        fault_test(test_the_disk_can_fill_or_fail_at_any_write_or_sync),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
