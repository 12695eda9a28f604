#include "patterns/barrier/tables.h"

#include "patterns/id.h"
#include "patterns/schema.h"

#define KEEP_DAYS "30"

/* clang-format off */
static const char *const creations[] = {
    ("CREATE TABLE IF NOT EXISTS troth_barrier_calls (\n"
     "    id {name} NOT NULL,\n"
     "    service {name} NOT NULL,\n"
     "    caller {name} NOT NULL,\n"
     "    issued_s bigint NOT NULL,\n"
     "    mark smallint NOT NULL,\n"
     "    calls bigint NOT NULL DEFAULT 1,\n"
     "    last_commit {name},\n"
     "    result {blob},\n"
     "    PRIMARY KEY (id, service)"
     "{inline_index troth_barrier_calls_age (caller, issued_s)}\n"
     ") {busy_table}"),
    "{create_index troth_barrier_calls_age ON troth_barrier_calls (caller, issued_s)}",
    ("CREATE TABLE IF NOT EXISTS troth_barrier (\n"
     "    id {name} PRIMARY KEY,\n"
     "    issued_s bigint NOT NULL,\n"
     "    mark smallint NOT NULL,\n"
     "    calls bigint NOT NULL DEFAULT 1,\n"
     "    last_commit {name}\n"
     ") {busy_table}"),
    ("CREATE TABLE IF NOT EXISTS troth_horizons (\n"
     "    stripe smallint PRIMARY KEY,\n"
     "    horizon_s bigint NOT NULL DEFAULT 0,\n"
     "    keep_days int NOT NULL DEFAULT " KEEP_DAYS " CHECK (keep_days > 0)\n"
     ") {busy_table}"),
    /* A copy that was deleted comes back no lower than what has been pruned. */
    ("{insert_new} INTO troth_horizons (stripe, horizon_s, keep_days)\n" COUNT_TO(NUMBER_TEXT(STRIPES))
     "    SELECT n + 1, COALESCE(horizon,\n"
     "        (SELECT max(oldest) FROM (SELECT min(issued_s) AS oldest FROM troth_barrier_calls GROUP BY caller) c),\n"
     "        (SELECT min(issued_s) FROM troth_barrier), 0), COALESCE(days, " KEEP_DAYS ")\n"
     "    FROM s CROSS JOIN (SELECT max(horizon_s) AS horizon, max(keep_days) AS days FROM troth_horizons) kept\n"
     "    WHERE n + 1 NOT IN (SELECT stripe FROM troth_horizons) {if_absent}"),
    ("CREATE TABLE IF NOT EXISTS troth_barrier_callers (\n"
     "    caller {name} PRIMARY KEY,\n"
     "    ended_before_s bigint NOT NULL\n"
     ") {busy_table}"),
    ("{insert_new} INTO troth_barrier_callers (caller, ended_before_s)\n"
     "    SELECT '" NO_CALLER "', max(horizon_s) FROM troth_horizons {if_absent}"),
    ("CREATE TABLE IF NOT EXISTS troth_barrier_upgrade (\n"
     "    from_version int PRIMARY KEY,\n"
     "    shared_before_s bigint NOT NULL\n"
     ") {busy_table}"),
    /* The extra day is for ids that are not committed yet, and come from a host whose clock is ahead. */
    ("INSERT INTO troth_barrier_upgrade (from_version, shared_before_s)\n"
     "    SELECT 1, 86400 + GREATEST(floor({now} / 1000),\n"
     "        (SELECT COALESCE(max(issued_s), 0) FROM troth_barrier))\n"
     "    FROM troth_formats WHERE name = 'barrier' AND version = 1\n"
     "    {or_update from_version|shared_before_s = {proposed shared_before_s}}"),
    NULL,
};
/* clang-format on */

const struct schema barrier_schema = {
    .name = "barrier",
    .version = 2,
    .tables =
        "troth_barrier, troth_barrier_calls, troth_barrier_callers, troth_barrier_upgrade, troth_horizons",
    .creations = creations,
    .fixed = {{"troth_horizons", STRIPES}, {"troth_barrier_callers", 1}},
};
