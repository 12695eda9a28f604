/*
 * owner.h - the threads that keep joinable branches, in the process that started them.
 *
 * An owner has one session, and listens on a socket that is named after its branch's XID. So the kernel
 * detects a duplicate or an unknown XID, and forgets the branches of a process that dies. When its branch is
 * over, an owner waits for another from the same visitor.
 */
#ifndef TROTH_XA_JOIN_OWNER_H
#define TROTH_XA_JOIN_OWNER_H

#include "xa/join/driver.h"

/* A visitor's hold on a branch's session. It closes both descriptors. */
struct turn {
    int channel; /* To the owner. */
    int socket;  /* To the server. */
    struct join_state state;
};

struct branch_start {
    const struct join_driver *driver;
    const char *url;
    uint64_t visitor;
    const XID *xid;
    const char *name; /* Of the socket. */
};

/* Begin a branch, and take its first turn. */
int owner_start_branch(const struct branch_start *start, struct turn *turn, struct fault *fault);
/* Have this visitor's owners end once their branches are over. */
void owner_dismiss_all(uint64_t visitor);

#endif
