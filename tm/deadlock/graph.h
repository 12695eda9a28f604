/*
 * graph.h - joins the waits of several servers, and finds the transactions that must give way.
 *
 * The vertices are server sessions. A path follows waits, and *crosses* from one branch of a posted
 * transaction to another. A transaction gives way if a path leads from one of its branches to another, and
 * crosses only through older transactions. So of each cycle it is the youngest that crosses, whichever
 * process looks, and the oldest transaction never gives way. A cycle that does not cross is left to its
 * server.
 *
 * Where a wait shows no holder, the path *guesses* each transaction that has worked in that database. A cycle
 * of guesses ends the younger transaction, even if it crosses only at the older one.
 */
#ifndef TROTH_TM_DEADLOCK_GRAPH_H
#define TROTH_TM_DEADLOCK_GRAPH_H

#include "tm/base/txid.h"
#include "xa/waits.h"

/* What one resource's server showed. */
struct snapshot {
    const char *resource;
    uint64_t server;
    int64_t taken_ms;
    struct rm_waits waits;
};

struct cycle {
    struct txid victim; /* Its sequence is masked, as in a post. */
    int64_t seen_ms;    /* When the oldest snapshot that shows part of it was taken. */
    bool has_older;     /* It passes through an older transaction. */
    char text[512];     /* Who waits for whom, and where. */
};

/*
 * Add a struct cycle for each transaction of `owner` that must give up its wait in `snapshots[home]`.
 * Snapshots from before `since_ms` are ignored. If memory runs out, it adds fewer.
 */
void graph_find_cycles(const struct snapshot *snapshots, size_t count, size_t home, int64_t since_ms,
                       uint64_t owner, struct array *cycles);

#endif
