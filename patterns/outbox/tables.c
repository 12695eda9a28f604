#include "patterns/outbox/tables.h"

#include "patterns/schema.h"

#define MESSAGE_DEFINITIONS                     \
    "    id {key} NOT NULL,\n"                  \
    "    exchange {key} NOT NULL,\n"            \
    "    routing_key {key} NOT NULL,\n"         \
    "    ordering_key {key} NOT NULL,\n"        \
    "    content {blob} NOT NULL,\n"            \
    "    body_size int NOT NULL,\n"             \
    "    lane smallint NOT NULL,\n"             \
    "    delay_ms bigint NOT NULL,\n"           \
    "    sent_at bigint NOT NULL,\n"            \
    "    due_at bigint,\n"                      \
    "    attempts bigint NOT NULL DEFAULT 0,\n" \
    "    error {blob},\n"

_Static_assert(OUTBOX_LOCKS == 64 * 64, "the locks are made as a square, since MySQL limits recursion");

/* clang-format off */
static const char *const creations[] = {
    ("CREATE TABLE IF NOT EXISTS troth_outbox (\n" MESSAGE_DEFINITIONS
     "    state smallint NOT NULL DEFAULT 0,\n"
     "    aside_key {key},\n"
     "    seq {serial} PRIMARY KEY"
     "{inline_index troth_outbox_due (lane, due_at, seq)}"
     "{inline_index troth_outbox_aside (aside_key, seq)}\n"
     ") {busy_table}"),
    "{create_index troth_outbox_due ON troth_outbox (lane, due_at, seq)}",
    "{create_index troth_outbox_aside ON troth_outbox (aside_key, seq)\n    WHERE aside_key IS NOT NULL}",
    ("CREATE TABLE IF NOT EXISTS troth_staged (\n" MESSAGE_DEFINITIONS
     "    stripe int,\n"
     "    queue {name} NOT NULL,\n"
     "    epoch bigint NOT NULL DEFAULT 0,\n"
     "    barrier_id {name} PRIMARY KEY"
     "{inline_index troth_staged_due (queue, due_at)}\n"
     ") {busy_table}"),
    "{create_index troth_staged_due ON troth_staged (queue, due_at)}",
    ("CREATE TABLE IF NOT EXISTS troth_outbox_locks (\n"
     "    stripe int PRIMARY KEY,\n"
     "    turns bigint NOT NULL DEFAULT 0\n"
     ") {busy_table}"),
    ("{insert_new} INTO troth_outbox_locks (stripe)\n" COUNT_TO("64")
     "    SELECT a.n * 64 + b.n FROM s a CROSS JOIN s b\n"
     "    WHERE a.n * 64 + b.n NOT IN (SELECT stripe FROM troth_outbox_locks) {if_absent}"),
    ("CREATE TABLE IF NOT EXISTS troth_outbox_lanes (\n"
     "    queue {name} PRIMARY KEY,\n"
     "    lane smallint NOT NULL,\n"
     "    due_at bigint NOT NULL DEFAULT 0,\n"
     "    epoch bigint NOT NULL DEFAULT 0,\n"
     "    attempts bigint NOT NULL DEFAULT 0\n"
     ") {busy_table}"),
    ("{insert_new} INTO troth_outbox_lanes (queue, lane)\n" COUNT_TO(NUMBER_TEXT(OUTBOX_LANES))
     "    SELECT concat(n), n FROM s WHERE n NOT IN (SELECT lane FROM troth_outbox_lanes) {if_absent}"),
    NULL,
};
/* clang-format on */

const struct schema outbox_schema = {
    .name = "outbox",
    .version = 1,
    .tables = "troth_outbox, troth_outbox_lanes, troth_outbox_locks, troth_staged",
    .creations = creations,
    .fixed = {{"troth_outbox_lanes", OUTBOX_LANES}, {"troth_outbox_locks", OUTBOX_LOCKS}},
};
