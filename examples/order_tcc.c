/* An order as TCC: stock and money are first held, and then all are spent or all are released. */
#include "shop.h"

#define HOLD(item) \
    "UPDATE stock SET available = available - $1, held = held + $1 WHERE available >= $1 AND item = " item
#define SPEND(item) "UPDATE stock SET held = held - $1 WHERE item = " item
#define RELEASE(item) "UPDATE stock SET available = available + $1, held = held - $1 WHERE item = " item
#define WALLET "UPDATE wallets, (SELECT 10 * ? AS price) p SET "

static char hold_widgets[] = HOLD("'widget'");
static char spend_widgets[] = SPEND("'widget'");
static char release_widgets[] = RELEASE("'widget'");
static char hold_money[] =
    WALLET "available = available - price, held = held + price WHERE id = 1 AND available >= price";
static char spend_money[] = WALLET "held = held - price WHERE id = 1";
static char release_money[] = WALLET "available = available + price, held = held - price WHERE id = 1";
static char hold_boxes[] = HOLD("'box'");
static char spend_boxes[] = SPEND("'box'");
static char release_boxes[] = RELEASE("'box'");

static const troth_step_definition steps[] = {
    {.name = "widgets",
     .action = {.transact = change_stock, .context = hold_widgets},
     .confirm = {.transact = change_stock, .context = spend_widgets},
     .undo = {.transact = change_stock, .context = release_widgets}},
    {.name = "payment",
     .action = {.call = pay, .context = hold_money},
     .confirm = {.call = confirm_payment, .context = spend_money},
     .undo = {.call = undo_payment, .context = release_money}},
    {.name = "boxes",
     .action = {.transact = change_stock, .context = hold_boxes},
     .confirm = {.transact = change_stock, .context = spend_boxes},
     .undo = {.transact = change_stock, .context = release_boxes}},
};

const troth_saga order_tcc = {
    .name = "order-tcc",
    .version = 1,
    .pattern = TROTH_PATTERN_TCC,
    .steps = steps,
    .step_count = sizeof steps / sizeof steps[0],
    .step_timeout_ms = 2000,
};
