/* connection.h - a session's connection to one resource. It outlives the transactions that use it. */
#ifndef TROTH_TM_TXN_CONNECTION_H
#define TROTH_TM_TXN_CONNECTION_H

#include "tm/manager/manager.h"

struct connection {
    struct resource *resource;
    struct rm *rm;       /* NULL until first used. */
    bool introduced;     /* The store and the on-connect callback have been told of it. */
    bool always_enlists; /* The application may use it unasked: a vendor's, ODBC's, or an adopted one. */
    bool is_altered;     /* A batch may have changed its server session. */
    bool is_held;     /* The session's present user, and not just an earlier borrower, has had the handle. */
    atomic_bool lent; /* The application has had the handle, and may have kept it. */

    /* These two keep their memory from one transaction to the next. */
    struct rm_work work;   /* Its statements of the running batch, until they have been checked. */
    troth_batch *decision; /* The statement that records a decision, if it is the last resource. */
};

/* Connect if need be, under the fence of `owner`. */
bool connection_open(struct connection *connection, uint64_t owner, struct fault *fault);
/* The same between transactions, under the manager's current claim. */
bool connection_open_outside(struct connection *connection, struct fault *fault);
void connection_close(struct connection *connection); /* It is opened again when it is next needed. */
/* Make it fit for the session's next borrower. */
void connection_take_back(struct connection *connection);
void connection_release(struct connection *connection);

/* Make statements on a lent handle fail, where they would otherwise run outside a branch. */
void connection_withhold(struct connection *connection);
/* End that. Returns XA_OK, or else what rm_restore() says the application did meanwhile. */
int connection_restore(struct connection *connection);

#endif
