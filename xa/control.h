/* control.h - what XA keeps for each thread of control and rmid, and vendors' ax_ calls on it. */
#ifndef TROTH_XA_CONTROL_H
#define TROTH_XA_CONTROL_H

#include "xa/driver.h"

enum { MOST_RMIDS = 64 }; /* Every thread of the process pays for a table of this many. */

/* It points to no connection, since another thread may free one. */
struct control {
    uint64_t thread; /* Never reused, unlike a thread's id or the address of its variables. */
    unsigned user_count;
    bool is_open;         /* XAER_RMFAIL closes it under its users. */
    bool registers;       /* Its switch has TMREGISTER. */
    bool working_locally; /* Between ax_reg and ax_unreg, outside a transaction. */
    bool in_branch;       /* These three are about the thread's transaction. */
    bool associated;      /* The resource knows of the branch, and expects an xa_end. */
    XID xid;
};

/* A key keeps its rmid for the life of the process. 0 when they have run out. */
int control_rmid(uint64_t key);

/* The calling thread's. */
struct control *control_of(int rmid);

/* Call xa_open, unless the resource is open on this thread. */
int control_open(const struct rm_vendor *vendor, int rmid);
int control_close(const struct rm_vendor *vendor, int rmid);

/* The worst that vendors have answered a thread, which TX reports whatever became of the transaction. */
enum failure_grade { FAILURE_NONE, FAILURE_TRANSIENT, FAILURE_FATAL };
struct vendor_failure {
    enum failure_grade grade;
    struct fault fault;
};

enum failure_source { FAILURE_IN_USE, FAILURE_IN_CLOSING, FAILURE_SOURCE_COUNT };
void control_note_failure(enum failure_source source, enum failure_grade grade, const struct fault *fault);
/* Since the calling thread last cleared them. */
const struct vendor_failure *control_failure(enum failure_source source);
void control_clear_failures(void);

#endif
