/* drops.h - troth_inbox_drops, the audit record of each dead letter that an operator dropped. */
#ifndef TROTH_PATTERNS_INBOX_DROPS_H
#define TROTH_PATTERNS_INBOX_DROPS_H

#include "patterns/database.h"

#define CREATE_INBOX_DROPS                             \
    "CREATE TABLE IF NOT EXISTS troth_inbox_drops (\n" \
    "    seq {serial} PRIMARY KEY,\n"                  \
    "    dropped_at bigint NOT NULL,\n"                \
    "    id {key} NOT NULL,\n"                         \
    "    host {blob} NOT NULL,\n"                      \
    "    who {blob} NOT NULL,\n"                       \
    "    detail {blob} NOT NULL\n"                     \
    ") {busy_table}"

/* In the open transaction. */
troth_result drops_record(struct db *db, const troth_inbox_info *dead_letter, const char *user,
                          troth_error *err);

#endif
