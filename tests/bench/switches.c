/*
 * switches.c - a monitor's calls of each switch, and the same statements by hand, on the cell's last
 * database.
 *
 * A visit is one update. They are all in one branch, except under the tms switch and in "xa-hand-separate",
 * where each is prepared and committed as a branch of its own.
 */
#include "tests/bench/load.h"

#include <stdio.h>
#include <unistd.h>

enum { RMID = 1 };

static struct xa_switch_t *xa;

static int database(void)
{
    return cell.databases - 1;
}

static bool is_mysql(void)
{
    return database() % 2 == 1;
}

static void check(int code)
{
    if (code != XA_OK)
        die(is_mysql() ? troth_mysql_xa_error() : troth_pq_xa_error());
}

static void choose_plain(void)
{
    xa = is_mysql() ? &troth_mysql_switch : &troth_pq_switch;
}

static void choose_joinable(void)
{
    xa = is_mysql() ? &troth_mysql_join_switch : &troth_pq_join_switch;
}

static void choose_tms(void)
{
    xa = is_mysql() ? &troth_mysql_tms_switch : &troth_pq_tms_switch;
}

/* One visit is timed with the check for a second, as it is by default. */
static void open_switch(struct client *client)
{
    (void)client;
    char url[256];
    snprintf(url, sizeof url, "%s://troth:%s@127.0.0.1:%d/%s?separate_visits=%s%s",
             is_mysql() ? "mysql" : "postgresql", cell.password, cell.ports[is_mysql()],
             database_names[database()], cell.statements > 1 ? "true" : "false",
             is_mysql() ? "" : "&sslmode=disable");
    check(xa->xa_open_entry(url, RMID, TMNOFLAGS));
}

static void close_switch(struct client *client)
{
    (void)client;
    check(xa->xa_close_entry((char[]){""}, RMID, TMNOFLAGS));
}

static XID xid_of(const struct client *client, int branch)
{
    XID xid = {.formatID = 1, .gtrid_length = 32, .bqual_length = 1};
    snprintf(xid.data, sizeof xid.data, "%08x%08x%016llx%c", (unsigned)getpid(), (unsigned)client->number,
             (unsigned long long)client->done, 'a' + branch);
    return xid;
}

static void update(struct client *client, int visit)
{
    char sql[STATEMENT_SIZE];
    write_statement(client, visit, sql);
    run_sql(client, database(), sql);
}

static void visit_branch(struct client *client, int visit, int branch, long flags)
{
    XID xid = xid_of(client, branch);
    check(xa->xa_start_entry(&xid, RMID, flags));
    if (is_mysql())
        client->my[database()] = troth_mysql_xa_conn(RMID);
    else
        client->pq[database()] = troth_pq_xa_conn(RMID);
    update(client, visit);
    check(xa->xa_end_entry(&xid, RMID, TMSUCCESS));
}

static void call_each(const struct client *client, int branch_count, int (*entry)(XID *, int, long))
{
    for (int branch = 0; branch < branch_count; branch++) {
        XID xid = xid_of(client, branch);
        check(entry(&xid, RMID, TMNOFLAGS));
    }
}

static void transact_in_one_branch(struct client *client)
{
    for (int visit = 0; visit < cell.statements; visit++)
        visit_branch(client, visit, 0, visit == 0 ? TMNOFLAGS : TMJOIN);
    call_each(client, 1, xa->xa_prepare_entry);
    call_each(client, 1, xa->xa_commit_entry);
}

static void transact_in_separate_branches(struct client *client)
{
    for (int visit = 0; visit < cell.statements; visit++)
        visit_branch(client, visit, visit, TMNOFLAGS);
    call_each(client, cell.statements, xa->xa_prepare_entry);
    call_each(client, cell.statements, xa->xa_commit_entry);
}

static void run_on_branch(struct client *client, const char *verb, int branch)
{
    char sql[XIDDATASIZE + 32];
    snprintf(sql, sizeof sql, "%s '%s'", verb, xid_of(client, branch).data);
    run_sql(client, database(), sql);
}

static void prepare_by_hand(struct client *client, int branch, int visit_count)
{
    if (is_mysql())
        run_on_branch(client, "XA START", branch);
    else
        run_sql(client, database(), "BEGIN");
    for (int visit = branch; visit < branch + visit_count; visit++)
        update(client, visit);
    if (is_mysql())
        run_on_branch(client, "XA END", branch);
    run_on_branch(client, is_mysql() ? "XA PREPARE" : "PREPARE TRANSACTION", branch);
}

static void commit_by_hand(struct client *client, int branch)
{
    run_on_branch(client, is_mysql() ? "XA COMMIT" : "COMMIT PREPARED", branch);
}

static void transact_by_hand(struct client *client)
{
    prepare_by_hand(client, 0, cell.statements);
    commit_by_hand(client, 0);
}

/* MariaDB keeps a prepared branch on its connection, so each is committed before the next. */
static void transact_separately_by_hand(struct client *client)
{
    for (int visit = 0; visit < cell.statements; visit++) {
        prepare_by_hand(client, visit, 1);
        commit_by_hand(client, visit);
    }
}

const struct contender switch_contenders[] = {
    {"xa-plain", choose_plain, open_switch, transact_in_one_branch, close_switch, close_nothing, NULL},
    {"xa-join", choose_joinable, open_switch, transact_in_one_branch, close_switch, close_nothing, NULL},
    {"xa-tms", choose_tms, open_switch, transact_in_separate_branches, close_switch, close_nothing, NULL},
    {"xa-hand", start_library, connect_all, transact_by_hand, disconnect_all, close_nothing, NULL},
    {"xa-hand-separate", start_library, connect_all, transact_separately_by_hand, disconnect_all,
     close_nothing, NULL},
};
