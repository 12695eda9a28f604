/*
 * test_chaos [ROUNDS [SEED]] - senders, relays, consumers, the broker and both databases are killed at
 * random, with an outbox on each database. A round is one shuffled deck of faults, so even one has every
 * kind.
 *
 * The seed fixes the deck; what each fault interrupts depends on timing.
 */
#include "tests/messages/broker.h"
#include "tests/messages/chaos.h"
#include "tests/support/child.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

enum role { SENDER, RELAY, SINGLE_CONSUMER, SHARED_CONSUMER };
static const enum role cast[] = {SENDER, SENDER,          SENDER,          RELAY,
                                 RELAY,  SINGLE_CONSUMER, SHARED_CONSUMER, SHARED_CONSUMER};

/* The deck's first cards kill servers; each of the rest kills an actor. */
enum { KILL_ORDERS = ORDERS, KILL_BILLING = BILLING, KILL_BROKER, FIRST_ACTOR_CARD };
enum { ACTOR_COUNT = sizeof cast / sizeof cast[0], DECK_SIZE = FIRST_ACTOR_CARD + 4 * ACTOR_COUNT };
enum { LONGEST_PAUSE_MS = 400, LEAST_TOKENS = 400, PATIENCE_MS = 60000 };

static unsigned long rounds = 1;
static unsigned seed = 1;
static pid_t actors[ACTOR_COUNT];
static struct board *board;

static _Noreturn void relay_live(const struct bank *bank)
{
    dup2(open(text("%s/relay.log", bank->directory), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600),
         STDERR_FILENO);
    execl(BUILD_DIRECTORY "/troth", "troth", "relay", "--timeout", "1s", (char *)NULL);
    _exit(127);
}

static void hire(const struct bank *bank, size_t actor)
{
    unsigned its_seed = (unsigned)rand_r(&seed);
    actors[actor] = child_fork();
    if (actors[actor] > 0)
        return;
    if (cast[actor] == SENDER)
        sender_live(board, its_seed);
    if (cast[actor] == RELAY)
        relay_live(bank);
    consumer_live(cast[actor] == SINGLE_CONSUMER ? QUEUE_SINGLE : QUEUE_SHARED);
}

/* Returns false if it had died by itself. */
static bool dismiss(size_t actor)
{
    int status = actors[actor] > 0 ? child_kill(actors[actor]) : SIGKILL;
    actors[actor] = 0;
    if (status != SIGKILL)
        print_error("an actor in role %d died by itself, with wait status %#x\n", cast[actor],
                    (unsigned)status);
    return status == SIGKILL;
}

static void replace(const struct bank *bank, size_t actor)
{
    assert_true(dismiss(actor));
    hire(bank, actor);
}

/* An actor dies during each outage too, taking with it what it knew. */
static void play(const struct bank *bank, size_t card)
{
    size_t bystander = (size_t)rand_r(&seed) % ACTOR_COUNT;
    if (card >= FIRST_ACTOR_CARD) {
        replace(bank, card % ACTOR_COUNT);
    } else if (card == KILL_BROKER) {
        broker_kill();
        replace(bank, bystander);
        broker_start();
    } else {
        server_kill((enum server)card);
        replace(bank, bystander);
        server_start((enum server)card);
    }
}

static void play_round(const struct bank *bank)
{
    size_t deck[DECK_SIZE] = {0};
    for (size_t card = 1; card < DECK_SIZE; card++) {
        size_t place = (size_t)rand_r(&seed) % (card + 1);
        deck[card] = deck[place];
        deck[place] = card;
    }
    for (size_t i = 0; i < DECK_SIZE; i++) {
        test_sleep_ms(rand_r(&seed) % LONGEST_PAUSE_MS);
        play(bank, deck[i]);
    }
}

static void drop_tables(void)
{
    EACH_SERVER (server) {
        server_reset(server);
        server_run(server, "DROP TABLE IF EXISTS chaos_keys, chaos_sent, chaos_effects");
    }
    bank_drop_store_tables();
}

static void create_tables(enum server server)
{
    server_run(server, "CREATE TABLE chaos_keys (k int PRIMARY KEY, place int)");
    server_run(server, "CREATE TABLE chaos_sent (token int PRIMARY KEY)");
    server_run(server, "CREATE TABLE chaos_effects (queue int, token int, k int, place int, turn serial)");
    for (int key = 0; key < KEYS_PER_OUTBOX; key++)
        server_run(server,
                   text("INSERT INTO chaos_keys VALUES (%d, 0)", (int)server * KEYS_PER_OUTBOX + key));
}

static int set_up(void **state)
{
    bank_set_up(state);
    struct bank *bank = *state;
    drop_tables();
    broker_up();
    bank_configure_patterns(bank, text("broker = %s\n", broker_url()));
    assert_int_equal(bank_troth(bank, "init"), 0);
    create_tables(ORDERS);
    create_tables(BILLING);
    for (enum queue queue = 0; queue < QUEUE_COUNT; queue++)
        broker_declare(queue_names[queue], "chaos", "#");
    board = shared_memory(sizeof *board);
    return 0;
}

static int tear_down(void **state)
{
    bool all_lived = true;
    for (size_t actor = 0; actor < ACTOR_COUNT; actor++)
        all_lived &= dismiss(actor);
    bank_close(*state);
    drop_tables();
    return bank_tear_down(state) != 0 || !all_lived;
}

static void test_what_commits_goes_out_in_order_and_takes_effect_once_whatever_is_killed(void **state)
{
    struct bank *bank = *state;
    print_message("%lu rounds of %d faults, seed %u\n", rounds, DECK_SIZE, seed);
    for (size_t actor = 0; actor < ACTOR_COUNT; actor++)
        hire(bank, actor);
    for (unsigned long round = 0; round < rounds; round++)
        play_round(bank);
    assert_eventually(board->token_count >= LEAST_TOKENS, PATIENCE_MS);
    for (size_t actor = 0; actor < ACTOR_COUNT; actor++)
        assert_true(cast[actor] != SENDER || dismiss(actor));
    bank_open(bank);
    audit(bank, board);
}

int main(int argc, char **argv)
{
    rounds = argc > 1 ? strtoul(argv[1], NULL, 10) : rounds;
    seed = argc > 2 ? (unsigned)strtoul(argv[2], NULL, 10) : seed;
    const struct CMUnitTest tests[] = {cmocka_unit_test_setup_teardown(
        test_what_commits_goes_out_in_order_and_takes_effect_once_whatever_is_killed, set_up, tear_down)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
