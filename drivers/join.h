/* join.h - the join_driver operations that are the same for every SQL driver. */
#ifndef TROTH_DRIVERS_JOIN_H
#define TROTH_DRIVERS_JOIN_H

#include "drivers/conn.h"
#include "xa/join/driver.h"

int sql_check_idle(struct rm_conn *base);
int sql_check_visit(struct rm_conn *base, enum visit_end *end);
void sql_evict(struct rm_conn *base, const XID *xid, int64_t deadline_ms);

/* Make the client library's descriptor, which is -1 if it has none, lead to `socket`. */
bool sql_replace_socket(struct sql_conn *conn, int library_fd, int socket);

#endif
