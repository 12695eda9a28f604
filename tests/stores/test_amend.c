/* A long list of changes is written in parts, and a crash may come between any two. */
#include "tests/support/testing.h"
#include "tm/store/shared/registry.h"
#include "tm/store/store.h"

enum { OWNER_COUNT = 150 };

static size_t settled_count;

static size_t count_kind(const struct write *write, enum entry_kind kind)
{
    size_t count = 0;
    for (size_t i = 0; i < write->change_count; i++)
        count += write->changes[i].key.kind == kind;
    return count;
}

static enum write_result check_part(struct registry *registry, const struct write *write)
{
    (void)registry;
    assert_in_range(write->change_count, 1, MOST_CHANGES);
    assert_int_equal(count_kind(write, ENTRY_MEMBER), count_kind(write, ENTRY_OWNER));
    settled_count += count_kind(write, ENTRY_OWNER);
    return WRITE_DURABLE;
}

static void destroy(struct registry *registry)
{
    (void)registry;
}

static void test_an_owner_is_settled_by_the_write_that_erases_its_member_entry(void **state)
{
    static const struct registry_ops ops = {.write = check_part, .destroy = destroy};
    struct registry registry = {.ops = &ops};
    struct store *store = shared_store_create(&registry, NULL, 1, 1000, 0);
    struct log_state changes = {0};
    struct fault fault;
    (void)state;
    for (uint64_t id = 1; id <= OWNER_COUNT; id++)
        assert_true(state_put_owner(&changes, &(struct owner){.key.owner = id, .state = OWNER_SETTLED}));

    assert_true(store->ops->amend(store, &changes, &fault));

    assert_int_equal(settled_count, OWNER_COUNT);
    state_release(&changes);
    store->ops->destroy(store);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_an_owner_is_settled_by_the_write_that_erases_its_member_entry),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
