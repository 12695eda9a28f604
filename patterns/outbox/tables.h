/*
 * tables.h - the outbox's tables.
 *
 * troth_outbox holds the messages. A key's are numbered in commit order, because a sender takes its number
 * while it holds the key's row in troth_outbox_locks. There are a fixed number of those, so that one
 * statement can both lock and insert.
 *
 * troth_outbox_lanes is what relays claim. All of a key's messages are in one lane.
 *
 * troth_staged holds messages whose work may or may not commit. They get a number when they are released.
 *
 * A new message is fresh: its due_at is 0. One that has to wait is set aside, with a later due_at or none, so
 * that no relay reads it meanwhile; its ordering key is copied to aside_key, where later ones look for it.
 * Those set aside are always the earliest of their key.
 */
#ifndef TROTH_PATTERNS_OUTBOX_TABLES_H
#define TROTH_PATTERNS_OUTBOX_TABLES_H

#include "patterns/database.h"

/* Part of the format, as is the hash of a key. */
#define OUTBOX_LANES 4
#define OUTBOX_LOCKS 4096

/* The column `state` holds a troth_outbox_state, or else "dropped", which the next relay deletes unsent. */
#define STATE_WAITING "0"
#define STATE_HELD "1"
#define STATE_PARKED "2"
#define STATE_DROPPED "4"
enum { OUTBOX_DROPPED = 4 };

#define DUE_AT_ONCE "1" /* For one that was set aside. */

/* What troth_outbox and troth_staged share. content.h describes `content`. */
#define MESSAGE_COLUMNS "id, exchange, routing_key, ordering_key, content, body_size, lane, delay_ms"

#endif
