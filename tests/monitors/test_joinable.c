/* The joinable switches: several processes work on one branch, and any of them finishes it. */
#include "tests/monitors/peer.h"
#include "tests/support/child.h"

#include <sys/wait.h>

static bool run(const char *sql)
{
    return subject->run(RMID, sql);
}

static bool on_pq(void)
{
    return subject->server == ORDERS;
}

static void visit(struct peer *peer, const XID *xid, long flags, const char *sql)
{
    assert_peer(peer, START, xid, flags, XA_OK);
    assert_true(peer_run(peer, sql));
    assert_peer(peer, END, xid, TMSUCCESS, XA_OK);
}

static const char *credit_sql(int account)
{
    return text("UPDATE accounts SET balance = balance + %d WHERE id = %d", AMOUNT, account);
}

static void test_an_order_passes_through_several_processes(void **state)
{
    (void)state;
    server_run(subject->server, "DROP TABLE IF EXISTS order_lines, order_heads");
    server_run(subject->server, "CREATE TABLE order_heads (id int PRIMARY KEY, total int)");
    server_run(
        subject->server,
        "CREATE TABLE order_lines (head int, price int, FOREIGN KEY (head) REFERENCES order_heads (id))");
    struct peer *heads = peer_start(PROCESS);
    struct peer *lines = peer_start(PROCESS);
    struct peer *nested = peer_start(THREAD);
    for (int id = 1; id <= 3; id++) {
        XID xid = xid_numbered(id);
        visit(heads, &xid, TMNOFLAGS, text("INSERT INTO order_heads VALUES (%d, 0)", id));
        assert_peer(lines, START, &xid, TMJOIN, XA_OK);
        assert_true(peer_run(lines, text("INSERT INTO order_lines VALUES (%d, 5)", id)));
        assert_peer(lines, END, &xid, TMSUSPEND, XA_OK);
        visit(nested, &xid, TMJOIN, text("INSERT INTO order_lines VALUES (%d, 6)", id));
        assert_call(prepare, &xid, TMNOFLAGS, XAER_PROTO);
        visit(lines, &xid, TMRESUME, "SELECT count(*) FROM order_lines");
        visit(heads, &xid, TMJOIN,
              text("UPDATE order_heads SET total = (SELECT sum(price) FROM order_lines WHERE head = id) "
                   "WHERE id = %d",
                   id));
        if (id != 2)
            assert_call(prepare, &xid, TMNOFLAGS, XA_OK);
        if (id == 3)
            assert_call(rollback, &xid, TMNOFLAGS, XA_OK);
        else
            assert_call(commit, &xid, id == 2 ? TMONEPHASE : TMNOFLAGS, XA_OK);
    }
    assert_int_equal(server_number(subject->server, "SELECT sum(total) FROM order_heads"), 22);
    server_run(subject->server, "DROP TABLE order_lines, order_heads");
}

static void test_joiners_take_turns(void **state)
{
    (void)state;
    XID xid = xid_numbered(1);
    struct peer *first = peer_start(PROCESS);
    struct peer *second = peer_start(PROCESS);
    peer_begin(first, &xid, TMNOFLAGS, 1);
    assert_peer(second, START, &xid, TMNOFLAGS, XAER_DUPID);
    assert_peer(second, START, &xid, TMJOIN | TMNOWAIT, XA_RETRY);
    peer_send(second, START, &xid, TMJOIN);
    assert_peer(first, END, &xid, TMSUCCESS, XA_OK);
    assert_int_equal(peer_await(second), XA_OK);
    assert_peer(second, CREDIT, NULL, 1, XA_OK);
    assert_peer(second, END, &xid, TMSUCCESS, XA_OK);
    peer_finish(second, &xid);
    assert_credited(1, 2);
    assert_call(start, &xid, TMJOIN, XAER_NOTA);
}

static void test_a_branch_that_only_read_votes_so(void **state)
{
    (void)state;
    XID xid = xid_numbered(1);
    assert_call(start, &xid, TMNOFLAGS, XA_OK);
    assert_true(!on_pq() || run("SELECT * FROM accounts"));
    assert_call(end, &xid, TMSUCCESS, XA_OK);
    assert_call(prepare, &xid, TMNOFLAGS, XA_RDONLY);

    xid = xid_numbered(2);
    visit(peer_start(PROCESS), &xid, TMNOFLAGS,
          on_pq() ? text("WITH w AS (%s) SELECT 1", credit_sql(1)) : credit_sql(1));
    assert_call(prepare, &xid, TMNOFLAGS, XA_OK);
    assert_call(commit, &xid, TMNOFLAGS, XA_OK);
    assert_credited(1, 1);
}

static void reopen(void)
{
    assert_xa(monitor_close(RMID), XA_OK);
    assert_xa(monitor_open(bank_drivers.url(subject->server), RMID), XA_OK);
}

static void test_a_joiners_failure_undoes_the_branch_and_stops_its_caller(void **state)
{
    (void)state;
    XID xid = xid_numbered(1);
    struct peer *callee = peer_start(PROCESS);
    void *handle = on_pq() ? (void *)troth_pq_xa_conn(RMID) : troth_mysql_xa_conn(RMID);
    assert_xa(monitor_work(&xid, 1, TMSUSPEND), XA_OK);
    assert_peer(callee, START, &xid, TMJOIN, XA_OK);
    assert_false(peer_run(callee, "INSERT INTO accounts (id, balance) VALUES (1, 0)"));
    assert_peer(callee, END, &xid, TMSUCCESS, on_pq() ? XA_RBINTEGRITY : XA_RBOTHER);
    assert_call(start, &xid, TMRESUME, on_pq() ? XA_RBINTEGRITY : XA_RBOTHER);
    assert_false(on_pq() ? pq_run(handle, credit_sql(1)) : my_run(handle, credit_sql(1)));
    assert_false(monitor_credit(RMID, 1)); /* Nor does it help to fetch the handle again, or to reopen. */
    reopen();
    assert_false(monitor_credit(RMID, 1));
    assert_call(rollback, &xid, TMNOFLAGS, XA_OK);
    assert_untouched(1);
    assert_true(monitor_credit(RMID, 2));
    assert_credited(2, 1);
}

static void test_a_service_whose_branch_fails_as_it_suspends_commits_nothing(void **state)
{
    (void)state;
    XID xid = xid_numbered(1);
    struct peer *owner = peer_start(PROCESS);
    visit(owner, &xid, TMNOFLAGS, credit_sql(1));
    assert_call(start, &xid, TMJOIN, XA_OK);
    peer_stop(owner);
    assert_call(end, &xid, TMSUSPEND, XA_RBCOMMFAIL);
    assert_false(monitor_credit(RMID, 1));
    int code = subject->xa->xa_rollback_entry(&xid, RMID, TMNOFLAGS);
    assert_true(code == XA_OK || code == XAER_NOTA);
    assert_untouched(1);
    assert_true(monitor_credit(RMID, 2));
}

static void test_a_commit_in_one_phase_of_a_lost_branch_cannot_pass_for_success(void **state)
{
    (void)state;
    XID xid = xid_numbered(1);
    struct peer *owner = peer_start(PROCESS);
    visit(owner, &xid, TMNOFLAGS, credit_sql(1));
    peer_stop(owner);
    assert_eventually(subject->xa->xa_commit_entry(&xid, RMID, TMONEPHASE) == XA_HEURHAZ, 10000);
    assert_untouched(1);
}

static long long session_count(void)
{
    return server_number(subject->server,
                         subject->server == ORDERS
                             ? "SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'client backend'"
                             : "SELECT COUNT(*) FROM information_schema.processlist");
}

static void test_failed_branches_that_nobody_rolls_back_do_not_use_up_the_connections(void **state)
{
    (void)state;
    long long first_count = session_count();
    for (int number = 1; number <= 50; number++) {
        XID xid = xid_numbered(number);
        assert_xa(monitor_work(&xid, 1, TMFAIL), XA_RBROLLBACK);
    }
    assert_eventually(session_count() <= first_count + 4, 10000);

    int remembered_count = 0;
    for (int number = 1; number <= 50; number++) {
        XID xid = xid_numbered(number);
        int code = subject->xa->xa_commit_entry(&xid, RMID, TMONEPHASE);
        assert_true(code == XA_RBROLLBACK || code == XA_HEURHAZ);
        remembered_count += code == XA_RBROLLBACK;
    }
    assert_in_range(remembered_count, 2, 49);
    assert_untouched(1);
}

static void test_savepoints_work_on_the_session_of_a_branch_that_failed(void **state)
{
    (void)state;
    for (int i = 0; i < 8; i++) { /* A thread has several sessions, so several branches fail first. */
        XID xid = xid_numbered(i);
        bool fails = i < 4;
        assert_call(start, &xid, TMNOFLAGS, XA_OK);
        if (fails)
            assert_false(run("INSERT INTO accounts VALUES (1, 0)"));
        else
            assert_true(run("SAVEPOINT a") && run("ROLLBACK TO SAVEPOINT a") && monitor_credit(RMID, 1));
        int code = subject->xa->xa_end_entry(&xid, RMID, TMSUCCESS);
        assert_int_equal(code != XA_OK, fails);
        assert_call(commit, &xid, TMONEPHASE, code);
    }
    assert_credited(1, 4);
}

static void test_a_kept_handle_works_after_the_monitor_reopens_the_switch(void **state)
{
    (void)state;
    XID xid = xid_numbered(1);
    void *handle = on_pq() ? (void *)troth_pq_xa_conn(RMID) : troth_mysql_xa_conn(RMID);
    reopen();
    assert_call(start, &xid, TMNOFLAGS, XA_OK);
    assert_true(on_pq() ? pq_run(handle, credit_sql(1)) : my_run(handle, credit_sql(1)));
    assert_call(end, &xid, TMSUCCESS, XA_OK);
    assert_call(commit, &xid, TMONEPHASE, XA_OK);
    assert_credited(1, 1);
}

static void test_a_stray_commit_is_reported(void **state)
{
    (void)state;
    XID xid = xid_numbered(1);
    visit(peer_start(PROCESS), &xid, TMNOFLAGS, credit_sql(1));
    assert_call(start, &xid, TMJOIN, XA_OK);
    assert_int_equal(run("COMMIT"), on_pq());
    assert_in_range(subject->xa->xa_end_entry(&xid, RMID, TMSUCCESS), XA_RBBASE, XA_RBEND);
    assert_call(rollback, &xid, TMNOFLAGS, on_pq() ? XA_HEURMIX : XA_OK);
    struct peer *recoverer = peer_start(PROCESS);
    assert_peer(recoverer, RECOVER, NULL, 10, on_pq() ? 1 : 0);
    XID listed = xid_numbered(2);
    assert_int_equal(subject->xa->xa_recover_entry(&listed, 1, RMID, TMSTARTRSCAN), on_pq());
    assert_memory_equal(listed.data, xid_numbered(on_pq() ? 1 : 2).data, 9);
    assert_call(forget, &xid, TMNOFLAGS, on_pq() ? XA_OK : XAER_NOTA);
    assert_peer(recoverer, RECOVER, NULL, 10, 0);
}

static void test_settings_last_for_the_branch_and_no_longer(void **state)
{
    (void)state;
    const char *add = on_pq() ? "UPDATE accounts SET balance = balance + 10 WHERE id = 1 AND "
                                "current_setting('work_mem') = '10MB'"
                              : "UPDATE accounts SET balance = balance + IF(@@div_precision_increment = 10, "
                                "10, 0) WHERE id = 1";
    struct peer *owner = peer_start(PROCESS);
    struct peer *joiner = peer_start(PROCESS);
    for (int i = 0; i < 6; i++) {
        XID xid = xid_numbered(i);
        visit(owner, &xid, TMNOFLAGS, "SELECT 1");
        if (i == 0)
            visit(joiner, &xid, TMJOIN,
                  on_pq() ? "SELECT set_config('work_mem', '10MB', false)"
                          : "SET div_precision_increment = 10");
        visit(owner, &xid, TMJOIN, add);
        peer_finish(joiner, &xid);
    }
    assert_credited(1, 1);
}

static bool execute(MYSQL_STMT *statement)
{
    if (statement != NULL)
        return mysql_stmt_execute(statement) == 0;
    PGresult *result = PQexecPrepared(troth_pq_xa_conn(RMID), "s", 1, (const char *[]){"1"}, NULL, NULL, 0);
    bool done = PQresultStatus(result) == PGRES_COMMAND_OK;
    PQclear(result);
    return done;
}

static void test_a_prepared_statement_follows_its_handle(void **state)
{
    (void)state;
    static const char sql[] = "UPDATE accounts SET balance = balance + 10 WHERE id = ";
    struct peer *owner = peer_start(PROCESS);
    MYSQL_STMT *statement = on_pq() ? NULL : mysql_stmt_init(troth_mysql_xa_conn(RMID));
    int account = 1;
    if (on_pq()) {
        PQclear(PQprepare(troth_pq_xa_conn(RMID), "s", text("%s$1", sql), 0, NULL));
    } else {
        assert_int_equal(mysql_stmt_prepare(statement, text("%s?", sql), sizeof sql), 0);
        assert_false(mysql_stmt_bind_param(
            statement, &(MYSQL_BIND){.buffer_type = MYSQL_TYPE_LONG, .buffer = &account}));
    }
    for (int i = 0; i < 3; i++) {
        XID xid = xid_numbered(i);
        visit(owner, &xid, TMNOFLAGS,
              i > 0     ? "SELECT 1"
              : on_pq() ? "PREPARE s (int) AS UPDATE accounts SET balance = 0 WHERE id = 2"
                        : "PREPARE s FROM 'UPDATE accounts SET balance = 0 WHERE id = 2'");
        assert_call(start, &xid, TMJOIN, XA_OK);
        assert_true(execute(statement));
        assert_call(end, &xid, TMSUCCESS, XA_OK);
        if (i == 2)
            assert_call(rollback, &xid, TMNOFLAGS, XA_OK);
        else
            peer_finish(owner, &xid);
    }
    assert_true(execute(statement));

    XID lost = xid_numbered(3);
    XID next = xid_numbered(4);
    visit(owner, &lost, TMNOFLAGS, "SELECT 1");
    assert_call(start, &lost, TMJOIN, XA_OK);
    assert_true(execute(statement));
    peer_stop(owner);
    assert_call(end, &lost, TMSUCCESS, XA_RBCOMMFAIL);
    assert_call(start, &next, TMNOFLAGS, XA_OK);
    assert_true(execute(statement));
    assert_call(end, &next, TMSUCCESS, XA_OK);
    assert_call(commit, &next, TMONEPHASE, XA_OK);
    if (statement != NULL)
        mysql_stmt_close(statement);
    assert_credited(1, 4);
    assert_credited(2, 0);
}

static void test_copy_cursors_and_cancelling_work_in_anothers_branch(void **state)
{
    (void)state;
    XID xid = xid_numbered(1);
    struct peer *owner = peer_start(PROCESS);
    visit(owner, &xid, TMNOFLAGS, on_pq() ? "DECLARE c CURSOR FOR SELECT 1" : "SELECT 1");
    assert_call(start, &xid, TMJOIN, XA_OK);
    assert_true(run("SELECT repeat('x', 3000000)"));
    if (on_pq()) {
        PGconn *handle = troth_pq_xa_conn(RMID);
        assert_true(run("FETCH c"));
        PQclear(PQexec(handle, "COPY accounts (id, balance) FROM STDIN"));
        for (int id = 1000; id < 11000; id++)
            assert_int_equal(PQputCopyData(handle, text("%5d\t0\n", id), 8), 1);
        assert_int_equal(PQputCopyEnd(handle, NULL), 1);
        assert_true(run("SAVEPOINT s"));
        assert_true(PQsendQuery(handle, "SELECT pg_sleep(60)"));
        assert_eventually(
            server_number(ORDERS, "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'"),
            5000);
        PGcancel *cancel = PQgetCancel(handle);
        assert_true(PQcancel(cancel, (char[256]){0}, 256));
        PQfreeCancel(cancel);
        assert_true(run("ROLLBACK TO s"));
    } else {
        MYSQL *handle = troth_mysql_xa_conn(RMID);
        assert_true(
            run(text("UPDATE accounts SET balance = balance + 10 WHERE id = 1 AND CONNECTION_ID() = %lu",
                     mysql_thread_id(handle))));
    }
    assert_call(end, &xid, TMSUCCESS, XA_OK);
    peer_finish(owner, &xid);
    assert_int_equal(
        server_number(subject->server, "SELECT count(*) FROM accounts WHERE id >= 1000 OR balance = 1010"),
        on_pq() ? 10000 : 1);
}

static void test_a_notification_is_not_delivered_by_a_vote(void **state)
{
    (void)state;
    XID xid = xid_numbered(1);
    visit(peer_start(PROCESS), &xid, TMNOFLAGS, "SELECT count(pg_notify('shipped', ''))");
    assert_call(prepare, &xid, TMNOFLAGS, XA_RBROLLBACK);
    assert_contains(subject->error(), "NOTIFY");
    assert_untouched(1);
}

/* libpq makes no result of these calls, once the first has looked up the server's functions. */
static Oid create_large_object(XID *xid)
{
    PGconn *handle = troth_pq_xa_conn(RMID);
    assert_int_equal(lo_unlink(handle, lo_create(handle, InvalidOid)), 1);
    assert_call(start, xid, TMNOFLAGS, XA_OK);
    Oid object = lo_create(handle, InvalidOid);
    assert_int_not_equal(object, InvalidOid);
    assert_call(end, xid, TMSUCCESS, XA_OK);
    return object;
}

static bool large_object_exists(Oid object)
{
    return server_number(ORDERS, text("SELECT count(*) FROM pg_largeobject_metadata WHERE oid = %u", object));
}

static void test_a_large_object_is_not_committed_by_a_vote(void **state)
{
    (void)state;
    XID xid = xid_numbered(1);
    Oid object = create_large_object(&xid);
    int vote = subject->xa->xa_prepare_entry(&xid, RMID, TMNOFLAGS);
    assert_false(large_object_exists(object));
    assert_xa(vote, XA_OK);
    assert_call(rollback, &xid, TMNOFLAGS, XA_OK);
}

static void test_a_large_object_outlasts_a_joiner_with_prepared_statements(void **state)
{
    (void)state;
    XID xid = xid_numbered(1);
    struct peer *joiner = peer_start(PROCESS);
    assert_true(peer_run(joiner, "PREPARE brought_along AS SELECT 1"));
    Oid object = create_large_object(&xid);
    visit(joiner, &xid, TMJOIN, credit_sql(1));
    peer_finish(joiner, &xid);
    assert_true(large_object_exists(object));
    server_run(ORDERS, text("SELECT lo_unlink(%u)", object));
}

static void test_a_statement_may_be_prepared_on_a_table_that_the_branch_has_locked(void **state)
{
    (void)state;
    XID xid = xid_numbered(1);
    assert_call(start, &xid, TMNOFLAGS, XA_OK);
    assert_true(run("LOCK TABLE accounts"));
    assert_true(run(text("PREPARE credit AS %s", credit_sql(1))));
    assert_true(run("PREPARE later AS SELECT 1"));
    assert_call(end, &xid, TMSUSPEND, XA_OK);
    assert_call(start, &xid, TMRESUME, XA_OK);
    assert_true(run("EXECUTE credit"));
    assert_call(end, &xid, TMSUCCESS, XA_OK);
    assert_call(commit, &xid, TMONEPHASE, XA_OK);

    xid = xid_numbered(2);
    assert_xa(monitor_work(&xid, 1, TMSUCCESS), XA_OK);
    assert_call(commit, &xid, TMONEPHASE, XA_OK);
    assert_true(run("EXECUTE credit"));
    assert_true(run("SELECT 1 / (current_setting('lock_timeout') <> '1s')::int"));
    assert_credited(1, 3);
}

static int take_notifications(PGconn *handle)
{
    int count = 0;
    assert_true(PQconsumeInput(handle));
    for (PGnotify *notification; (notification = PQnotifies(handle)) != NULL; count++)
        PQfreemem(notification);
    return count;
}

static void test_a_branch_starts_while_a_notification_is_half_read(void **state)
{
    (void)state;
    XID xid = xid_numbered(1);
    PGconn *handle = troth_pq_xa_conn(RMID);
    int count = 0;
    assert_true(run("LISTEN news"));
    assert_call(start, &xid, TMNOFLAGS, XA_OK);
    server_run(ORDERS, "SELECT pg_notify('news', repeat('x', 7000) || n) FROM generate_series(1, 100) n");
    assert_call(end, &xid, TMSUCCESS, XA_OK);
    assert_eventually((count += take_notifications(handle)) > 5, 30000);
    assert_call(start, &xid, TMJOIN, XA_OK);
    assert_true(monitor_credit(RMID, 1));
    assert_call(end, &xid, TMSUCCESS, XA_OK);
    assert_call(commit, &xid, TMONEPHASE, XA_OK);
    assert_eventually((count += take_notifications(handle)) == 100, 30000);
    assert_credited(1, 1);
}

static void test_a_service_chooses_its_isolation_level(void **state)
{
    (void)state;
    for (int i = 0; i < 4; i++) {
        XID xid = xid_numbered(i);
        assert_true(i != 1 || run("PREPARE brought_along AS SELECT * FROM accounts"));
        assert_call(start, &xid, TMNOFLAGS, XA_OK);
        assert_true(run("SET TRANSACTION ISOLATION LEVEL SERIALIZABLE"));
        assert_true(
            run(text("%s AND current_setting('transaction_isolation') = 'serializable'", credit_sql(1))));
        assert_call(end, &xid, TMSUCCESS, XA_OK);
        if (i == 2)
            assert_call(prepare, &xid, TMNOFLAGS, XA_OK);
        if (i == 1)
            assert_call(rollback, &xid, TMNOFLAGS, XA_OK);
        else
            assert_call(commit, &xid, i == 2 ? TMNOFLAGS : TMONEPHASE, XA_OK);
        assert_int_equal(server_number(ORDERS, "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'"),
                         0);
    }
    assert_credited(1, 3);
}

static void test_a_statements_cursor_outlasts_anothers_visit(void **state)
{
    (void)state;
    static const char sql[] = "SELECT id FROM accounts WHERE id <= 2 ORDER BY id";
    XID xid = xid_numbered(1);
    int id = 0;
    MYSQL_STMT *statement = mysql_stmt_init(troth_mysql_xa_conn(RMID));
    assert_false(
        mysql_stmt_attr_set(statement, STMT_ATTR_CURSOR_TYPE, &(unsigned long){CURSOR_TYPE_READ_ONLY}));
    assert_int_equal(mysql_stmt_prepare(statement, sql, sizeof sql - 1), 0);
    assert_false(
        mysql_stmt_bind_result(statement, &(MYSQL_BIND){.buffer_type = MYSQL_TYPE_LONG, .buffer = &id}));
    assert_call(start, &xid, TMNOFLAGS, XA_OK);
    assert_int_equal(mysql_stmt_execute(statement), 0);
    struct peer *callee = peer_start(PROCESS);
    for (int expected = 1; expected <= 2; expected++) {
        assert_int_equal(mysql_stmt_fetch(statement), 0);
        assert_int_equal(id, expected);
        assert_call(end, &xid, TMSUSPEND, XA_OK);
        visit(callee, &xid, TMJOIN, credit_sql(1));
        assert_call(start, &xid, TMRESUME, XA_OK);
    }
    assert_int_equal(mysql_stmt_fetch(statement), MYSQL_NO_DATA);
    mysql_stmt_close(statement);
    assert_call(end, &xid, TMSUCCESS, XA_OK);
    peer_finish(callee, &xid);
    assert_credited(1, 2);
}

static void test_statements_with_cursors_do_not_pile_up_on_the_server(void **state)
{
    (void)state;
    static const char sql[] = "SELECT id FROM accounts WHERE id = 1";
    for (int i = 0; i < 8; i++) {
        XID xid = xid_numbered(i);
        MYSQL_STMT *statement = mysql_stmt_init(troth_mysql_xa_conn(RMID));
        assert_false(
            mysql_stmt_attr_set(statement, STMT_ATTR_CURSOR_TYPE, &(unsigned long){CURSOR_TYPE_READ_ONLY}));
        assert_int_equal(mysql_stmt_prepare(statement, sql, sizeof sql - 1), 0);
        assert_call(start, &xid, TMNOFLAGS, XA_OK);
        assert_int_equal(mysql_stmt_execute(statement), 0);
        if (i % 2 == 0)
            mysql_stmt_close(statement);
        assert_call(end, &xid, TMSUCCESS, XA_OK);
        assert_call(commit, &xid, TMONEPHASE, XA_OK);
        if (i % 2 != 0)
            mysql_stmt_close(statement);
    }
    const char *schema = billing_is_mariadb() ? "information_schema" : "performance_schema";
    assert_eventually(
        server_number(
            BILLING,
            text("SELECT variable_value FROM %s.global_status WHERE variable_name = 'Prepared_stmt_count'",
                 schema)) <= 1,
        30000);
}

static void test_a_branch_whose_socket_is_out_of_reach_is_refused(void **state)
{
    (void)state;
    XID xid = xid_numbered(1);
    choose_switch(subject->server, TMS); /* The server shows its branch just as it would another host's. */
    assert_xa(monitor_close(RMID), XA_OK);
    struct peer *elsewhere = peer_start(PROCESS);
    choose_switch(subject->server, JOINABLE);
    assert_xa(monitor_open(server_url(subject->server), RMID), XA_OK);
    peer_begin(elsewhere, &xid, TMNOFLAGS, 1);
    assert_call(start, &xid, TMJOIN, XAER_RMERR);
    assert_contains(subject->error(), "another host or user");
    assert_call(rollback, &xid, TMNOFLAGS, XA_OK);
    assert_untouched(1);
}

enum moment { OWNER_WORKING, BETWEEN_VISITS, JOINER_WORKING, PREPARED, MOMENT_COUNT };

static void strike_at(enum moment moment, bool strikes_owner, int signal_number, int account)
{
    XID xid = xid_numbered(account);
    struct peer *owner = peer_start(PROCESS);
    struct peer *joiner = peer_start(PROCESS);
    peer_begin(owner, &xid, TMNOFLAGS, account);
    if (moment >= BETWEEN_VISITS)
        assert_peer(owner, END, &xid, TMSUCCESS, XA_OK);
    if (moment >= JOINER_WORKING)
        peer_begin(joiner, &xid, TMJOIN, account);
    if (moment == PREPARED) {
        assert_peer(joiner, END, &xid, TMSUCCESS, XA_OK);
        assert_call(prepare, &xid, TMNOFLAGS, XA_OK);
    }
    pid_t victim = (strikes_owner ? owner : joiner)->pid;
    kill(victim, signal_number);
    assert_int_equal(waitid(P_PID, (id_t)victim, &(siginfo_t){0}, WEXITED | WSTOPPED | WNOWAIT), 0);
    if (moment == PREPARED) {
        assert_eventually(subject->xa->xa_commit_entry(&xid, RMID, TMNOFLAGS) == XA_OK, 10000);
    } else {
        int code = subject->xa->xa_rollback_entry(&xid, RMID, TMNOFLAGS);
        assert_true(code == XA_OK || code == XAER_NOTA);
    }
    if (moment == JOINER_WORKING && strikes_owner)
        assert_peer(joiner, END, &xid, TMSUCCESS, XA_RBCOMMFAIL);
    server_run(subject->server, text("UPDATE accounts SET balance = balance WHERE id = %d", account));
    assert_credited(account, moment == PREPARED ? 2 : 0);
    peer_stop(owner);
    peer_stop(joiner);
}

static void test_a_branch_ends_whole_whoever_dies_or_freezes(void **state)
{
    (void)state;
    for (enum moment moment = OWNER_WORKING; moment < MOMENT_COUNT; moment++)
        strike_at(moment, true, SIGKILL, 1 + (int)moment);
    strike_at(JOINER_WORKING, false, SIGKILL, 11);
    strike_at(JOINER_WORKING, false, SIGSTOP, 12);
    strike_at(on_pq() ? BETWEEN_VISITS : PREPARED, true, SIGSTOP, 13);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        peer_test(test_an_order_passes_through_several_processes),
        peer_test(test_joiners_take_turns),
        peer_test(test_a_branch_that_only_read_votes_so),
        peer_test(test_a_joiners_failure_undoes_the_branch_and_stops_its_caller),
        peer_test(test_a_service_whose_branch_fails_as_it_suspends_commits_nothing),
        peer_test(test_a_commit_in_one_phase_of_a_lost_branch_cannot_pass_for_success),
        peer_test(test_failed_branches_that_nobody_rolls_back_do_not_use_up_the_connections),
        peer_test(test_savepoints_work_on_the_session_of_a_branch_that_failed),
        peer_test(test_a_kept_handle_works_after_the_monitor_reopens_the_switch),
        peer_test(test_a_stray_commit_is_reported),
        peer_test(test_settings_last_for_the_branch_and_no_longer),
        peer_test(test_a_prepared_statement_follows_its_handle),
        peer_test(test_copy_cursors_and_cancelling_work_in_anothers_branch),
        peer_test(test_a_branch_whose_socket_is_out_of_reach_is_refused),
        peer_test(test_a_branch_ends_whole_whoever_dies_or_freezes),
    };
    const struct CMUnitTest postgresql_tests[] = {
        peer_test(test_a_notification_is_not_delivered_by_a_vote),
        peer_test(test_a_service_chooses_its_isolation_level),
        peer_test(test_a_large_object_is_not_committed_by_a_vote),
        peer_test(test_a_large_object_outlasts_a_joiner_with_prepared_statements),
        peer_test(test_a_branch_starts_while_a_notification_is_half_read),
        peer_test(test_a_statement_may_be_prepared_on_a_table_that_the_branch_has_locked),
    };
    const struct CMUnitTest mysql_tests[] = {
        peer_test(test_a_statements_cursor_outlasts_anothers_visit),
        peer_test(test_statements_with_cursors_do_not_pile_up_on_the_server),
    };
    int failed = run_on_switches(JOINABLE, tests, sizeof tests / sizeof *tests);
    choose_switch(ORDERS, JOINABLE);
    failed += cmocka_run_group_tests(postgresql_tests, NULL, NULL);
    choose_switch(BILLING, JOINABLE);
    return failed + cmocka_run_group_tests(mysql_tests, NULL, NULL);
}
