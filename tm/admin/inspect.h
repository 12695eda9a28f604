/* inspect.h - a pass that only looks, with its findings gathered by transaction. */
#ifndef TROTH_TM_ADMIN_INSPECT_H
#define TROTH_TM_ADMIN_INSPECT_H

#include "tm/admin/operator.h"
#include "xa/xid.h"

/* A copy of one of the pass's findings. */
struct note {
    troth_finding_kind kind;
    troth_outcome decision;
    char id[XID_TEXT_SIZE];
    char xid[XID_TEXT_SIZE];
    char resource[TROTH_NAME_SIZE];
    char *message;
};

struct inspection {
    struct recovery recovery;
    struct pass pass;
    struct array notes; /* Sorted by id, so problems, which have none, come first. */
};

/* All that is known of one transaction. It points into the inspection and into itself, so do not copy it. */
struct report {
    troth_transaction transaction;
    troth_branch branches[2 * TROTH_MAX_RESOURCES]; /* Those configured, and those dropped since. */
    troth_outcome outcomes[2 * TROTH_MAX_RESOURCES];
    struct label label;
    char id[XID_TEXT_SIZE];
    struct txid txid; /* Zero if the id is not one of ours. */
};

/* After TROTH_ESTORE the notes still hold what the servers showed. End it whatever this returns. */
troth_result inspection_start(struct inspection *inspection, troth_tm *tm, bool needs_store,
                              troth_error *err);
void inspection_end(struct inspection *inspection);
/* Fill in the next unfinished transaction, or return false. Start with `*index` at 0. */
bool inspection_next(const struct inspection *inspection, size_t *index, struct report *report);
/* `id` is a transaction's, or the XID or name of a prepared branch. */
void inspection_find(const struct inspection *inspection, const char *id, struct report *report);
/* Where a prepared branch was seen. */
const struct visit *inspection_visit(const struct inspection *inspection, const troth_branch *branch);
/* Run and release a statement of the driver's catalog. With XA_OK, `rows` gets its result, unless NULL. */
int visit_run(const struct visit *visit, struct buffer *sql, struct rows *rows);

/* dump.c */
void tell_resolution(const troth_observer *observer, const struct resolution *resolution);

#endif
