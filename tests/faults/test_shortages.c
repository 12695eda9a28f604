/* Disk space, memory and descriptors run out, and every result is still true. */
#include "tests/faults/faults.h"
#include "tests/support/intercept.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/resource.h>

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the allocators' own names. */
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t nmemb, size_t size);
void *__libc_realloc(void *ptr, size_t size);
/* A sanitizer has these, and must see every allocation. */
__attribute__((weak)) void *__interceptor_malloc(size_t size);
__attribute__((weak)) void *__interceptor_calloc(size_t nmemb, size_t size);
__attribute__((weak)) void *__interceptor_realloc(void *ptr, size_t size);

/* LeakSanitizer knows the dynamic linker's allocations by their caller, which is now this file. */
__attribute__((visibility("default"))) const char *__lsan_default_suppressions(void);
const char *__lsan_default_suppressions(void)
{
    return "leak:ld-linux";
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

/* They run before a sanitizer is ready. */
#if __has_attribute(disable_sanitizer_instrumentation)
#define UNCHECKED __attribute__((disable_sanitizer_instrumentation, no_sanitize("address", "thread")))
#else
#define UNCHECKED __attribute__((no_sanitize("address", "thread")))
#endif
#define ALLOCATOR UNCHECKED __attribute__((visibility("default"), noinline))
#define REAL(name) (__interceptor_##name != NULL ? __interceptor_##name : __libc_##name)

static _Thread_local int allocations_left; /* Until the one that fails; 0 if none is to. */

/* Only Troth's own allocations count: the client libraries answer for theirs. */
UNCHECKED static bool is_refused(const void *caller)
{
    Dl_info place;
    if (allocations_left == 0 || dladdr(caller, &place) == 0 ||
        strstr(place.dli_fname, "/libtroth") == NULL || --allocations_left > 0)
        return false;
    errno = ENOMEM;
    return true;
}

ALLOCATOR void *malloc(size_t size)
{
    return is_refused(__builtin_return_address(0)) ? NULL : REAL(malloc)(size);
}

ALLOCATOR void *calloc(size_t nmemb, size_t size)
{
    return is_refused(__builtin_return_address(0)) ? NULL : REAL(calloc)(nmemb, size);
}

ALLOCATOR void *realloc(void *ptr, size_t size)
{
    return is_refused(__builtin_return_address(0)) ? NULL : REAL(realloc)(ptr, size);
}

/* Open, transfer 10 on account 1 and commit, as far as that gets. */
static troth_result try_transfer(struct bank *bank)
{
    troth_result result = troth_open(NULL, &bank->tm, &bank->err);
    if (result == TROTH_OK)
        result = troth_session_open(bank->tm, &bank->session, &bank->err);
    if (result == TROTH_OK)
        result = troth_begin(bank->session, NULL, &bank->err);
    if (result != TROTH_OK)
        return result;
    (void)session_transfer(bank->session, 1, 10);
    return troth_commit(bank->session, &bank->err);
}

/* Once the shortage is over, the data agree with `result`. Adds what was moved to `*moved`. */
static void assert_true_result(struct bank *bank, troth_result result, int *moved)
{
    troth_outcome outcome = result == TROTH_OK ? TROTH_OUTCOME_COMMITTED : TROTH_OUTCOME_ROLLED_BACK;
    if (result == TROTH_MIXED || result == TROTH_ECONFIG || result == TROTH_EUSAGE)
        fail_msg("a shortage gave %d: %s", result, bank->err.message);
    if (bank->tm == NULL)
        return; /* No statement ran. */
    if (result == TROTH_IN_DOUBT) {
        assert_eventually(troth_lookup(bank->tm, troth_id(bank->session), &outcome, NULL) == TROTH_OK &&
                              outcome != TROTH_OUTCOME_PENDING,
                          HEALING_MS);
        assert_true(outcome == TROTH_OUTCOME_COMMITTED || outcome == TROTH_OUTCOME_ROLLED_BACK);
    }
    *moved += outcome == TROTH_OUTCOME_COMMITTED ? 10 : 0;
    assert_eventually(prepared_count() == 0, HEALING_MS);
    assert_int_equal(bank_balance(ORDERS, 1), OPENING_BALANCE - *moved);
    assert_int_equal(bank_balance(BILLING, 1), OPENING_BALANCE + *moved);
    bank_close(bank);
}

static void test_each_allocation_can_fail(void **state)
{
    struct bank *bank = *state;
    int moved = 0;
    int nth = 0;
    for (bool refused = true; refused;) {
        scratch_remove(text("%s/decisions", bank->directory)); /* So that each run is like the last. */
        allocations_left = ++nth;

        troth_result result = try_transfer(bank);

        refused = allocations_left == 0;
        allocations_left = 0;
        assert_true_result(bank, result, &moved);
    }
    assert_true(nth > 20);
}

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
        fault_test(test_each_allocation_can_fail),
        fault_test(test_descriptors_can_run_out_at_any_point),
        fault_test(test_the_disk_can_fill_or_fail_at_any_write_or_sync),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
