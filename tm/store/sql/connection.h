/* connection.h - the registry's own connection, which runs its scripts and keeps its attendee present. */
#ifndef TROTH_TM_STORE_SQL_CONNECTION_H
#define TROTH_TM_STORE_SQL_CONNECTION_H

#include "tm/resource/resource.h"
#include "tm/store/sql/script.h"

struct clerk {
    struct registry *registry; /* Gives the deadline and the attendee, and takes the fault. */
    struct resource *resource;
    struct script script; /* What the caller wants run. */
    bool lacks_tables;    /* That is why the last call failed. */
    /* The server may have restarted, and until then others may not have come back to it. */
    int64_t roll_in_doubt_until_ms;

    struct rm *rm;
    uint64_t attendee; /* For whom it connected. */
    bool attends;
    uint64_t transaction_count;
    struct script own_script;
    struct rm_work work;
};

enum clerk_result {
    CLERK_DURABLE,
    CLERK_MISCOUNT, /* Rolled back; the script's batch says which statement failed. */
    CLERK_FAILED,   /* Nothing was committed. */
    CLERK_UNKNOWN,
};

void clerk_init(struct clerk *clerk, struct registry *registry, struct resource *resource);
void clerk_release(struct clerk *clerk);

/* Connect if need be. The calls below do so themselves, and replace a connection that they find dead. */
bool clerk_connect(struct clerk *clerk);
/* Run the script in autocommit. It must be safe to repeat. */
bool clerk_run(struct clerk *clerk);
/* Run it as a transaction. Even if that changes nothing, what it saw is then as durable as a write. */
enum clerk_result clerk_commit(struct clerk *clerk);
/* Add a write that leaves nothing behind, which saves a round trip if the script is known to lack one. */
void clerk_add_barrier(struct clerk *clerk);

/* Fail for want of the tables. Returns false. */
bool clerk_miss_tables(struct clerk *clerk);

#endif
