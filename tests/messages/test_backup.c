/*
 * The steps of "Backup and restore" in docs/operations.md, with real dumps and a real broker.
 *
 * An order is a saga. It charges an HTTP participant, which works under the barrier, and then records the
 * order and sends a message, from which an inbox makes an invoice. Every tenth has one ordering key, which
 * the first holds as a dead letter.
 */
#include "tests/messages/broker.h"
#include "tests/support/bank.h"
#include "tests/support/endpoint.h"

#include <stdio.h>
#include <stdlib.h>
#include <troth/patterns.h>

#define QUEUE "backup-invoices"

enum { PATIENCE_MS = 60000, QUEUED = 50, BAD_ORDER = 1, SLOW_ORDER = 2 };

static struct {
    troth_engine *engine;
    troth_relay *relay;
    troth_inbox *inbox;
    bool is_fixed; /* Until then, one order is refused an invoice and another must wait for its own. */
} app;

/* It has a database of its own, in which a row of `charges` has no key that would hide a second one. */
static struct {
    troth_tm *tm;
    _Atomic bool loses_replies;
    char url[64];
} participant;

struct charge {
    const struct http_request *request;
    troth_phase phase;
};

static troth_answer charge_or_refund(troth_session *session, void *context)
{
    const struct charge *charge = context;
    const char *id = http_header(charge->request, "Troth-Id");
    const char *sql = charge->phase == TROTH_PHASE_UNDO
                          ? text("DELETE FROM charges WHERE id = '%s'", id)
                          : text("INSERT INTO charges VALUES (%s, '%s')", charge->request->body, id);
    return pq_run(troth_pq(session, "payments"), sql) ? TROTH_DONE : TROTH_AGAIN;
}

static struct http_reply serve(const struct http_request *request)
{
    struct charge charge = {.request = request};
    troth_session *session;
    if (!troth_phase_parse(http_header(request, "Troth-Phase"), &charge.phase) ||
        troth_session_borrow(participant.tm, PATIENCE_MS, &session, NULL) != TROTH_OK)
        return (struct http_reply){.status = 503, .body = ""};
    troth_answer answer = troth_barrier_run(session, "payments", http_header(request, "Troth-Id"),
                                            charge.phase, NULL, charge_or_refund, &charge, NULL);
    troth_session_close(session);
    return (struct http_reply){.status = answer == TROTH_DONE && !participant.loses_replies ? 200 : 503,
                               .body = ""};
}

static troth_answer record_order(troth_step *step, troth_session *session, void *context)
{
    const char *number = troth_step_key(step);
    (void)context;
    troth_message placed = {.exchange = "backup",
                            .routing_key = "placed",
                            .ordering_key =
                                strtol(number, NULL, 10) % 10 == BAD_ORDER ? "one customer" : NULL,
                            .body = number,
                            .size = strlen(number)};
    return session_run(session, ORDERS, text("INSERT INTO backup_orders VALUES (%s)", number)) &&
                   troth_outbox_send(session, "orders", &placed, NULL) == TROTH_OK
               ? TROTH_DONE
               : TROTH_AGAIN;
}

static troth_answer make_invoice(troth_session *session, const troth_message *message, void *context)
{
    long number = strtol(message->body, NULL, 10);
    (void)context;
    if (!app.is_fixed && (number == BAD_ORDER || number == SLOW_ORDER))
        return number == BAD_ORDER ? TROTH_REFUSED : TROTH_AGAIN;
    if (strcmp(message->exchange, "backup") != 0 || strcmp(message->routing_key, "placed") != 0)
        return TROTH_REFUSED;
    return session_run(session, BILLING, text("INSERT INTO backup_invoices VALUES (%ld)", number))
               ? TROTH_DONE
               : TROTH_AGAIN;
}

static void start_application(struct bank *bank)
{
    static const troth_step_definition steps[] = {
        {.name = "pay", .action.url = participant.url, .undo.url = participant.url},
        {.name = "record", .action.transact = record_order}};
    static const troth_saga saga = {
        .name = "order", .version = 1, .steps = steps, .step_count = 2, .retries = {.first_pause_ms = 500}};
    troth_inbox_options options = {
        .resource = "billing",
        .queue = QUEUE,
        .handle = make_invoice,
        .retries = {.attempts = 1000, .first_pause_ms = 200, .longest_pause_ms = 200}};
    bank_open(bank);
    assert_ok(troth_inbox_open(bank->tm, &options, &app.inbox, &bank->err));
    assert_ok(troth_inbox_declare(app.inbox, &(troth_binding){"backup", "#", NULL}, 1, &bank->err));
    assert_ok(troth_relay_open(bank->tm, "orders", NULL, &app.relay, &bank->err));
    assert_ok(
        troth_engine_open(bank->tm, "orders", (const troth_saga *[]){&saga, NULL}, &app.engine, &bank->err));
}

static void stop_application(struct bank *bank)
{
    troth_engine_close(app.engine);
    troth_relay_close(app.relay);
    troth_inbox_close(app.inbox);
    bank_close(bank);
    assert_troth(bank, "recover", 0, "");
}

static void place_orders(struct bank *bank, int first, int last)
{
    for (int number = first; number <= last; number++) {
        const char *key = text("%d", number);
        char payload[16];
        snprintf(payload, sizeof payload, "%s", key);
        assert_ok(troth_saga_run(app.engine, bank->session, "order", payload, payload, strlen(payload),
                                 &(troth_saga_state){0}, &bank->err));
    }
}

static bool relay_is_idle(struct bank *bank)
{
    assert_ok(troth_relay_work(app.relay, bank->session, 0, NULL, &bank->err));
    return server_number(ORDERS, "SELECT count(*) FROM troth_outbox") == 0;
}

static bool has_invoices(struct bank *bank, int count)
{
    assert_ok(troth_engine_work(app.engine, bank->session, 0, NULL, &bank->err));
    (void)relay_is_idle(bank);
    for (bool worked = true; worked;)
        assert_ok(troth_inbox_work(app.inbox, bank->session, 10, &worked, &bank->err));
    return server_number(BILLING, "SELECT count(*) FROM backup_invoices") >= count;
}

static const char *payments_url(void)
{
    return server_url_at(ORDERS, server_port(ORDERS), "backup_payments");
}

static const char *billing_login(void)
{
    return text("--no-defaults -h 127.0.0.1 -P %d -u troth -p%s billing", server_port(BILLING),
                sandbox_password());
}

static void open_participant(struct bank *bank)
{
    troth_config *config;
    const char *path = text("%s/payments.ini", bank->directory);
    write_file(path, text("[troth]\nname = payments\ndecisions = resource:payments\n"
                          "[resource payments]\nurl = %s\npatterns = true\n",
                          payments_url()));
    assert_int_equal(bank_troth(bank, text("-c '%s' init", path)), 0);
    assert_ok(troth_config_load(text("%s/payments.ini", bank->directory), &config, &bank->err));
    assert_ok(troth_open_config(config, &participant.tm, &bank->err));
    troth_config_free(config);
}

static void drop_tables(void)
{
    bank_drop_store_tables();
    server_run(ORDERS, "DROP TABLE IF EXISTS backup_orders");
    server_run(BILLING, "DROP TABLE IF EXISTS backup_invoices");
}

static int set_up(void **state)
{
    bank_set_up(state);
    struct bank *bank = *state;
    drop_tables();
    server_run(ORDERS, "CREATE TABLE backup_orders (number int)");
    server_run(BILLING, "CREATE TABLE backup_invoices (number int)");
    server_run(ORDERS, "DROP DATABASE IF EXISTS backup_payments WITH (FORCE)");
    server_run(ORDERS, "CREATE DATABASE backup_payments");
    bank_run(bank, text("psql -Xq '%s' -c 'CREATE TABLE charges (number int, id text)'", payments_url()));
    open_participant(bank);
    snprintf(participant.url, sizeof participant.url, "http://127.0.0.1:%d/pay", endpoint_start(serve, NULL));
    broker_up();
    broker_delete_queue(QUEUE);
    broker_delete_queue(QUEUE ".dead");
    bank_configure_patterns(bank, text("broker = %s\n", broker_url()));
    app.is_fixed = false;
    return bank_troth(bank, "init");
}

static int tear_down(void **state)
{
    endpoint_stop();
    troth_close(participant.tm);
    bank_close(*state);
    server_run(ORDERS, "DROP DATABASE backup_payments WITH (FORCE)");
    drop_tables();
    return bank_tear_down(state);
}

enum { LAST_SAVED = 5 + QUEUED + 2, LAST_LOST = LAST_SAVED + 6, HELD = 5 };

/* Leave a dead letter, a retry, a full queue, a message in the outbox, and a run whose reply was lost. */
static void leave_work_everywhere(struct bank *bank)
{
    start_application(bank);
    place_orders(bank, 1, 5);
    assert_eventually(has_invoices(bank, 3) && broker_count(QUEUE ".dead") == 1, PATIENCE_MS);
    assert_troth(bank, text("inbox save '%s/queues'", bank->directory), 3, "has a consumer");
    stop_application(bank);

    start_application(bank);
    place_orders(bank, 6, 5 + QUEUED);
    assert_eventually(relay_is_idle(bank), PATIENCE_MS);
    place_orders(bank, LAST_SAVED - 1, LAST_SAVED - 1);
    participant.loses_replies = true;
    place_orders(bank, LAST_SAVED, LAST_SAVED);
    participant.loses_replies = false;
    stop_application(bank);
}

static void back_up(struct bank *bank)
{
    assert_troth(bank, text("inbox save '%s/queues'", bank->directory), 0, "Messages saved: 51.");
    bank_run(bank, text("%s --clean '%s' >orders.sql", server_pg_dump(), server_url(ORDERS)));
    bank_run(bank, text("mariadb-dump %s >billing.sql", billing_login()));
    bank_run(bank, text("%s --clean -t charges -t 'troth_barrier*' -t troth_horizons '%s' >payments.sql",
                        server_pg_dump(), payments_url()));
}

/* All that was saved finishes. Of the later orders, some are invoiced and some are still in the queue. */
static void go_on_after_the_backup(struct bank *bank)
{
    app.is_fixed = true;
    start_application(bank);
    assert_troth(bank, "inbox replay --all", 0, "1 dead letter");
    place_orders(bank, LAST_SAVED + 1, LAST_SAVED + 3);
    assert_eventually(has_invoices(bank, LAST_SAVED + 3), PATIENCE_MS);
    place_orders(bank, LAST_SAVED + 4, LAST_LOST);
    assert_eventually(relay_is_idle(bank), PATIENCE_MS);
    stop_application(bank);
}

static void restore_application(struct bank *bank)
{
    bank_run(bank, text("psql -Xq -v ON_ERROR_STOP=1 '%s' <orders.sql", server_url(ORDERS)));
    bank_run(bank, text("mariadb %s <billing.sql", billing_login()));
    assert_troth(bank, text("inbox restore '%s/queues' --yes", bank->directory), 0, "Messages restored: 51.");
    assert_troth(bank, "recover", 0, "");
}

static void finish_saved_work(struct bank *bank)
{
    start_application(bank);
    assert_eventually(has_invoices(bank, LAST_SAVED - 1 - HELD), PATIENCE_MS);
    assert_int_equal(server_number(BILLING, "SELECT count(*) FROM backup_invoices WHERE number % 10 = 1"), 0);
    assert_troth(bank, "inbox replay --all", 0, "1 dead letter");
    assert_eventually(has_invoices(bank, LAST_SAVED), PATIENCE_MS);
    stop_application(bank);
}

/* Each saved order has one invoice and one charge, and there are no others. */
static void audit(struct bank *bank)
{
    bank_run(bank, text("seq %d >expected", LAST_SAVED));
    bank_run(bank, text("psql -XAt '%s' -c 'SELECT number FROM backup_orders ORDER BY 1' | diff expected -",
                        server_url(ORDERS)));
    bank_run(bank, text("mariadb %s -Ne 'SELECT number FROM backup_invoices ORDER BY 1' | diff expected -",
                        billing_login()));
    bank_run(bank, text("psql -XAt '%s' -c 'SELECT number FROM charges ORDER BY 1' | diff expected -",
                        payments_url()));
    assert_int_equal(bank_troth(bank, "status"), 0);
    assert_string_equal(bank->shell.output, "Nothing is in doubt.\n");
}

/* The participant's ids whose runs were lost or undone get an undo. */
static void undo_what_the_participant_kept(struct bank *bank)
{
    bank_run(bank, text("psql -XAt '%s' -c 'SELECT id FROM troth_runs WHERE state <> 4' | sed 's/$/-/' >kept",
                        server_url(ORDERS)));
    bank_run(
        bank,
        text("psql -XAt '%s' -c 'SELECT id FROM charges' | grep -vFf kept | while read -r id; do"
             " curl -fsS --noproxy '*' -d '' -H \"Troth-Id: $id\" -H 'Troth-Phase: undo' '%s' || exit; done",
             payments_url(), participant.url));
}

static void test_the_books_balance_after_a_restore(void **state)
{
    struct bank *bank = *state;
    leave_work_everywhere(bank);
    back_up(bank);
    go_on_after_the_backup(bank);

    bank_run(bank, "head -c -1 queues >short; cp queues changed;"
                   " printf '!' | dd of=changed bs=1 seek=100 conv=notrunc");
    assert_troth(bank, text("inbox restore '%s/short' --yes", bank->directory), 2, "damaged or cut short");
    assert_troth(bank, text("inbox restore '%s/changed' --yes", bank->directory), 2, "damaged or cut short");
    assert_troth(bank, text("inbox save '%s/queues'", bank->directory), 2, "File exists");
    assert_eventually(broker_count(QUEUE) == 3, PATIENCE_MS);

    /* First the participant keeps all that it did, and the broker has messages of orders that are lost. */
    restore_application(bank);
    finish_saved_work(bank);
    undo_what_the_participant_kept(bank);
    audit(bank);

    /* Then the participant is restored too, and the broker has lost its queues. */
    broker_delete_queue(QUEUE);
    broker_delete_queue(QUEUE ".dead");
    troth_close(participant.tm);
    bank_run(bank, text("psql -Xq -v ON_ERROR_STOP=1 '%s' <payments.sql", payments_url()));
    open_participant(bank);
    restore_application(bank);
    finish_saved_work(bank);
    audit(bank);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(test_the_books_balance_after_a_restore, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
