#include "drivers/join.h"

#include "drivers/dialect.h"
#include "drivers/sql.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

static enum link_state state_of(struct sql_conn *conn)
{
    struct reply unused = {.status = REPLY_OK};
    return conn->link->inspect(conn, &unused);
}

int sql_check_idle(struct rm_conn *base)
{
    struct sql_conn *conn = (struct sql_conn *)base;
    return sql_admit_begin(conn);
}

int sql_check_visit(struct rm_conn *base, enum visit_end *end)
{
    struct sql_conn *conn = (struct sql_conn *)base;
    int code = sql_check(base);
    enum link_state state = state_of(conn);
    *end = state == LINK_IN_TRANSACTION || state == LINK_FAILED ? VISIT_IN_STEP
           : state == LINK_ESCAPED || state == LINK_IDLE        ? VISIT_ESCAPED
                                                                : VISIT_OUT_OF_STEP;
    return code;
}

void sql_evict(struct rm_conn *base, const XID *xid, int64_t deadline_ms)
{
    struct sql_conn *conn = (struct sql_conn *)base;
    conn->deadline_ms = deadline_ms;
    conn->request.xid = xid;
    if (conn->dialect->find_holder(conn, sql_branch_key(xid), false) == XA_RETRY &&
        sql_find_prepared(conn) == XA_OK)
        (void)conn->dialect->find_holder(conn, sql_branch_key(xid), true);
}

bool sql_replace_socket(struct sql_conn *conn, int library_fd, int socket)
{
    wire_let_go(&conn->wire);
    if (dup3(socket, library_fd, O_CLOEXEC) < 0)
        return fault_errno(&conn->base.fault, errno, "cannot lead the handle to its session");
    return wire_attach(&conn->wire, library_fd, &conn->base.fault);
}
