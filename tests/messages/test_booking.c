/*
 * test_booking [KILLS [SEED]] - the booking example keeps its promises while its workers, relays, inboxes and
 * payment service are killed at random.
 *
 * The seed fixes the bookings and the victims; what each kill interrupts depends on timing.
 */
#include "examples/booking.h"
#include "tests/messages/broker.h"
#include "tests/support/bank.h"
#include "tests/support/child.h"
#include "tests/support/loopback.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static const char *const commands[] = {
    "examples/booking work",    "examples/booking work",     "examples/booking work",
    "examples/booking emails",  "examples/booking emails",   "examples/booking history",
    "examples/booking history", "examples/booking payments", "troth relay --timeout 1s",
};
enum { ACTOR_COUNT = sizeof commands / sizeof commands[0] };
enum { APPROVAL_MS = 1000, BOOKINGS_PER_KILL = 6, LONGEST_LAG = 12, STOCK = 1000000, PATIENCE_MS = 120000 };

enum plan { APPROVED, REJECTED, IGNORED, DECLINED, PLAN_COUNT }; /* A declined card is approved too. */
enum trace { STATE, RECEIPT, AMOUNTS, RECEIPTS, EMAILS, HISTORY, TRACE_COUNT };
enum { TRACE_SIZE = 256 };

static struct booking {
    enum plan plan;
    int price;
    unsigned signal_at; /* Before which kill. */
    int64_t placed_ms;
    bool was_accepted;
    char traces[TRACE_COUNT][TRACE_SIZE]; /* What the databases hold. A space follows each value. */
} * bookings;

static int booking_count;
static unsigned kills = 3 * ACTOR_COUNT;
static unsigned seed = 1;
static pid_t actors[ACTOR_COUNT];
static troth_engine *engine;

static unsigned random_below(unsigned limit)
{
    return (unsigned)rand_r(&seed) % limit;
}

/* ---- Customers and managers ---- */

static void place(struct bank *bank, enum plan plan, unsigned signal_at)
{
    int price = 1 + (int)random_below(CARD_LIMIT) + (plan == DECLINED ? CARD_LIMIT : 0);
    bookings[booking_count] =
        (struct booking){.plan = plan, .price = price, .signal_at = signal_at, .placed_ms = test_now_ms()};
    const char *payload = text("%d", price);
    assert_ok(troth_saga_start(engine, bank->session, "booking", text("%d", booking_count), payload,
                               strlen(payload), &bank->err));
    booking_count++;
}

static troth_signal_outcome send_signal(struct bank *bank, int id, bool approves)
{
    troth_signal_outcome outcome;
    const char *payload = approves ? "yes" : "no";
    assert_ok(troth_saga_signal(bank->session, "orders", "booking", text("%d", id), "approval", payload,
                                strlen(payload), &outcome, &bank->err));
    return outcome;
}

/* Neither the same answer nor a change of mind counts, once one was accepted or the time has passed. */
static void repeat_signal(struct bank *bank, int id)
{
    bool approves = bookings[id].plan != REJECTED;
    bool was_accepted = bookings[id].was_accepted;
    assert_int_equal(send_signal(bank, id, approves),
                     was_accepted ? TROTH_SIGNAL_DUPLICATE : TROTH_SIGNAL_TOO_LATE);
    assert_int_equal(send_signal(bank, id, !approves),
                     was_accepted ? TROTH_SIGNAL_CONFLICT : TROTH_SIGNAL_TOO_LATE);
}

static void send_due_signals(struct bank *bank, unsigned now)
{
    for (int id = 0; id < booking_count; id++) {
        if (bookings[id].signal_at != now || bookings[id].plan == IGNORED)
            continue;
        troth_signal_outcome outcome = send_signal(bank, id, bookings[id].plan != REJECTED);
        bool may_be_late =
            bookings[id].plan == DECLINED || test_now_ms() - bookings[id].placed_ms >= APPROVAL_MS - 1;
        assert_true(outcome == TROTH_SIGNAL_ACCEPTED || (outcome == TROTH_SIGNAL_TOO_LATE && may_be_late));
        bookings[id].was_accepted = outcome == TROTH_SIGNAL_ACCEPTED;
        repeat_signal(bank, id);
    }
}

/* ---- The sweep ---- */

static void start_actor(size_t actor)
{
    actors[actor] = child_start("exec " BUILD_DIRECTORY "/%s", commands[actor]);
}

/* Returns false if it had died by itself. */
static bool kill_actor(size_t actor)
{
    int status = actors[actor] > 0 ? child_kill(actors[actor]) : SIGKILL;
    actors[actor] = 0;
    if (status != SIGKILL)
        print_error("`%s` died by itself, with wait status %#x\n", commands[actor], (unsigned)status);
    return status == SIGKILL;
}

/* Each round kills every actor once, in an order of its own. */
static size_t next_victim(unsigned kill_number)
{
    static size_t order[ACTOR_COUNT];
    for (size_t actor = 0; kill_number % ACTOR_COUNT == 0 && actor < ACTOR_COUNT; actor++) {
        size_t position = random_below((unsigned)actor + 1);
        order[actor] = order[position];
        order[position] = actor;
    }
    return order[kill_number % ACTOR_COUNT];
}

/* Waiting for this puts each kill in the midst of the work, on a machine of any speed. */
static bool has_begun(int first_id)
{
    return server_number(ORDERS, text("SELECT count(*) FROM bookings WHERE id::int >= %d", first_id)) > 0;
}

static void sweep(struct bank *bank)
{
    for (unsigned now = 1; now <= kills; now++) {
        for (int i = 0; i < BOOKINGS_PER_KILL; i++) {
            enum plan plan = random_below(2) == 0 ? APPROVED : (enum plan)random_below(PLAN_COUNT);
            place(bank, plan, now + random_below(LONGEST_LAG));
        }
        send_due_signals(bank, now);
        assert_eventually(has_begun(booking_count - BOOKINGS_PER_KILL), PATIENCE_MS);
        test_sleep_ms(random_below(100));
        size_t victim = next_victim(now - 1);
        assert_true(kill_actor(victim));
        start_actor(victim);
    }
    for (unsigned now = kills + 1; now < kills + LONGEST_LAG; now++)
        send_due_signals(bank, now);
}

/* ---- The audit ---- */

static size_t unfinished_runs(struct bank *bank)
{
    size_t total;
    assert_ok(troth_saga_list(bank->session, "orders", TROTH_SAGA_LIST_UNFINISHED, 0, NULL, NULL, &total,
                              &bank->err));
    return total;
}

static bool has_heard_every_end(enum server server, const char *table)
{
    const char *sql = text("SELECT count(*) FROM %s WHERE event IN ('confirmed', 'cancelled')", table);
    return server_number(server, sql) >= booking_count;
}

static void await_rest(struct bank *bank)
{
    assert_eventually(unfinished_runs(bank) == 0, PATIENCE_MS);
    assert_eventually(server_number(ORDERS, "SELECT count(*) FROM troth_outbox") == 0, PATIENCE_MS);
    assert_eventually(has_heard_every_end(ORDERS, "emails"), PATIENCE_MS);
    assert_eventually(has_heard_every_end(BILLING, "history"), PATIENCE_MS);
    assert_eventually(broker_count("emails") + broker_count("history") + prepared_count() == 0, PATIENCE_MS);
}

/* `sql` gives a booking and a value in each row. */
static void read_trace(struct bank *bank, enum trace trace, const char *resource, const char *sql)
{
    troth_batch *batch;
    assert_ok(troth_batch_new(&batch, &bank->err));
    troth_batch_add(batch, resource, sql, TROTH_ANY_ROWS);
    assert_ok(troth_batch_autocommit(bank->session, batch, &bank->err));
    for (size_t row = 0; row < (size_t)troth_batch_rows(batch, 0); row++) {
        int64_t id = -1;
        assert_true(troth_batch_value_int(batch, 0, row, 0, &id));
        assert_in_range(id, 0, booking_count - 1);
        char *values = bookings[id].traces[trace];
        size_t used = strlen(values);
        snprintf(values + used, TRACE_SIZE - used, "%s ", troth_batch_value(batch, 0, row, 1, NULL));
    }
    troth_batch_free(batch);
}

static void expect(int id, enum trace trace, const char *expected)
{
    if (strcmp(bookings[id].traces[trace], expected) != 0)
        fail_msg("booking %d, with plan %d, has \"%s\" and not \"%s\" in trace %d", id, bookings[id].plan,
                 bookings[id].traces[trace], expected, trace);
}

/* Returns whether it is confirmed. The plan and the answer to its signal decide all that it must have left.
 */
static bool audit_booking(int id)
{
    const struct booking *booking = &bookings[id];
    bool is_confirmed = booking->plan == APPROVED && booking->was_accepted;
    const char *events = is_confirmed ? "placed seat.held room.held confirmed "
                                      : "placed seat.held room.held room.released seat.released cancelled ";
    expect(id, STATE, is_confirmed ? "confirmed " : "cancelled ");
    expect(id, EMAILS, events);
    expect(id, HISTORY, events);
    if (is_confirmed) {
        expect(id, AMOUNTS, text("%d ", booking->price));
        expect(id, RECEIPT, booking->traces[RECEIPTS]);
    } else if (booking->plan == DECLINED) {
        expect(id, AMOUNTS, "");
    } else {
        const char *receipt = booking->traces[RECEIPTS];
        int length = (int)strcspn(receipt, " ");
        expect(id, AMOUNTS, text("%d -%d ", booking->price, booking->price));
        expect(id, RECEIPTS, text("%.*s %.*s ", length, receipt, length, receipt));
    }
    return is_confirmed;
}

static void audit(struct bank *bank)
{
    int confirmed = 0;
    int too_late = 0;
    read_trace(bank, STATE, "orders", "SELECT id, state FROM bookings");
    read_trace(bank, RECEIPT, "orders", "SELECT id, receipt FROM bookings WHERE receipt IS NOT NULL");
    read_trace(bank, AMOUNTS, "billing", "SELECT booking, amount FROM payments ORDER BY turn");
    read_trace(bank, RECEIPTS, "billing", "SELECT booking, receipt FROM payments ORDER BY turn");
    read_trace(bank, EMAILS, "orders", "SELECT booking, event FROM emails ORDER BY turn");
    read_trace(bank, HISTORY, "billing", "SELECT booking, event FROM history ORDER BY turn");
    for (int id = 0; id < booking_count; id++) {
        confirmed += audit_booking(id);
        too_late += bookings[id].plan == APPROVED && !bookings[id].was_accepted;
    }
    assert_int_equal(server_number(ORDERS, "SELECT vacant FROM seats"), STOCK - confirmed);
    assert_int_equal(server_number(BILLING, "SELECT vacant FROM rooms"), STOCK - confirmed);
    print_message("%d bookings: %d confirmed, and %d approved too late\n", booking_count, confirmed,
                  too_late);
}

static void test_every_booking_is_done_or_undone_once_and_heard_in_order_whatever_is_killed(void **state)
{
    struct bank *bank = *state;
    print_message("%u kills, seed %u\n", kills, seed);

    /* No worker is running yet, so these signals are early on any machine. */
    for (enum plan plan = APPROVED; plan < PLAN_COUNT; plan++)
        place(bank, plan, 0);
    send_due_signals(bank, 0);
    assert_true(bookings[APPROVED].was_accepted && bookings[REJECTED].was_accepted);

    for (size_t actor = 0; actor < ACTOR_COUNT; actor++)
        start_actor(actor);
    assert_eventually(server_number(BILLING, "SELECT count(*) FROM history") > 0, PATIENCE_MS);
    sweep(bank);
    await_rest(bank);
    for (int id = 0; id < booking_count; id++)
        repeat_signal(bank, id);
    audit(bank);
    assert_eventually(bank_troth(bank, "status") == 0, PATIENCE_MS);

    broker_publish("emails", "stray", "");
    assert_eventually(broker_count("emails.dead") > 0, PATIENCE_MS);
    assert_troth(bank, "inbox list --dead", 0, "it names no booking");
}

/* ---- The fixture ---- */

static void drop_tables(void)
{
    EACH_SERVER (server) {
        server_reset(server);
        server_run(server, "DROP TABLE IF EXISTS bookings, seats, emails, rooms, payments, history");
    }
    bank_drop_store_tables();
}

static void create_tables(void)
{
    EACH_SERVER (server)
        sandbox_run("sql %s <" SOURCE_DIRECTORY "/examples/booking_%s.sql", server_name(server),
                    server_name(server));
    server_run(ORDERS, text("UPDATE seats SET vacant = %d", STOCK));
    server_run(BILLING, text("UPDATE rooms SET vacant = %d", STOCK));
}

static void delete_queues(void)
{
    static const char *const queues[] = {"emails", "emails.dead", "history", "history.dead"};
    for (size_t i = 0; i < sizeof queues / sizeof queues[0]; i++)
        broker_delete_queue(queues[i]);
}

static int set_up(void **state)
{
    int port;
    bank_set_up(state);
    struct bank *bank = *state;
    drop_tables();
    broker_up();
    delete_queues();
    bank_configure_patterns(bank, text("broker = %s\n", broker_url()));
    assert_int_equal(bank_troth(bank, "init"), 0);
    create_tables();
    bank_run(bank, BUILD_DIRECTORY "/examples/booking declare");

    close(loopback_bind(&port));
    setenv("PAYMENTS_PORT", text("%d", port), 1);
    setenv("APPROVAL_MS", text("%d", APPROVAL_MS), 1);
    bank_open(bank);
    const troth_saga *sagas[] = {define_booking(port, APPROVAL_MS), NULL};
    assert_ok(troth_engine_open(bank->tm, "orders", sagas, &engine, &bank->err));
    bookings = calloc(PLAN_COUNT + (size_t)kills * BOOKINGS_PER_KILL, sizeof *bookings);
    assert_non_null(bookings);
    return 0;
}

static int tear_down(void **state)
{
    bool all_lived = true;
    for (size_t actor = 0; actor < ACTOR_COUNT; actor++)
        all_lived &= kill_actor(actor);
    free(bookings);
    troth_engine_close(engine);
    bank_close(*state);
    delete_queues();
    drop_tables();
    return bank_tear_down(state) != 0 || !all_lived;
}

int main(int argc, char **argv)
{
    kills = argc > 1 ? (unsigned)strtoul(argv[1], NULL, 10) : kills;
    seed = argc > 2 ? (unsigned)strtoul(argv[2], NULL, 10) : seed;
    const struct CMUnitTest tests[] = {cmocka_unit_test_setup_teardown(
        test_every_booking_is_done_or_undone_once_and_heard_in_order_whatever_is_killed, set_up, tear_down)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
