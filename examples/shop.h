/*
 * What the two order examples share. Stock is in PostgreSQL, and money in MySQL:
 *
 *   orders:   stock (item, available, held), with the items 'widget' and 'box'
 *   billing:  wallets (id, available, held), with the customer's as 1
 *
 * An order's payload is its quantity. Each widget needs a box, and costs 10.
 */
#ifndef SHOP_H
#define SHOP_H

#include <troth/patterns.h>

extern const troth_saga order_saga;
extern const troth_saga order_tcc;

/* The payment service's own session. In a real shop that is another program, with no XA. */
extern troth_session *payments_session;

/* Each of these runs `sql` with the quantity as its parameter, and refuses if no row matches. */

/* A `transact`: in the engine's transaction, so exactly once. */
troth_answer change_stock(troth_step *step, troth_session *session, void *sql);

/* `call`s: in the payment service's transaction. They may come twice or late, so they pass the barrier. */
troth_answer pay(troth_step *step, void *sql);
troth_answer confirm_payment(troth_step *step, void *sql);
troth_answer undo_payment(troth_step *step, void *sql);

#endif
