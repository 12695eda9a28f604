/* The directory store after its files were damaged, cut short, copied, or written by a later release. */
#include "tests/unit/stores.h"
#include "tm/store/directory/block.h"
#include "xa/base/buffer.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>
#include <xxhash.h>

/* A new writer fills one pair with its claim and one with its participant; then each decision takes one. */
enum { DECISION_COUNT = 5, LAST_PAIR = 1 + DECISION_COUNT };

static struct stores *crashed_with(void **state, uint64_t decision_count)
{
    writer_decide_many(*state, decision_count);
    writer_crash(*state);
    return *state;
}

/* Exchange one block of the first slot with `bytes`. */
static void swap_block(const struct stores *f, off_t index, char bytes[BLOCK_BYTES])
{
    char old[BLOCK_BYTES];
    int fd = open(slot_file(f, 0), O_RDWR | O_CLOEXEC);
    assert_int_equal(pread(fd, old, BLOCK_BYTES, index * BLOCK_BYTES), BLOCK_BYTES);
    assert_int_equal(pwrite(fd, bytes, BLOCK_BYTES, index * BLOCK_BYTES), BLOCK_BYTES);
    close(fd);
    memcpy(bytes, old, BLOCK_BYTES);
}

static void fill_pair(const struct stores *f, off_t pair, int filler)
{
    char bytes[BLOCK_BYTES];
    swap_block(f, 2 * pair, memset(bytes, filler, sizeof bytes));
    swap_block(f, 2 * pair + 1, memset(bytes, filler, sizeof bytes));
}

static void copy_slot(const struct stores *f, unsigned from, unsigned to)
{
    struct shell shell;
    assert_int_equal(shell_run(&shell, "cp -p '%s' '%s'", slot_file(f, from), slot_file(f, to)), 0);
}

static void replace_with_copy(const struct stores *f)
{
    copy_slot(f, 0, 1);
    assert_int_equal(rename(slot_file(f, 1), slot_file(f, 0)), 0);
}

static void assert_distrusted(struct stores *f, const char *cause, enum owner_proof proof)
{
    revoke_and_look(f);
    assert_int_equal(f->survey.problems.count, 1);
    const struct fault *problem = f->survey.problems.items;
    assert_contains(problem->text, text("%s %s", slot_file(f, 0), cause));
    assert_contains(problem->text, "troth adopt");
    assert_int_equal(surveyed_owner(f)->proof, proof);
}

static void assert_passed_over(struct stores *f)
{
    writer_start(f);
    assert_true(slot_size(f, 1) > 0);
    assert_int_equal(look(f)->owners.count, 2);
    assert_int_equal(f->survey.problems.count, 1);
}

static void adopt_one(struct stores *f)
{
    size_t adopted = 0;
    assert_true(f->onlooker->ops->adopt(f->onlooker, &adopted, &f->fault));
    assert_int_equal(adopted, 1);
    look(f);
    assert_int_equal(f->survey.problems.count, 0);
}

static void test_any_one_block_can_be_lost(void **state)
{
    enum { WRAPPED_COUNT = FIRST_PAIR_COUNT + 10 };
    struct stores *f = crashed_with(state, WRAPPED_COUNT);
    for (off_t index = 0; index < slot_size(f, 0) / BLOCK_BYTES; index++) {
        for (int filler = 0; filler <= 0xa5; filler += 0xa5) {
            char bytes[BLOCK_BYTES];
            swap_block(f, index, memset(bytes, filler, sizeof bytes));

            look(f);

            assert_int_equal(f->survey.problems.count, 0);
            assert_decided(f, WRAPPED_COUNT);
            swap_block(f, index, bytes);
        }
    }
}

static void test_garbled_last_decision_is_damage(void **state)
{
    struct stores *f = crashed_with(state, DECISION_COUNT);
    fill_pair(f, LAST_PAIR, 0xa5);
    assert_distrusted(f, "is damaged", PROOF_DAMAGED);
    assert_passed_over(f);
}

static void test_zeroed_last_decision_is_damage(void **state)
{
    struct stores *f = crashed_with(state, DECISION_COUNT);
    fill_pair(f, LAST_PAIR, 0);
    assert_distrusted(f, "is damaged", PROOF_DAMAGED);
}

static void test_truncation_is_damage(void **state)
{
    struct stores *f = crashed_with(state, DECISION_COUNT);
    assert_int_equal(truncate(slot_file(f, 0), (off_t)LAST_PAIR * PAIR_BYTES), 0);
    assert_distrusted(f, "is damaged", PROOF_DAMAGED);
    assert_passed_over(f);
}

static void test_copy_proves_nothing(void **state)
{
    struct stores *f = crashed_with(state, DECISION_COUNT);
    replace_with_copy(f);
    assert_distrusted(f, "is a copy", PROOF_COPIED);
    assert_passed_over(f);
}

static void test_torn_last_write_is_not_damage(void **state)
{
    struct stores *f = crashed_with(state, DECISION_COUNT);
    char pair[PAIR_BYTES];
    pair_encode(pair, &(struct block){0});
    memset(pair, 0xa5, 512); /* One sector of the first block was written, and the second is still blank. */
    swap_block(f, 2L * LAST_PAIR, pair);
    swap_block(f, 2L * LAST_PAIR + 1, pair + BLOCK_BYTES);

    revoke_and_look(f);

    assert_int_equal(f->survey.problems.count, 0);
    assert_int_equal(surveyed_owner(f)->state, OWNER_REVOKED);
    assert_decided(f, DECISION_COUNT - 1);
}

static void test_newer_format_is_refused_by_everything(void **state)
{
    struct stores *f = crashed_with(state, 1);
    char block[BLOCK_BYTES] = "TROTHLOG";
    size_t adopted = 0;
    number_store(block + 16, SLOT_FORMAT + 1, 4);
    number_store(block + 8, XXH3_64bits(block + 16, BLOCK_BYTES - 16), 8);
    swap_block(f, 20, block);

    assert_false(f->onlooker->ops->claim(f->onlooker, &(struct claim){0}, &f->fault));
    assert_contains(f->fault.text, "newer release");
    assert_false(f->onlooker->ops->survey(f->onlooker, SURVEY_REVOKE, &f->survey, &f->fault));
    assert_contains(f->fault.text, "newer release");
    assert_false(f->onlooker->ops->adopt(f->onlooker, &adopted, &f->fault));
    assert_contains(f->fault.text, "newer release");
}

static void test_adopted_copy_is_trusted(void **state)
{
    struct stores *f = crashed_with(state, DECISION_COUNT);
    replace_with_copy(f);

    adopt_one(f);

    assert_decided(f, DECISION_COUNT);
    assert_int_equal(surveyed_owner(f)->state, OWNER_REVOKED);
    assert_int_equal(surveyed_owner(f)->proof, PROOF_WHOLE);
}

static void test_adopting_a_stale_copy_leaves_the_original_in_charge(void **state)
{
    struct stores *f = *state;
    copy_slot(f, 0, 1);
    writer_decide_many(f, DECISION_COUNT);

    adopt_one(f);

    assert_decided(f, DECISION_COUNT);
    assert_true(surveyed_owner(f)->alive);
}

static void test_adopting_several_copies_of_one_slot_loses_no_decision(void **state)
{
    struct stores *f = *state;
    size_t adopted = 0;
    copy_slot(f, 0, 1);
    crashed_with(state, DECISION_COUNT);
    copy_slot(f, 0, 2);
    copy_slot(f, 1, 3);
    assert_int_equal(unlink(slot_file(f, 0)), 0);

    assert_true(f->onlooker->ops->adopt(f->onlooker, &adopted, &f->fault));

    assert_int_equal(adopted, 3);
    look(f);
    assert_decided(f, DECISION_COUNT);
}

static void test_adopted_damage_keeps_what_is_readable_and_admits_the_gap(void **state)
{
    struct stores *f = crashed_with(state, DECISION_COUNT);
    fill_pair(f, LAST_PAIR, 0xa5);

    adopt_one(f);

    assert_decided(f, DECISION_COUNT - 1);
    assert_int_equal(surveyed_owner(f)->proof, PROOF_GAPS);
    assert_int_equal(surveyed_owner(f)->participants.count, 1);
    assert_int_equal(surveyed_owner(f)->process_id, getpid());
}

static void test_adopted_decisions_outlive_their_owners_record(void **state)
{
    struct stores *f = crashed_with(state, DECISION_COUNT);
    fill_pair(f, 0, 0);
    fill_pair(f, 1, 0);

    adopt_one(f);

    assert_decided(f, DECISION_COUNT);
    assert_int_equal(surveyed_owner(f)->proof, PROOF_GAPS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        stores_test(test_any_one_block_can_be_lost),
        stores_test(test_garbled_last_decision_is_damage),
        stores_test(test_zeroed_last_decision_is_damage),
        stores_test(test_truncation_is_damage),
        stores_test(test_copy_proves_nothing),
        stores_test(test_torn_last_write_is_not_damage),
        stores_test(test_newer_format_is_refused_by_everything),
        stores_test(test_adopted_copy_is_trusted),
        stores_test(test_adopting_a_stale_copy_leaves_the_original_in_charge),
        stores_test(test_adopting_several_copies_of_one_slot_loses_no_decision),
        stores_test(test_adopted_damage_keeps_what_is_readable_and_admits_the_gap),
        stores_test(test_adopted_decisions_outlive_their_owners_record),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
