/*
 * visitor.h - one thread's use of a joinable switch for one rmid.
 *
 * A call about a branch goes to that branch's owner. If there is none, or it does not answer, the server is
 * asked instead, exactly as for a branch that was prepared in xa_end.
 */
#ifndef TROTH_XA_JOIN_VISITOR_H
#define TROTH_XA_JOIN_VISITOR_H

#include "xa/join/driver.h"
#include "xa/rm.h"

struct visitor;

struct visitor *visitor_open(const struct join_driver *driver, const char *url, struct fault *fault);
void visitor_close(struct visitor *visitor);

bool visitor_lend(struct visitor *visitor, struct fault *fault); /* Make its handle fit for use. */
bool visitor_is_working(const struct visitor *visitor);
void *visitor_handle(struct visitor *visitor);
int visitor_call(struct visitor *visitor, struct rm_call call, struct fault *fault);
int visitor_scan(struct visitor *visitor, struct rm_scan *scan, struct fault *fault);

#endif
