/* catalog.c - the statements of MySQL and MariaDB for `troth show`. */
#include "drivers/mysql/dialect.h"

#include "xa/xid.h"

static void spell(struct buffer *sql, const char *name)
{
    XID xid;
    if (xid_from_text(&xid, name))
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

const struct rm_catalog mysql_catalog = {.spell = spell, .list_waiters = list_waiters};
