/*
 * registry.h - a small transactional map that every host can reach: tables in a database, or etcd.
 *
 * The store in this directory keeps decisions in one, and holds all of the protocol. A registry knows only:
 *
 *   entries    bytes under a key;
 *   leases     entries that a write can be made conditional on. Safety rests on these alone, and they never
 *              expire by themselves;
 *   presence   a hint that an owner is still running, which only chooses when its lease is taken away.
 *
 * One thread calls a registry at a time, except for `draft`.
 */
#ifndef TROTH_TM_STORE_SHARED_REGISTRY_H
#define TROTH_TM_STORE_SHARED_REGISTRY_H

#include "tm/base/api.h"
#include "xa/base/array.h"
#include "xa/base/buffer.h"
#include "xa/base/fault.h"
#include "xa/password.h"

#include <stdatomic.h>

enum {
    REGISTRY_ABI = 3,
    REGISTRY_FORMAT = 2, /* Of the keys and bodies. A registry records it, and refuses a newer one. */
    MOST_CHANGES = 100,  /* In one write. */
    /* An owner is absent at once when it is killed, and by default this long after it falls silent. */
    PRESENCE_S = 6,
    MEMBER_BODY_SIZE = 16,
};

/* These values are stored. Where no serial is given it is 0. */
enum entry_kind {
    ENTRY_FORMAT = 'V',    /* The format as one digit, a space, and an id of the registry's own. */
    ENTRY_LEASE = 'L',     /* Empty. */
    ENTRY_MEMBER = 'A',    /* Until the owner has closed or been settled: identity(8) application(8). */
    ENTRY_WATERMARK = 'K', /* Empty, and kept as long. The serial is the watermark: see continuity.c. */
    ENTRY_OWNER = 'O',     /* The next eight each hold one record of tm/store/record.h. */
    ENTRY_HISTORY = 'H',   /* New in format 2. The serial is its version. */
    ENTRY_DECISION = 'D',  /* The serial is the transaction's number, here and in outcomes. */
    ENTRY_SETTLED = 'R',   /* Each rank of outcome has its own kind, so none overwrites a higher. */
    ENTRY_MIXED = 'X',
    ENTRY_FORGOTTEN = 'F',
    ENTRY_MOVE = 'M', /* The serial is the hash of the resource's name. */
    ENTRY_RESOLUTION = 'U',
    ENTRY_INVITATION = 'I', /* Other processes may still join the transaction. It holds the label. */
    ENTRY_VOTE = 'W',       /* See votes.c. */
};

struct entry_key {
    enum entry_kind kind;
    uint64_t owner;
    uint64_t serial;
};

#define LAST_SERIAL ((uint64_t)INT64_MAX)

enum change_action {
    CHANGE_PUT,
    CHANGE_REPLACE, /* Does nothing if there is no such entry. */
    CHANGE_ERASE,   /* From the key's serial to `last_serial`. A lease goes only once no write can use it. */
    CHANGE_TAKE,    /* Erase one entry. If it is not there, nothing at all is written. */
};

struct change {
    enum change_action action;
    struct entry_key key;
    uint64_t last_serial;
    size_t body_at;
    size_t body_size;
};

/* No two changes of one write touch the same entry. */
struct write {
    uint64_t lessee; /* If not 0: write nothing unless this owner's lease exists as the write commits. */
    const struct change *changes;
    size_t change_count;
    const char *bodies;
};

enum write_result {
    WRITE_DURABLE,
    WRITE_NO_LEASE,
    WRITE_NOTHING_TO_TAKE,
    WRITE_FAILED,  /* Like the two before: nothing was written, nor ever will be. */
    WRITE_UNKNOWN, /* All of it may have been written, or may yet be. */
};

enum certainty {
    READ_GLANCE,  /* The latest state. */
    READ_DURABLE, /* And no crash or failover can take back what it shows. */
};

/* Returns false when memory ran out. */
typedef bool entry_fn(void *context, struct entry_key key, const char *body, size_t size);

struct member {
    uint64_t owner;
    uint64_t application;
    bool leased;
    bool present;
};

static inline uint64_t member_application(const char *body, size_t size)
{
    return size == MEMBER_BODY_SIZE ? number_load(body + 8, 8) : 0;
}

/* The ids from `first` to `first + reach`. They wrap round, as unsigned numbers do. */
struct arc {
    uint64_t first;
    uint64_t reach;
};

#define WHOLE_RING ((struct arc){0, UINT64_MAX})

static inline bool arc_has(struct arc arc, uint64_t owner)
{
    return owner - arc.first <= arc.reach;
}

/* Cut the arc where a registry's order starts again, which is after `highest`. Returns how many parts. */
static inline size_t arc_cut(struct arc arc, uint64_t highest, struct arc parts[2])
{
    uint64_t room = highest - arc.first;
    parts[0] = (struct arc){arc.first, arc.reach < room ? arc.reach : room};
    parts[1] = (struct arc){highest + 1, arc.reach - room - 1};
    return arc.reach > room ? 2 : 1;
}

/* What is due on one of an idle owner's ticks. */
struct tick {
    bool beats;
    bool listens; /* A member's watchers take turns, or all of them would recover for it at once. */
};

struct registry {
    const struct registry_ops *ops;
    struct password password; /* For one that logs in by itself. The caller may set its callback. */
    int64_t beat_ms;          /* How long the caller, and others like it, may leave between heartbeats. */
    int presence_s;           /* How long the owner stays present in silence, if longer than PRESENCE_S. */
    /* The caller sets these two before each call. */
    int64_t deadline_ms;
    uint64_t present_owner;     /* Announce its presence, and no other's, before any write; or 0. */
    uint64_t format;            /* As `locate` last found it. */
    struct fault fault;         /* Why the last call returned false, WRITE_FAILED or WRITE_UNKNOWN. */
    atomic_bool is_nearly_full; /* Set by a registry with `has_room`. Any thread may read it. */
    bool only_reads; /* It is a process's second handle, which gets only `read` and `locate`, and no owner. */
};

struct registry_ops {
    /* Create what is missing. Safe to repeat, and to run twice at once. */
    bool (*set_up)(struct registry *registry);
    /*
     * Check the format, and give the store identity: a number that stays the same through restarts and
     * failover, but differs for a registry that was created again, copied or restored, as far as that can be
     * told.
     */
    bool (*locate)(struct registry *registry, uint64_t *identity);
    enum write_result (*write)(struct registry *registry, const struct write *write);
    /* The entry under `only`, or if that is NULL every entry and lease, all as of one moment. */
    bool (*read)(struct registry *registry, const struct entry_key *only, enum certainty certainty,
                 entry_fn *take, void *context);
    /*
     * Fill an empty array with a struct member for each ENTRY_MEMBER in the arc, and read no others. This
     * also renews the owner's presence. It writes nothing to disk while nothing changes.
     */
    bool (*heartbeat)(struct registry *registry, struct arc arc, struct array *members);
    /*
     * Whether an idle owner can leave out a heartbeat on `arc`, which the last one covered. It cannot if its
     * presence is lost. Nor can it if the tick `beats`, unless the registry has a cheaper way to do the same.
     */
    bool (*can_rest)(struct registry *registry, struct arc arc, struct tick tick);
    /* Asked only while `is_nearly_full`: whether transactions may prepare again. Writes go on either way. */
    bool (*has_room)(struct registry *registry);
    /*
     * Optional, from any thread. Make `batch` the one statement that adds an entry from within a branch on
     * `server`, and counts one row only if the lease of the key's owner exists and will until the branch
     * ends. False if the registry is not on that server.
     */
    bool (*draft)(struct registry *registry, uint64_t server, struct entry_key key, const struct buffer *body,
                  troth_batch *batch);
    void (*destroy)(struct registry *registry);
};

static inline int registry_presence_s(const struct registry *registry)
{
    return registry->presence_s > PRESENCE_S ? registry->presence_s : PRESENCE_S;
}

/* What libtroth-etcd exports, as troth_etcd_module. Creating only checks the URL. */
struct registry_module {
    unsigned abi;
    struct registry *(*create)(const char *url, struct fault *fault);
};
struct registry *etcd_registry_create(const char *url, struct fault *fault); /* Loads that module. */

#endif
