/*
 * pass.h - the state of one recovery pass. It observes in this order, and each step relies on the one before:
 *
 *   1. which of our own transactions are in flight;
 *   2. the store, after revoking the dead: from here on, no transaction that we may touch can be decided;
 *   3. each server's sessions: once a dead owner's are gone, none of its branches can still be prepared;
 *   4. each server's prepared branches;
 *   5. that what a server's scan showed is durable, before anything is forgotten on its word.
 *
 * Every pass that observes so reaches the same judgement of a branch, so any number may run at once, and
 * one that is killed leaves nothing but work undone.
 */
#ifndef TROTH_TM_RECOVERY_PASS_H
#define TROTH_TM_RECOVERY_PASS_H

#include "tm/manager/cleanup.h"
#include "tm/recovery/recovery.h"

/* What this process was doing as the pass began. */
struct activity {
    uint64_t next_sequence;
    struct array in_flight; /* Of struct txid. */
    struct array orphans;
    bool dropped_orphan;
    uint64_t passes_wanted;
};

enum flush { FLUSH_UNTRIED, FLUSH_DONE, FLUSH_FAILED };

struct settled_branch {
    XID xid;
    struct txid txid;
    bool committed;
};

/* What the pass has seen of one resource. */
struct visit {
    const struct pass *pass;
    struct resource *resource;
    struct os_thread thread;
    struct rm *rm;   /* If the pass borrows it, use it only between visit_resume() and visit_pause(). */
    uint64_t server; /* These two are as they were when the visit connected. */
    uint32_t connection;
    bool was_refused; /* The server answered, and is unfit. */
    bool found_dead;  /* The owner of an unprovable branch turned out to have no session. */
    bool out_of_memory;
    bool reached;  /* The last scan worked. */
    bool has_work; /* Something was tried there, or is left to try, so it needs another scan. */
    bool just_fenced;
    enum flush flushes[RM_FLUSH_ALL + 1]; /* Since the last scan. */
    struct fault obstacle; /* Why it was not reached, or why the last thing tried there failed. */
    struct rm_scan scan;
    struct array listed;       /* Of struct txid, sorted: our transactions in the scan. */
    struct array fenced;       /* Of uint64_t: owners that had no session before the scan. */
    struct array settled;      /* Of struct settled_branch: those that the caller has yet to hear of. */
    struct log_state outcomes; /* That the pass must add to its survey and its changes. */
    struct log_state recorded; /* Outcomes that the store has already, and that only the survey lacks. */
};

struct pass {
    troth_tm *tm;
    struct recovery *recovery;
    struct activity activity;
    struct survey survey;
    struct log_state changes;
    struct array rollbacks; /* Taken from the manager, before observation 1. */
    bool blind;             /* The store could not be read, so the survey is empty. */
    bool out_of_memory;
    struct visit *visits;
    size_t visit_count;
};

/* pass.c. Starting makes observations 1 and 2; end the pass whether or not that worked. */
bool pass_start(struct pass *pass, troth_tm *tm, struct recovery *recovery, struct fault *fault);
/* Observations 3 to 5, and what follows from them. */
bool pass_examine(struct pass *pass, struct fault *fault);
/* After either of those failed in a pass that only looks: see what the servers alone can tell. */
void pass_examine_blindly(struct pass *pass, const struct fault *why);
void pass_end(struct pass *pass);

/* judge.c */
enum standing {
    STANDING_FOREIGN,
    STANDING_LIVE,
    STANDING_COMMIT,
    STANDING_ROLL_BACK,
    STANDING_UNPROVABLE,
};

struct judgement {
    enum standing standing;
    struct txid txid; /* Zero if the XID does not give one. */
    struct label label;
    const struct owner *owner; /* NULL if the store does not know it. */
    const char *doubt;         /* Why it is unprovable. */
    bool came_back; /* It is unprovable although its transaction ended, so its owner may be running. */
};

bool activity_observe(troth_tm *tm, struct activity *activity);
void activity_release(struct activity *activity);
bool owner_is_trusted(const struct owner *owner);
bool is_in_flight(const struct activity *activity, const struct owner *owner, struct txid txid);
troth_outcome resolution_on(const struct log_state *state, struct txid txid); /* An operator's, or unknown. */
struct judgement judge_branch(const struct pass *pass, const XID *xid);
/* Whether no session on the visited server can still act for the transaction's branch on `resource`. */
bool is_fenced(const struct pass *pass, const struct visit *visit, struct txid txid, const char *resource);
bool visit_has_fenced(const struct visit *visit, uint64_t owner);
bool visit_lists(const struct visit *visit, struct txid txid);
bool visit_lists_owner(const struct visit *visit, uint64_t owner);
int txid_order(const void *a, const void *b); /* For qsort(). */

/* Where the server of a participant is now. */
enum whereabouts {
    FOUND,     /* It was scanned. */
    GONE,      /* An operator has given it up. */
    UNREACHED, /* It could not be scanned. */
    DROPPED,   /* Its resource is no longer configured. */
    REPLACED,  /* Its resource now leads to another server. */
};

enum whereabouts locate(const struct pass *pass, uint64_t owner, const struct participant *participant,
                        const struct visit **visit);

/* settle.c */
/* MariaDB lets go of a branch a moment after its session is gone, and loses a commit that comes between. */
enum { DETACH_GRACE_MS = 100 };
/* Do all that the pass has to do on a connected server. False if it ends with the visit paused. */
bool settle_server(const struct pass *pass, struct visit *visit);

/* visit.c */
void visit_servers(struct pass *pass);
/* Let other threads use the connection. Resuming fails if it is busy, or is no longer the same one. */
void visit_pause(struct visit *visit);
bool visit_resume(struct visit *visit);
void visit_release(struct visit *visit);

/* garbage.c */
/* Bring the surveyed decisions and owners up to date with the scans, noting each change. */
void collect_garbage(struct pass *pass);

/* findings.c */
#define FOREIGN_MESSAGE "prepared by another application; left alone"
void log_settled(const struct pass *pass, const struct visit *visit, const struct settled_branch *branch);
/* Tell the caller's callback, which must run on the caller's thread. */
void report_settled(const struct pass *pass, const struct visit *visit, const struct settled_branch *branch);
void report_findings(const struct pass *pass);

#endif
