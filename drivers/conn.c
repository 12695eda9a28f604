#include "drivers/conn.h"

#include <string.h>

void sql_disconnect(struct rm_conn *base)
{
    struct sql_conn *conn = (struct sql_conn *)base;
    wire_detach(&conn->wire);
    conn->link->disconnect(conn);
    base->connected = false;
}

unsigned sql_whole_seconds(int64_t duration_ms)
{
    return (unsigned)((duration_ms + 999) / 1000);
}

void sql_add_detail(struct sql_conn *conn, enum fault_cause cause, const struct reply *error)
{
    struct fault_detail *detail = &conn->base.fault.detail;
    detail->cause = cause;
    if (error == NULL || error->status == REPLY_OK)
        return;
    detail->number = error->number;
    memcpy(detail->sqlstate, error->sqlstate, sizeof detail->sqlstate);
}

int sql_fail(struct sql_conn *conn, int code, enum fault_kind kind, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    fault_vset(&conn->base.fault, kind, format, args);
    va_end(args);
    return code;
}

int sql_lost(struct sql_conn *conn)
{
    const struct reply *reply = &conn->pipeline.reply;
    if (conn->wire.timed_out) {
        sql_fail(conn, XAER_RMFAIL, FAULT_TRANSIENT, "the server did not answer in time%s",
                 conn->has_standby
                     ? "; its commits wait for a synchronous standby, so check that one is connected"
                     : "");
        sql_add_detail(conn, CAUSE_TIMEOUT, NULL);
    } else {
        sql_fail(conn, XAER_RMFAIL, FAULT_TRANSIENT, "the connection was lost: %s", reply->message);
        sql_add_detail(conn, CAUSE_UNREACHABLE, reply);
    }
    return XAER_RMFAIL;
}

int sql_escaped(struct sql_conn *conn, int code)
{
    return sql_fail(conn, code, FAULT_PERMANENT,
                    "the application ended the transaction itself (COMMIT, ROLLBACK or a reconnect), so "
                    "some of its work here may be committed; check the data, and leave ending the "
                    "transaction to the transaction manager");
}

int sql_no_memory(struct sql_conn *conn)
{
    return sql_fail(conn, XAER_RMERR, FAULT_TRANSIENT, "out of memory");
}

int sql_not_prepared(struct sql_conn *conn)
{
    return sql_fail(conn, XAER_NOTA, FAULT_PERMANENT, "the server has no such prepared transaction");
}

int sql_local_transaction(struct sql_conn *conn)
{
    return sql_fail(conn, XAER_OUTSIDE, FAULT_PERMANENT,
                    "a local transaction is open; commit or roll it back first");
}

int sql_misused(struct sql_conn *conn, enum misuse misuse)
{
    if (misuse == MISUSE_NONE)
        return XA_OK;
    return sql_fail(
        conn, misuse == MISUSE_RAN ? XA_HEURMIX : XA_RBPROTO, FAULT_PERMANENT,
        "a statement %s, because its handle was kept from before the transaction; fetch the handle "
        "again in each one",
        misuse == MISUSE_RAN ? "ran outside the transaction" : "was refused");
}
