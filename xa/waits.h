/*
 * waits.h - who waits for whom on one server, and which of its sessions are parts of one transaction.
 *
 * A server does not know which of its sessions belong with sessions elsewhere. So a process whose
 * transactions are stuck *posts* their names on each server, where the other processes read them. A post
 * lasts only while the statement that makes it runs, so nothing is stored and nothing is left after a crash.
 */
#ifndef TROTH_XA_WAITS_H
#define TROTH_XA_WAITS_H

#include "xa/base/array.h"

#include <stdint.h>
#include <xa.h>

/* What the client knows of a branch, without asking the server. */
struct rm_activity {
    bool has_worked;   /* It has run a statement, so it may hold locks. */
    bool is_busy;      /* A statement that could wait for a lock is under way. */
    unsigned progress; /* It changes with each statement. */
};

enum { MOST_POSTS = 1000, POST_SEQUENCE_MASK = INT32_MAX };

/*
 * From a server that can be read only at set moments: the driver has read nothing, and has waited until
 * shortly before the next one. Ask again at once, with the posts as they are now.
 */
enum { RM_NOT_DUE = 1001 };

/* One branch of a stuck transaction. */
struct rm_post {
    uint64_t owner;
    uint32_t sequence; /* The transaction's, masked. */
    uint32_t since;    /* When its first try began, in Unix seconds. */
    bool has_worked;
    uint32_t connection; /* To make a post: the branch's fence. */
    uint64_t session;    /* In one that was read: the server's number for it, and a hash of its database. */
    uint64_t database;
    unsigned missed_count; /* From how many readings it has been absent since. */
};

enum { UNKNOWN_HOLDER = 0 }; /* It may be any branch in the waiter's database. */

struct rm_wait {
    uint64_t waiter;
    uint64_t holder;
    uint64_t database;
    size_t
        prepared; /* If not 0, the holder is a prepared branch, at this place in that list counting from 1. */
};

struct rm_waits {
    struct array posts; /* Every process's, with each owner's together. */
    struct array waits;
    struct array prepared; /* Of XID. */
};

static inline void rm_waits_release(struct rm_waits *waits)
{
    array_release(&waits->posts);
    array_release(&waits->waits);
    array_release(&waits->prepared);
}

#endif
