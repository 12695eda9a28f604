/* trace.h - reports each phase of a transaction to the application's trace callback, if it has one. */
#ifndef TROTH_TM_TXN_TRACE_H
#define TROTH_TM_TXN_TRACE_H

#include "tm/manager/manager.h"

/* A phase that is under way. */
struct span_start {
    troth_span_kind kind;
    int64_t since_us; /* 0 if it is not traced. */
};

struct span_start trace_start(const troth_tm *tm, troth_span_kind kind);
/* `resource` and `failure` may be NULL. Do not hold the manager's lock, since this runs the callback. */
void trace_end(const troth_tm *tm, struct span_start start, struct txid txid, const char *resource,
               const char *failure);

#endif
