/* The booking's steps. Each change to a database commits together with the event that tells of it. */
#include "booking.h"

#include <stdio.h>
#include <string.h>

static troth_answer change(troth_step *step, troth_session *session, const char *resource, const char *sql,
                           const char *const *values, const char *event)
{
    troth_error err;
    troth_answer answer = change_row(session, resource, sql, values, &err);
    if (answer != TROTH_DONE)
        return troth_step_explain(step, answer, answer == TROTH_REFUSED ? "none is left" : err.message);

    /* All the events go through one outbox, because an ordering key holds only within one. */
    troth_message message = {
        .exchange = "travel", .routing_key = event, .ordering_key = troth_step_key(step)};
    if (troth_outbox_send(session, "orders", &message, &err) != TROTH_OK)
        return troth_step_explain(step, TROTH_AGAIN, err.message);
    return TROTH_DONE;
}

/* ---- The booking's own row ---- */

static troth_answer place(troth_step *step, troth_session *session, void *unused)
{
    (void)unused;
    return change(step, session, "orders", "INSERT INTO bookings (id, state) VALUES ($1, 'placed')",
                  (const char *[]){troth_step_key(step), NULL}, "placed");
}

static troth_answer cancel(troth_step *step, troth_session *session, void *unused)
{
    (void)unused;
    return change(step, session, "orders", "UPDATE bookings SET state = 'cancelled' WHERE id = $1",
                  (const char *[]){troth_step_key(step), NULL}, "cancelled");
}

/* The wait ends with any signal, so this step reads what the manager said. */
static troth_answer confirm(troth_step *step, troth_session *session, void *unused)
{
    (void)unused;
    const char *approval = troth_step_result(step, "approval", NULL);
    if (approval == NULL || strcmp(approval, "yes") != 0)
        return troth_step_explain(step, TROTH_REFUSED, "the manager did not say yes");
    return change(
        step, session, "orders", "UPDATE bookings SET state = 'confirmed', receipt = $2 WHERE id = $1",
        (const char *[]){troth_step_key(step), troth_step_result(step, "payment", NULL), NULL}, "confirmed");
}

/* ---- Seats are in PostgreSQL, and rooms in MySQL ---- */

static struct stock_change {
    const char *resource, *sql, *event;
} hold_seat = {"orders", "UPDATE seats SET vacant = vacant - 1 WHERE vacant > 0", "seat.held"},
  release_seat = {"orders", "UPDATE seats SET vacant = vacant + 1", "seat.released"},
  hold_room = {"billing", "UPDATE rooms SET vacant = vacant - 1 WHERE vacant > 0", "room.held"},
  release_room = {"billing", "UPDATE rooms SET vacant = vacant + 1", "room.released"};

static troth_answer change_stock(troth_step *step, troth_session *session, void *context)
{
    const struct stock_change *stock = context;
    return change(step, session, stock->resource, stock->sql, (const char *[]){NULL}, stock->event);
}

/* ---- The definition ---- */

static char payments_url[64];

static const troth_step_definition steps[] = {
    {.name = "place", .action.transact = place, .undo.transact = cancel},
    {.name = "seat",
     .action = {.transact = change_stock, .context = &hold_seat},
     .undo = {.transact = change_stock, .context = &release_seat}},
    {.name = "room",
     .action = {.transact = change_stock, .context = &hold_room},
     .undo = {.transact = change_stock, .context = &release_room}},
    {.name = "payment", .action.url = payments_url, .undo.url = payments_url},
    {.name = "approval"},
    {.name = "confirm", .action.transact = confirm},
};

static const int declined[] = {402, 0};
static const troth_http_options charge = {.refusing = declined};

enum { PAYMENT, APPROVAL };
static troth_step_options options[] = {
    [PAYMENT] = {.step = "payment", .action_http = &charge},
    [APPROVAL] = {.step = "approval", .wait.signal = true},
};

static const troth_saga booking = {
    .name = "booking",
    .version = 1,
    .steps = steps,
    .step_count = sizeof steps / sizeof steps[0],
    .options = options,
    .option_count = sizeof options / sizeof options[0],
    .content_type = "text/plain",
    .step_timeout_ms = 2000,
    .retries.longest_pause_ms = 500,
};

const troth_saga *define_booking(int payments_port, int64_t approval_ms)
{
    snprintf(payments_url, sizeof payments_url, "http://127.0.0.1:%d/payments", payments_port);
    options[APPROVAL].wait.for_ms = approval_ms;
    return &booking;
}
