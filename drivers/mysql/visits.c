/* visits.c - finds another branch of the same global transaction on MySQL or MariaDB. See ../visits.c. */
#include "drivers/mysql/dialect.h"

#include "xa/xid.h"

/* Through an indirect link, the list of prepared branches is not to be had in the middle of one. */
bool mysql_checks_visits(const struct sql_conn *conn)
{
    return conn->allows_one_visit && !conn->link->is_indirect;
}

/* The list is the whole server's, and a transaction may well use two of its databases. */
static int look_for_branch_here(struct sql_conn *conn, const XID *other)
{
    if (sql_gtrid_names_resource(other))
        return XA_RETRY;
    if (!mysql_uses_markers(conn))
        return XA_OK;
    int code = mysql_find_marker(conn, sql_branch_key(other));
    /* With autocommit off, looking has opened a transaction. */
    return pipeline_query(conn, "end a transaction", "COMMIT") == XA_OK ? code : XAER_RMFAIL;
}

int mysql_judge_visit(struct sql_conn *conn, int refusal)
{
    const XID *own = conn->request.xid;
    struct rm_scan listed = {0};
    int code = sql_add_found(conn, &listed, mysql_xid_of_row);
    ARRAY_EACH (const XID, other, &listed.xids) {
        if (code == XA_OK && !xid_equal(other, own) && sql_transaction_key(other) == sql_transaction_key(own))
            code = look_for_branch_here(conn, other);
    }
    rm_scan_release(&listed);
    return code == XA_RETRY ? sql_refuse_visit(conn, refusal) : code;
}

int mysql_admit_visit(struct sql_conn *conn)
{
    int code = pipeline_query(conn, "list prepared transactions", "XA RECOVER");
    return code == XA_OK ? mysql_judge_visit(conn, XAER_RMERR) : code;
}
