/* catalog.c - the statements of MySQL and MariaDB for `troth status`, `show` and `resolve`. */
#include "drivers/mysql/dialect.h"

#include "xa/xid.h"

static void spell(struct buffer *sql, const char *name)
{
    XID xid;
    if (xid_parse(&xid, name))
        mysql_add_xid(sql, &xid);
    else
        buffer_add_text(sql, name);
}

/* InnoDB does not say which XID a transaction has, only that it has no session. */
static void list_waiters(struct buffer *sql, const char *name)
{
    (void)name;
    buffer_add_text(sql, "SELECT DISTINCT w.waiting_pid, p.user, w.wait_age_secs FROM sys.innodb_lock_waits w"
                         " LEFT JOIN information_schema.processlist p ON p.id = w.waiting_pid"
                         " WHERE w.blocking_pid = 0");
}

/* MariaDB skips the comment. It lists only the locks that someone waits for, which would be a part of them.
 */
static void list_tables(struct buffer *sql, const char *name)
{
    (void)name;
    buffer_add_text(
        sql, "SELECT '' FROM DUAL WHERE 0 /*!80000 UNION SELECT CONCAT(object_schema, '.', object_name)"
             " FROM performance_schema.data_locks JOIN information_schema.innodb_trx"
             " ON trx_id = engine_transaction_id WHERE trx_mysql_thread_id = 0 ORDER BY 1 */");
}

/* MySQL takes an empty gtrid and a formatID of 63 bits, which XA does not. */
static bool add_name(struct buffer *name, const struct rows *rows, size_t row)
{
    XID xid = {.formatID = -1};
    char text[XID_TEXT_SIZE];
    if (!mysql_xid_of_row(&xid, rows, row) && (xid.formatID < 0 || !xid_fits(&xid)))
        return false;
    xid_to_text(&xid, text);
    buffer_add_text(name, text);
    return true;
}

static void finish_named(struct buffer *sql, const char *name, bool commit)
{
    XID xid;
    buffer_add_text(sql, commit ? "XA COMMIT " : "XA ROLLBACK ");
    if (xid_parse(&xid, name))
        mysql_add_xid(sql, &xid);
}

const struct rm_catalog mysql_catalog = {
    .spell = spell,
    .list_waiters = list_waiters,
    .list_tables = list_tables,
    .list_names = "XA RECOVER",
    .add_name = add_name,
    .finish_named = finish_named,
};
