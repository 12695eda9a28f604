/* The real choice of whom to watch and when, in simulated fleets of up to 10,000 that come and go. */
#include "tests/support/testing.h"
#include "tm/store/shared/ring.h"

#include <stdlib.h>
#include <xxhash.h>

enum { LARGEST_FLEET = 10000, OURS = 1, THEIRS = 2 };

/* They are in order of id. */
static struct process {
    struct member member;
    bool is_member;
    struct arc watched;
    unsigned watcher_count;
    unsigned last_seen; /* The tick at which a peer last read its entry. */
} processes[LARGEST_FLEET];
static size_t process_count;
static unsigned tick;
static uint64_t rows_read;
static uint64_t beats;

static uint64_t draw(void)
{
    static uint64_t count;
    count++;
    return XXH3_64bits(&count, sizeof count);
}

static int by_id(const void *left, const void *right)
{
    uint64_t a = ((const struct process *)left)->member.owner;
    uint64_t b = ((const struct process *)right)->member.owner;
    return (a > b) - (a < b);
}

static bool is_running(const struct process *process)
{
    return process->is_member && process->member.present;
}

static struct process *after(const struct process *process, size_t steps)
{
    return &processes[((size_t)(process - processes) + steps) % process_count];
}

/* Call `see` for each member in the watcher's arc. */
static void read_arc(struct process *watcher, void (*see)(struct process *, void *), void *context)
{
    for (size_t i = 0; i < process_count && arc_has(watcher->watched, after(watcher, i)->member.owner); i++) {
        if (after(watcher, i)->is_member)
            see(after(watcher, i), context);
    }
}

static void add_member(struct process *process, void *members)
{
    assert_true(array_append(members, &process->member, sizeof process->member));
    rows_read++;
}

static void note_seen(struct process *process, void *context)
{
    const struct process *watcher = context;
    if (watcher != process && watcher->member.application == process->member.application)
        process->last_seen = tick;
}

static void beat(struct process *process)
{
    struct array members = {0};
    do {
        members.count = 0;
        read_arc(process, add_member, &members);
        beats++;
    } while (!ring_fit(&process->watched, &members, process->member.application));
    read_arc(process, note_seen, process);
    array_release(&members);
}

/* A real process starts from the whole ring. Growing from nothing gives the same arc, in less time here. */
static void join(struct process *process)
{
    process->is_member = process->member.present = process->member.leased = true;
    process->watched = (struct arc){process->member.owner, UINT64_MAX / LARGEST_FLEET};
    process->last_seen = tick;
}

static void run_ticks(unsigned count)
{
    for (unsigned end = tick + count; tick++ < end;) {
        for (struct process *process = processes; process < processes + process_count; process++) {
            if (is_running(process) &&
                (tick + process->member.owner) % ring_ticks_per_beat(process->watched) == 0)
                beat(process);
        }
    }
    tick--;
}

static void start_fleet(size_t count)
{
    process_count = count;
    for (size_t i = 0; i < count; i++)
        processes[i] = (struct process){.member = {.owner = draw(), .application = OURS}};
    qsort(processes, count, sizeof *processes, by_id);
    for (size_t i = 0; i < count; i++)
        join(&processes[i]);
    run_ticks(MOST_TICKS_PER_BEAT);
}

static void count_watcher(struct process *process, void *context)
{
    const struct process *watcher = context;
    process->watcher_count +=
        watcher != process && watcher->member.application == process->member.application;
}

static unsigned fewest_watchers(void)
{
    unsigned fewest = UINT32_MAX;
    for (size_t i = 0; i < process_count; i++)
        processes[i].watcher_count = 0;
    for (size_t i = 0; i < process_count; i++) {
        if (is_running(&processes[i]))
            read_arc(&processes[i], count_watcher, &processes[i]);
    }
    for (size_t i = 0; i < process_count; i++) {
        if (processes[i].is_member && processes[i].watcher_count < fewest)
            fewest = processes[i].watcher_count;
    }
    return fewest;
}

static void test_what_each_process_costs_does_not_grow_with_the_fleet(void **state)
{
    (void)state;
    for (size_t count = 10; count <= LARGEST_FLEET; count *= 10) {
        start_fleet(count);
        rows_read = beats = 0;
        run_ticks(60);

        print_message("%zu processes: %.0f heartbeats and %.0f rows a second\n", count, (double)beats / 24,
                      (double)rows_read / 24);
        assert_int_equal(rows_read, beats * (PEERS_WATCHED + 1));
        assert_in_range(beats, count * 60 / MOST_TICKS_PER_BEAT,
                        count * 60 / (count < 1000 ? 1 : MOST_TICKS_PER_BEAT));
        assert_int_equal(fewest_watchers(), PEERS_WATCHED);
    }
}

static void test_a_death_in_10000_is_nearly_always_seen_within_three_ticks(void **state)
{
    size_t late_count = 0;
    (void)state;
    start_fleet(LARGEST_FLEET);
    for (int i = 0; i < MOST_TICKS_PER_BEAT; i++) {
        run_ticks(1);
        for (size_t j = 0; j < process_count; j++) {
            late_count += tick - processes[j].last_seen >= 3;
            assert_in_range(tick - processes[j].last_seen, 0, MOST_TICKS_PER_BEAT - 1);
        }
    }
    print_message("%zu of %d would take longer\n", late_count, MOST_TICKS_PER_BEAT * LARGEST_FLEET);
    assert_in_range(late_count, 0, MOST_TICKS_PER_BEAT * LARGEST_FLEET / 500);
}

static void test_none_goes_unwatched_as_they_come_and_go(void **state)
{
    (void)state;
    start_fleet(LARGEST_FLEET);
    for (int round = 0; round < 10; round++) {
        for (size_t i = 0; i < process_count; i++) {
            if (draw() % 3 != 0)
                continue;
            if (!processes[i].is_member)
                join(&processes[i]);
            else if (draw() % 2 == 0)
                processes[i].member.present = false;
            else
                processes[i].is_member = false;
        }
        run_ticks(MOST_TICKS_PER_BEAT);
        assert_int_equal(fewest_watchers(), PEERS_WATCHED);
    }
}

static void test_the_last_survivor_watches_all(void **state)
{
    (void)state;
    start_fleet(LARGEST_FLEET);
    for (size_t i = 1; i < process_count; i++)
        processes[i].member.present = false;
    unsigned died_at = tick;

    run_ticks(MOST_TICKS_PER_BEAT);

    for (size_t i = 1; i < process_count; i++)
        assert_true(processes[i].last_seen > died_at);
    assert_int_equal(ring_ticks_per_beat(processes[0].watched), 1);
}

/* A process makes a periodic pass with the chance that a random id is in its arc. */
static void test_a_fleet_that_has_shrunk_still_makes_eight_periodic_passes(void **state)
{
    double pass_count = 0;
    (void)state;
    start_fleet(1000);
    for (size_t i = 0; i < process_count; i++)
        processes[i].is_member = i % 50 == 0;

    run_ticks(MOST_TICKS_PER_BEAT);

    for (size_t i = 0; i < process_count; i += 50)
        pass_count += (double)processes[i].watched.reach / (double)UINT64_MAX;
    assert_int_equal((int)(pass_count * 100 + 0.5), 800);
}

static void test_a_small_application_watches_its_own_among_a_large_one(void **state)
{
    (void)state;
    start_fleet(1000);
    processes[100].member.application = processes[700].member.application = THEIRS;

    run_ticks(MOST_TICKS_PER_BEAT);

    assert_int_equal(fewest_watchers(), 1);
    assert_int_equal(ring_ticks_per_beat(processes[100].watched), 1);
}

static void test_an_arc_is_cut_where_the_order_of_ids_starts_again(void **state)
{
    static const uint64_t edges[] = {0, 1, INT64_MAX - 1, INT64_MAX, (uint64_t)INT64_MAX + 1, UINT64_MAX};
    enum { COUNT = sizeof edges / sizeof edges[0] };
    (void)state;
    for (size_t i = 0; i < (size_t)COUNT * COUNT * COUNT * 2; i++) {
        struct arc arc = {edges[i % COUNT], edges[i / COUNT % COUNT]};
        uint64_t id = edges[i / COUNT / COUNT % COUNT];
        bool is_signed = i >= (size_t)COUNT * COUNT * COUNT;
        struct arc parts[2];
        int found = 0;
        for (size_t part = arc_cut(arc, is_signed ? INT64_MAX : UINT64_MAX, parts); part-- > 0;) {
            uint64_t first = parts[part].first;
            uint64_t last = first + parts[part].reach;
            found += is_signed ? (int64_t)first <= (int64_t)id && (int64_t)id <= (int64_t)last
                               : first <= id && id <= last;
        }
        assert_int_equal(found, arc_has(arc, id));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_what_each_process_costs_does_not_grow_with_the_fleet),
        cmocka_unit_test(test_a_death_in_10000_is_nearly_always_seen_within_three_ticks),
        cmocka_unit_test(test_none_goes_unwatched_as_they_come_and_go),
        cmocka_unit_test(test_the_last_survivor_watches_all),
        cmocka_unit_test(test_a_fleet_that_has_shrunk_still_makes_eight_periodic_passes),
        cmocka_unit_test(test_a_small_application_watches_its_own_among_a_large_one),
        cmocka_unit_test(test_an_arc_is_cut_where_the_order_of_ids_starts_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
