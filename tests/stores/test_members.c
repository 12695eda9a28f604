/* How the members that are present share out the owners that are not. */
#include "tests/support/testing.h"
#include "tm/store/shared/shared.h"

enum { MEMBER_COUNT = 5, OWNER_COUNT = 20000, FAIR_SHARE = OWNER_COUNT / MEMBER_COUNT };

/* Neighbouring numbers are the hardest ids to spread. */
static struct member members[MEMBER_COUNT];

static int set_up(void **state)
{
    (void)state;
    for (size_t i = 0; i < MEMBER_COUNT; i++)
        members[i] = (struct member){.owner = i + 1, .leased = true, .present = true};
    return 0;
}

static uint64_t choose(struct member *first, size_t count, uint64_t owner)
{
    return members_choose(&(struct array){.items = first, .count = count}, owner);
}

static void assert_is_fair(int share)
{
    assert_in_range(share, FAIR_SHARE * 95 / 100, FAIR_SHARE * 105 / 100);
}

static void test_owners_are_spread_evenly(void **state)
{
    (void)state;
    int shares[MEMBER_COUNT + 1] = {0};
    for (uint64_t owner = 1; owner <= OWNER_COUNT; owner++)
        shares[choose(members, MEMBER_COUNT, owner)]++;

    for (int member = 1; member <= MEMBER_COUNT; member++)
        assert_is_fair(shares[member]);
}

static void test_a_member_that_joins_takes_only_its_own_share(void **state)
{
    (void)state;
    int moved = 0;
    for (uint64_t owner = 1; owner <= OWNER_COUNT; owner++) {
        uint64_t after = choose(members, MEMBER_COUNT, owner);
        if (after != choose(members, MEMBER_COUNT - 1, owner)) {
            assert_int_equal(after, MEMBER_COUNT);
            moved++;
        }
    }
    assert_is_fair(moved);
}

static void test_a_member_that_leaves_hands_only_its_own_share_to_all_the_others(void **state)
{
    (void)state;
    const uint64_t leaver = 3;
    int inherited[MEMBER_COUNT + 1] = {0};
    for (uint64_t owner = 1; owner <= OWNER_COUNT; owner++) {
        members[leaver - 1].present = true;
        uint64_t before = choose(members, MEMBER_COUNT, owner);
        members[leaver - 1].present = false;
        uint64_t after = choose(members, MEMBER_COUNT, owner);
        assert_true(before == leaver ? after != leaver : after == before);
        inherited[after] += before == leaver;
    }
    for (uint64_t member = 1; member <= MEMBER_COUNT; member++)
        assert_true(member == leaver || inherited[member] > FAIR_SHARE / MEMBER_COUNT);
}

static void test_the_order_of_the_members_does_not_matter(void **state)
{
    (void)state;
    struct member reversed[MEMBER_COUNT];
    for (size_t i = 0; i < MEMBER_COUNT; i++)
        reversed[i] = members[MEMBER_COUNT - 1 - i];

    for (uint64_t owner = 1; owner <= OWNER_COUNT; owner++)
        assert_int_equal(choose(reversed, MEMBER_COUNT, owner), choose(members, MEMBER_COUNT, owner));
}

static void test_a_member_that_is_absent_or_revoked_is_never_chosen(void **state)
{
    (void)state;
    members[0].present = false;
    members[1].leased = false;

    assert_int_equal(choose(members, 2, 7), 0);
    assert_int_equal(choose(members, 3, 7), 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(test_owners_are_spread_evenly, set_up),
        cmocka_unit_test_setup(test_a_member_that_joins_takes_only_its_own_share, set_up),
        cmocka_unit_test_setup(test_a_member_that_leaves_hands_only_its_own_share_to_all_the_others, set_up),
        cmocka_unit_test_setup(test_the_order_of_the_members_does_not_matter, set_up),
        cmocka_unit_test_setup(test_a_member_that_is_absent_or_revoked_is_never_chosen, set_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
