/* failure.c - says why a step failed, where the words are the same for every server. */
#include "drivers/sql.h"

int sql_fail(struct sql_conn *conn, int code, enum fault_kind kind, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    line_vformat(conn->base.fault.text, sizeof conn->base.fault.text, format, args);
    va_end(args);
    conn->base.fault.kind = kind;
    return code;
}

int sql_lost(struct sql_conn *conn)
{
    if (conn->wire.timed_out && conn->has_standby)
        return sql_fail(conn, XAER_RMFAIL, FAULT_TRANSIENT,
                        "the server did not answer in time; its commits wait for a synchronous standby, so "
                        "check that one is connected");
    if (conn->wire.timed_out)
        return sql_fail(conn, XAER_RMFAIL, FAULT_TRANSIENT, "the server did not answer in time");
    return sql_fail(conn, XAER_RMFAIL, FAULT_TRANSIENT, "the connection was lost: %s",
                    conn->pipeline.reply.message);
}

int sql_escaped(struct sql_conn *conn, int code)
{
    return sql_fail(conn, code, FAULT_PERMANENT,
                    "the application ended the transaction itself (COMMIT, ROLLBACK or a reconnect), so "
                    "some of its work here may be committed; check the data, and leave ending the "
                    "transaction to the transaction manager");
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
