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

/*
 * Monitors close and reopen a switch after an error, unknown to the service that keeps its handle. So closing
 * only disconnects, and opening takes over `closed`, which may be NULL, if it has the same URL.
 */
struct visitor *visitor_open(const struct join_driver *driver, const char *url, struct visitor *closed,
                             struct fault *fault);
void visitor_close(struct visitor *visitor);
void visitor_destroy(struct visitor *visitor); /* Close it first. */

bool visitor_lend(struct visitor *visitor, struct fault *fault); /* Make its handle fit for use. */
bool visitor_is_working(const struct visitor *visitor);
void *visitor_handle(struct visitor *visitor);
int visitor_call(struct visitor *visitor, struct rm_call call, struct fault *fault);
int visitor_scan(struct visitor *visitor, struct rm_scan *scan, struct fault *fault);

#endif
