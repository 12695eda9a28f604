/*
 * A travel booking, from end to end. `scripts/demo booking` runs it.
 *
 *   booking_saga.c       holds a seat and a room, takes the payment, and waits for a manager's approval
 *   booking_payments.c   an unreliable HTTP service that charges and refunds, behind the barrier
 *   booking_inboxes.c    two services that hear each booking's events, once each and in order
 *   booking.c            the commands that start each of them
 *
 * The tables are in booking_orders.sql, for PostgreSQL, and booking_billing.sql, for MySQL. Both resources
 * need `patterns = true`, and the configuration needs a `broker`.
 */
#ifndef BOOKING_H
#define BOOKING_H

#include <troth/patterns.h>

enum { CARD_LIMIT = 1000 }; /* A higher price is declined. */

/* A run's key names the booking, and its payload is the price. */
const troth_saga *define_booking(int payments_port, int64_t approval_ms);

/* Serve on loopback until the process is killed. It returns only if it cannot listen. */
void serve_payments(troth_tm *tm, int port);

troth_result declare_inboxes(troth_tm *tm, troth_error *err);
/* Consume the queue "emails" or "history" until the process is killed. It returns only if it cannot begin. */
troth_result serve_inbox(troth_tm *tm, troth_session *session, const char *queue, troth_error *err);

/* Run a statement in the open transaction, and refuse if it matches no row. `values` ends with NULL. */
troth_answer change_row(troth_session *session, const char *resource, const char *sql,
                        const char *const *values, troth_error *err);

/* Report an error of a loop that loses nothing by going on, and pause. */
void log_and_pause(const troth_error *err);

#endif
