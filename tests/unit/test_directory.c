/* The directory store on a healthy disk. */
#include "tests/support/child.h"
#include "tests/unit/stores.h"
#include "tm/store/directory/block.h"

#include <linux/magic.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/vfs.h>
#include <time.h>
#include <unistd.h>

enum { THREAD_COUNT = 16, DECISIONS_EACH = 250, FIRST_SIZE = FIRST_PAIR_COUNT * PAIR_BYTES };

static void amend(struct stores *f, struct log_state *changes)
{
    assert_true(f->onlooker->ops->amend(f->onlooker, changes, &f->fault));
    state_release(changes);
}

static void test_decision_is_kept_until_it_is_finished(void **state)
{
    struct stores *f = *state;
    writer_decide_many(f, 2);
    look(f);
    assert_decided(f, 2);

    writer_finish(f, 2);
    writer_close(f);

    assert_int_equal(revoke_and_look(f)->owners.count, 1);
    assert_decided(f, 1);
    assert_int_equal(surveyed_owner(f)->state, OWNER_REVOKED);
}

static void test_live_owner_is_not_revoked(void **state)
{
    struct stores *f = *state;
    revoke_and_look(f);

    assert_int_equal(surveyed_owner(f)->state, OWNER_ACTIVE);
    assert_true(surveyed_owner(f)->alive);
    assert_false(f->onlooker->ops->has_news(f->onlooker));
    assert_int_equal(writer_decide(f, 1), STORE_DURABLE);
}

static void test_each_death_is_news_to_eight_of_many_neighbours(void **state)
{
    enum { CROWD = 20 };
    static const size_t deaths[] = {0, 10, 11, CROWD - 1};
    struct stores *f = *state;
    struct store *crowd[CROWD];
    for (size_t i = 0; i < CROWD; i++) {
        crowd[i] = f->writer;
        f->writer = NULL;
        if (i + 1 < CROWD)
            writer_start(f);
    }
    for (size_t death = 0; death < COUNT_OF(deaths); death++) {
        size_t told = 0;
        for (int round = 0; round < 2; round++) { /* The first takes up any older news. */
            if (round == 1) {
                f->writer = crowd[deaths[death]];
                crowd[deaths[death]] = NULL;
                writer_crash(f);
            }
            told = 0;
            for (size_t i = 0; i < CROWD; i++)
                told += crowd[i] != NULL && crowd[i]->ops->has_news(crowd[i]);
        }
        assert_int_equal(told, 8);
    }
    for (size_t i = 0; i < CROWD; i++) {
        if ((f->writer = crowd[i]) != NULL)
            writer_close(f);
    }
}

static void test_owner_that_resigned_cannot_decide(void **state)
{
    struct stores *f = *state;
    f->writer->ops->resign(f->writer, true);

    assert_int_equal(writer_decide(f, 1), STORE_REFUSED);
    assert_int_equal(look(f)->decisions.count, 0);
    assert_int_equal(surveyed_owner(f)->state, OWNER_CLOSED);
}

static pid_t stopped_child(struct stores *f, bool as_writer)
{
    pid_t child = child_fork();
    if (child == 0) {
        if (as_writer) {
            writer_start(f);
            (void)writer_decide(f, 1);
        }
        _exit(raise(SIGSTOP));
    }
    child_await_signal(child, SIGSTOP);
    return child;
}

static void test_killed_owner_is_revoked_and_keeps_its_decision(void **state)
{
    struct stores *f = *state;
    child_kill(stopped_child(f, true));
    assert_true(f->onlooker->ops->has_news(f->onlooker));
    assert_int_equal(look(f)->decisions.count, 1);
    f->owner = ((const struct decision *)f->survey.state.decisions.items)->key.owner;
    assert_int_equal(surveyed_owner(f)->state, OWNER_ACTIVE);
    assert_false(surveyed_owner(f)->alive);

    revoke_and_look(f);

    assert_int_equal(surveyed_owner(f)->state, OWNER_REVOKED);
    assert_decided(f, 1);
}

static void test_forked_child_does_not_keep_its_parent_alive(void **state)
{
    struct stores *f = *state;
    pid_t child = stopped_child(f, false);
    bool alive_beside_child = state_owner(revoke_and_look(f), f->owner)->alive;
    /* Closing the descriptors without unlocking them is what death does. */
    char *slot = realpath(slot_file(f, 0), NULL);
    for (int fd = 0; fd < 256; fd++) {
        char *path = realpath(text("/proc/self/fd/%d", fd), NULL);
        if (path != NULL && strcmp(path, slot) == 0)
            dup2(STDERR_FILENO, fd);
        free(path);
    }
    free(slot);

    revoke_and_look(f);
    child_kill(child);

    assert_true(alive_beside_child);
    assert_int_equal(surveyed_owner(f)->state, OWNER_REVOKED);
}

static void test_next_owner_reuses_the_slot_and_revokes_the_last(void **state)
{
    struct stores *f = *state;
    uint64_t first = f->owner;
    writer_decide_many(f, 1);
    writer_crash(f);

    writer_start(f);

    assert_int_equal(slot_size(f, 1), -1);
    assert_int_equal(state_owner(look(f), first)->state, OWNER_REVOKED);
    assert_non_null(state_decision(&f->survey.state, (struct txid){first, 1}));
}

static void test_file_stays_flat_and_carries_open_decisions_across_wraps(void **state)
{
    struct stores *f = *state;
    const uint64_t last = 10UL * FIRST_PAIR_COUNT;
    writer_decide_many(f, 3);
    for (uint64_t sequence = 4; sequence <= last; sequence++) {
        assert_int_equal(writer_decide(f, sequence), STORE_DURABLE);
        writer_finish(f, sequence);
    }
    writer_close(f);

    look(f);
    assert_decided(f, 3);
    assert_int_equal(slot_size(f, 0), FIRST_SIZE);
}

struct crowd {
    const struct stores *stores;
    atomic_uint last_sequence;
    atomic_uint durable_count;
};

static void *decide_in_crowd(void *argument)
{
    struct crowd *crowd = argument;
    for (int i = 0; i < DECISIONS_EACH; i++)
        crowd->durable_count += writer_decide(crowd->stores, ++crowd->last_sequence) == STORE_DURABLE;
    return NULL;
}

static void test_threads_share_syncs_and_grow_the_file_without_loss(void **state)
{
    struct stores *f = *state;
    struct crowd crowd = {.stores = f};
    struct claim before;
    struct claim after;
    pthread_t threads[THREAD_COUNT];
    assert_true(f->writer->ops->claim(f->writer, &before, &f->fault));
    for (size_t i = 0; i < THREAD_COUNT; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, decide_in_crowd, &crowd), 0);
    for (size_t i = 0; i < THREAD_COUNT; i++)
        pthread_join(threads[i], NULL);
    assert_true(f->writer->ops->claim(f->writer, &after, &f->fault));
    writer_crash(f);

    revoke_and_look(f);
    assert_int_equal(crowd.durable_count, THREAD_COUNT * DECISIONS_EACH);
    assert_decided(f, crowd.durable_count);
    assert_true(after.watermark - before.watermark < crowd.durable_count); /* The watermark counts syncs. */
    assert_true(slot_size(f, 0) > FIRST_SIZE);
}

/* Recovery forgets for an owner that has gone; a live one forgets for itself. */
static void forget(struct stores *f, struct txid txid)
{
    struct log_state changes = {0};
    if (txid.owner == f->owner) {
        writer_finish(f, txid.sequence);
        return;
    }
    assert_true(state_put_decision(&changes, &(struct decision){.key = txid}));
    assert_true(f->writer->ops->amend(f->writer, &changes, &f->fault));
    state_release(&changes);
}

static void test_random_history_with_restarts_matches_a_list(void **state)
{
    enum { STEP_COUNT = 1200 };
    struct stores *f = *state;
    struct txid open[STEP_COUNT];
    size_t count = 0;
    unsigned short seed[3] = {4, 5, 6};
    for (uint64_t step = 1; step <= STEP_COUNT; step++) {
        if (count > 0 && nrand48(seed) % 3 != 0) {
            size_t chosen = (size_t)nrand48(seed) % count;
            forget(f, open[chosen]);
            open[chosen] = open[--count];
        }
        assert_int_equal(writer_decide(f, step), STORE_DURABLE);
        open[count++] = (struct txid){f->owner, step};
        if (nrand48(seed) % 30 != 0)
            continue;
        (nrand48(seed) % 2 == 0 ? writer_crash : writer_close)(f);
        writer_start(f);

        assert_int_equal(look(f)->decisions.count, count);
        assert_int_equal(f->survey.problems.count, 0);
        for (size_t i = 0; i < count; i++)
            assert_non_null(state_decision(&f->survey.state, open[i]));
    }
}

static void put_outcome(struct stores *f, uint64_t sequence, enum outcome_kind kind, int64_t at)
{
    struct log_state changes = {0};
    assert_true(state_put_outcome(&changes, &(struct outcome){.key = {1, sequence}, .kind = kind, .at = at}));
    amend(f, &changes);
}

static void test_outcomes_expire_but_a_mixed_one_must_be_forgotten(void **state)
{
    struct stores *f = *state;
    const int64_t long_ago = time(NULL) - 2L * OUTCOME_KEPT_S;
    writer_close(f);
    put_outcome(f, 1, OUTCOME_MIXED, long_ago);
    put_outcome(f, 2, OUTCOME_COMMITTED, long_ago);
    put_outcome(f, 3, OUTCOME_ROLLED_BACK, time(NULL));
    put_outcome(f, 1, OUTCOME_COMMITTED, time(NULL));

    assert_int_equal(look(f)->outcomes.count, 2);
    assert_int_equal(state_outcome(&f->survey.state, (struct txid){1, 1})->kind, OUTCOME_MIXED);

    put_outcome(f, 1, OUTCOME_MIXED_FORGOTTEN, long_ago);
    assert_int_equal(look(f)->outcomes.count, 1);
    assert_int_equal(state_outcome(&f->survey.state, (struct txid){1, 3})->kind, OUTCOME_ROLLED_BACK);
}

static void test_past_owners_are_bounded_but_an_unsettled_one_stays(void **state)
{
    struct stores *f = *state;
    uint64_t crashed = f->owner;
    writer_crash(f);
    for (int i = 0; i < 150; i++) {
        writer_start(f);
        writer_close(f);
    }

    assert_in_range(look(f)->owners.count, 100, 130);
    assert_non_null(state_owner(&f->survey.state, crashed));
    assert_int_equal(surveyed_owner(f)->state, OWNER_CLOSED);
}

static void test_live_owner_moves_out_of_a_deleted_directory(void **state)
{
    struct stores *f = *state;
    writer_decide_many(f, 2);
    scratch_remove(f->directory);

    (void)f->writer->ops->has_news(f->writer);

    assert_int_equal(writer_decide(f, 3), STORE_DURABLE);
    revoke_and_look(f);
    assert_true(surveyed_owner(f)->alive);
    assert_decided(f, 3);
}

static bool seems_on_nfs;

/* In place of the C library's. */
int statfs(const char *file, struct statfs *buf)
{
    (void)file;
    *buf = (struct statfs){.f_type = seems_on_nfs ? NFS_SUPER_MAGIC : EXT4_SUPER_MAGIC};
    return 0;
}

static void test_nothing_is_decided_on_a_network_file_system(void **state)
{
    struct stores *f = *state;
    struct claim claim;

    seems_on_nfs = true;
    bool claimed = f->onlooker->ops->claim(f->onlooker, &claim, &f->fault);
    seems_on_nfs = false;

    assert_false(claimed);
    assert_contains(f->fault.text, "is on NFS or SMB");
    assert_int_equal(slot_size(f, 1), -1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        stores_test(test_decision_is_kept_until_it_is_finished),
        stores_test(test_live_owner_is_not_revoked),
        stores_test(test_each_death_is_news_to_eight_of_many_neighbours),
        stores_test(test_owner_that_resigned_cannot_decide),
        stores_test(test_killed_owner_is_revoked_and_keeps_its_decision),
        stores_test(test_forked_child_does_not_keep_its_parent_alive),
        stores_test(test_next_owner_reuses_the_slot_and_revokes_the_last),
        stores_test(test_file_stays_flat_and_carries_open_decisions_across_wraps),
        stores_test(test_threads_share_syncs_and_grow_the_file_without_loss),
        stores_test(test_random_history_with_restarts_matches_a_list),
        stores_test(test_outcomes_expire_but_a_mixed_one_must_be_forgotten),
        stores_test(test_past_owners_are_bounded_but_an_unsettled_one_stays),
        stores_test(test_live_owner_moves_out_of_a_deleted_directory),
        stores_test(test_nothing_is_decided_on_a_network_file_system),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
