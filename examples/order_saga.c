/* An order as a saga: each step commits at once, and a refusal puts back what the earlier ones took. */
#include "shop.h"

static char take_widgets[] =
    "UPDATE stock SET available = available - $1 WHERE item = 'widget' AND available >= $1";
static char return_widgets[] = "UPDATE stock SET available = available + $1 WHERE item = 'widget'";
static char charge[] = "UPDATE wallets, (SELECT 10 * ? AS price) p SET available = available - price"
                       " WHERE id = 1 AND available >= price";
static char refund[] = "UPDATE wallets SET available = available + 10 * ? WHERE id = 1";
static char take_boxes[] =
    "UPDATE stock SET available = available - $1 WHERE item = 'box' AND available >= $1";

static const troth_step_definition steps[] = {
    {.name = "widgets",
     .action = {.transact = change_stock, .context = take_widgets},
     .undo = {.transact = change_stock, .context = return_widgets}},
    {.name = "payment",
     .action = {.call = pay, .context = charge},
     .undo = {.call = undo_payment, .context = refund}},
    /* Nothing can fail after this `transact`, so it needs no undo. */
    {.name = "boxes", .action = {.transact = change_stock, .context = take_boxes}},
};

const troth_saga order_saga = {
    .name = "order-saga",
    .version = 1,
    .steps = steps,
    .step_count = sizeof steps / sizeof steps[0],
    .step_timeout_ms = 2000,
};
