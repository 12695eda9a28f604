/* Who gives way in a ring of transactions, whichever of its waits the server shows. */
#include "tests/support/testing.h"
#include "tm/deadlock/graph.h"
#include "xa/base/macros.h"

enum { MOST_PARTIES = 4, SERVER = 1, DATABASE = 7 };

/* Each party has two branches in one database. One holds a lock, and the other waits for the next party's. */
struct ring {
    unsigned count;
    unsigned youngest;
    unsigned hidden;      /* A bit for each party whose wait shows no holder. */
    bool waiter_is_first; /* In the server's numbering, which decides the order of the search. */
};

static uint64_t session_of(const struct ring *ring, unsigned party, bool waits)
{
    return 1 + 2 * (party % ring->count) + (waits != ring->waiter_is_first);
}

static void add_post(struct rm_waits *waits, const struct ring *ring, unsigned party, bool is_waiter)
{
    struct rm_post post = {.owner = party + 1,
                           .since = (party + ring->count - ring->youngest - 1) % ring->count,
                           .has_worked = true,
                           .session = session_of(ring, party, is_waiter),
                           .database = DATABASE};
    assert_true(array_append(&waits->posts, &post, sizeof post));
}

static struct snapshot snapshot_of(const struct ring *ring)
{
    struct snapshot snapshot = {.resource = "billing", .server = SERVER};
    for (unsigned party = 0; party < ring->count; party++) {
        struct rm_wait wait = {.waiter = session_of(ring, party, true), .database = DATABASE};
        wait.holder = (ring->hidden & BIT(party)) != 0 ? UNKNOWN_HOLDER : session_of(ring, party + 1, false);
        assert_true(array_append(&snapshot.waits.waits, &wait, sizeof wait));
        add_post(&snapshot.waits, ring, party, true);
        add_post(&snapshot.waits, ring, party, false);
    }
    return snapshot;
}

/* Returns a bit for each party that gives way, and releases the snapshot. */
static unsigned victims_in(struct snapshot snapshot)
{
    unsigned victims = 0;
    for (unsigned party = 0; party < MOST_PARTIES; party++) {
        struct array cycles = {0};
        graph_find_cycles(&snapshot, 1, 0, 0, party + 1, &cycles);
        ARRAY_EACH (const struct cycle, cycle, &cycles) {
            assert_true(cycle->has_older);
            assert_int_equal(cycle->seen_ms, snapshot.taken_ms);
            assert_contains(cycle->text, "for transaction");
            victims |= BIT(party);
        }
        array_release(&cycles);
    }
    rm_waits_release(&snapshot.waits);
    return victims;
}

/* With more than two, a guess may see a shorter ring than the real one, so others may give way as well. */
static void assert_right_victims(const struct ring *ring)
{
    unsigned victims = victims_in(snapshot_of(ring));
    assert_true(victims & BIT(ring->youngest));
    assert_false(victims & BIT((ring->youngest + 1) % ring->count));
    if (ring->hidden == 0)
        assert_int_equal(victims, BIT(ring->youngest));
}

static void test_the_youngest_gives_way_and_the_oldest_never_does(void **state)
{
    (void)state;
    for (unsigned count = 2; count <= MOST_PARTIES; count++) {
        for (unsigned youngest = 0; youngest < count; youngest++) {
            for (unsigned hidden = 0; hidden < BIT(count); hidden++) {
                assert_right_victims(&(struct ring){count, youngest, hidden, false});
                assert_right_victims(&(struct ring){count, youngest, hidden, true});
            }
        }
    }
}

/* The younger has only one branch there, or a reading has missed the post of its other. */
static void test_the_younger_gives_way_when_only_the_older_shows_two_branches(void **state)
{
    (void)state;
    struct snapshot snapshot =
        snapshot_of(&(struct ring){.count = 2, .youngest = 1, .hidden = BIT(0) | BIT(1)});
    snapshot.waits.posts.count--;

    assert_int_equal(victims_in(snapshot), BIT(1));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_youngest_gives_way_and_the_oldest_never_does),
        cmocka_unit_test(test_the_younger_gives_way_when_only_the_older_shows_two_branches),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
