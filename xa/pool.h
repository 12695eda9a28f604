/*
 * pool.h - the connections behind an exported switch.
 *
 * XA lets a thread leave a branch unfinished and start another, and lets any thread finish it, while a
 * database connection carries one branch at a time. So connections belong to the process, and each call
 * borrows the one that it needs.
 */
#ifndef TROTH_XA_POOL_H
#define TROTH_XA_POOL_H

#include "xa/join/visitor.h"
#include "xa/rm.h"

/* One thread's xa_open of one rmid. */
struct opening {
    struct opening *next;
    int rmid;
    const struct rm_driver *driver;
    enum rm_sharing sharing;
    bool registers;
    bool allows_one_visit;
    struct buffer url;
    struct visitor *visitor; /* Only for a joinable switch, which has no members. */
    struct member *current;  /* The connection that this thread uses outside a branch, and for its next. */
    struct member *working;  /* The connection whose branch it is working on, or NULL. */
    bool has_lost_branch;    /* Its last call failed to suspend or resume, so it gets no handle. */
    bool scanning;
    struct rm_scan scan;
    size_t scan_position;
};

struct member {
    struct member *next;
    struct rm *rm;
    int rmid;
    /* The only opening that may start branches on it, or NULL once that has closed. Others may join. */
    const struct opening *home;
    const struct opening *worker;
    struct array suspenders; /* An opening pointer for each suspension, NULL once it has closed. */
    bool borrowed;
    bool has_branch; /* It carried the branch `xid` when it was last returned. */
    XID xid;
};

/* An outcome that the server does not keep, and that the monitor has yet to forget. */
struct heuristic {
    int rmid;
    XID xid;
    int code;
    struct fault fault;
};

/* The calling thread's opening of `rmid`, or NULL. */
struct opening *pool_opening(int rmid);
struct opening *pool_only_opening(void); /* NULL unless the thread has exactly one. */
/* Add a copy of `given` to the thread's openings, which then owns its URL. NULL when memory ran out. */
struct opening *pool_open(const struct opening *given);
/* Take the switch's own parameters out of its URL. False if one is not valid. */
bool pool_read_parameters(struct opening *opening, struct fault *fault);
void pool_close(struct opening *opening);
/* The visitor of the thread's last opening of `rmid`, or NULL. The caller then owns it. */
struct visitor *pool_take_closed_visitor(int rmid);

/* Borrow the connection that carries `xid`, waiting while another thread has it. NULL if none does. */
struct member *pool_borrow_carrier(const struct opening *opening, const XID *xid);
/* Borrow a connection with no branch, not yet connected if it is new. Unless `spare`, it becomes current. */
struct member *pool_borrow_free(struct opening *opening, bool spare, struct fault *fault);
/* Borrow the current connection if it has no branch, or else a spare. */
struct member *pool_borrow_idle(struct opening *opening, struct fault *fault);

/* The caller must have borrowed the connection. */
bool pool_add_suspender(struct member *member, const struct opening *opening); /* False without memory. */
void pool_remove_suspender(struct member *member, const struct opening *opening);
bool pool_has_suspender(const struct member *member, const struct opening *opening);
void pool_return(struct member *member, const XID *xid);

/* Heuristics belong to the process too, and outlast xa_close. Those that add are false without memory. */
bool pool_add_heuristic(const struct heuristic *heuristic);
bool pool_find_heuristic(int rmid, const XID *xid, struct heuristic *found);
void pool_remove_heuristic(int rmid, const XID *xid);
bool pool_add_heuristics_to_scan(int rmid, struct rm_scan *scan);

#endif
