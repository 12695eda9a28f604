/* link.c - the life of a connection through a MySQL client, and what the application has done with it. */
#include "drivers/mysql/connection.h"

#include "drivers/sql.h"

#include <stdio.h>
#include <string.h>

/* The library refuses every statement while it believes that a result is waiting to be fetched. */
static void withhold(struct rm_conn *base)
{
    struct my_conn *conn = (struct my_conn *)base;
    if (conn->withheld || !conn->initialised)
        return;
    conn->withheld = true;
    conn->true_status = conn->handle.status;
    conn->handle.net.last_errno = 0;
    if (conn->true_status == MYSQL_STATUS_READY)
        conn->handle.status = MYSQL_STATUS_USE_RESULT;
}

static int restore(struct rm_conn *base)
{
    struct my_conn *conn = (struct my_conn *)base;
    if (!conn->withheld)
        return XA_OK;
    conn->withheld = false;
    if (conn->true_status == MYSQL_STATUS_READY)
        conn->handle.status = MYSQL_STATUS_READY;
    return sql_misused(&conn->sql, mysql_errno(&conn->handle) == 0 ? MISUSE_NONE : MISUSE_REFUSED);
}

static void disconnect_link(struct sql_conn *sql)
{
    (void)my_renew_handle((struct my_conn *)sql);
}

static void release_link(struct sql_conn *sql)
{
    struct my_conn *conn = (struct my_conn *)sql;
    my_close_handle(conn);
    if (conn->has_stale)
        mysql_close(&conn->stale);
    wire_detach(&sql->wire);
    watch_release(&conn->watch);
    address_release(&conn->address);
}

static const char *charset_of(struct sql_conn *sql)
{
    return mysql_character_set_name(&((struct my_conn *)sql)->handle);
}

static void watch(struct sql_conn *sql, bool in_branch)
{
    struct my_conn *conn = (struct my_conn *)sql;
    if (in_branch && !conn->in_branch)
        watch_start_branch(&conn->watch);
    conn->in_branch = in_branch;
}

/* A prepared statement stays with the database that was current when it was prepared. */
static void follow_database(struct my_conn *conn)
{
    const char *database = conn->handle.db == NULL ? "" : conn->handle.db;
    if (strncmp(conn->database, database, sizeof conn->database - 1) == 0)
        return;
    (void)snprintf(conn->database, sizeof conn->database, "%s", database);
    cache_doubt(&conn->sql.cache);
}

static enum link_state inspect(struct sql_conn *sql, struct reply *last_error)
{
    struct my_conn *conn = (struct my_conn *)sql;
    MYSQL *handle = &conn->handle;
    if (mysql_thread_id(handle) != conn->session_id)
        return conn->in_branch ? LINK_ESCAPED : LINK_LOST;
    const struct reply *failure = watch_failure(conn);
    if (failure != NULL)
        *last_error = *failure;
    /* As MySQL kills a session, it says only that the statement was interrupted. */
    bool was_killed = failure != NULL && failure->number == INTERRUPTED && wire_is_hung_up(&sql->wire);
    if (client_socket(handle) < 0 || was_killed)
        return LINK_LOST;
    if (handle->status != MYSQL_STATUS_READY || mysql_more_results(handle))
        return LINK_BUSY;
    follow_database(conn);
    sql->fence_in_doubt = handle->affected_rows != UNTOUCHED;
    if (!conn->in_branch)
        return LINK_IDLE; /* XA START finds out about a local transaction. */
    return failure != NULL ? LINK_FAILED : LINK_IN_TRANSACTION;
}

static bool holds_back_commits(struct sql_conn *sql)
{
    unsigned status = ((struct my_conn *)sql)->handle.server_status;
    return (status & SERVER_STATUS_IN_TRANS) != 0 || (status & SERVER_STATUS_AUTOCOMMIT) == 0;
}

static void *handle_of(struct rm_conn *base)
{
    struct my_conn *conn = (struct my_conn *)base;
    /* The application's own statements on it would otherwise kill the process when a connection breaks. */
    if (conn->can_raise_sigpipe)
        client_allow_ignoring_sigpipe();
    return conn->initialised ? &conn->handle : NULL;
}

static bool is_busy(struct sql_conn *sql)
{
    return ((struct my_conn *)sql)->awaited != AWAITS_NOTHING;
}

static const struct link my_link = {
    .window_items = CLIENT_WINDOW,
    .window_bytes = (size_t)32 * 1024,
    .charset = charset_of,
    .connect = my_connect,
    .disconnect = disconnect_link,
    .release = release_link,
    .send = my_send,
    .receive = my_receive,
    .is_busy = is_busy,
    .watch = watch,
    .inspect = inspect,
    .holds_back_commits = holds_back_commits,
};

/* Nothing shows which of several servers is the primary, and a replica may accept writes. */
static bool check_hosts(const struct address *address, bool read_only, struct fault *fault)
{
    return address->host_count == 1 || read_only ||
           fault_set(fault, FAULT_PERMANENT,
                     "the URL lists more than one host, which on MySQL only a read_only resource may; give a "
                     "name or a proxy that always leads to the primary");
}

static bool init(struct rm_conn *base, const struct rm_target *target, struct fault *fault)
{
    struct my_conn *conn = (struct my_conn *)base;
    sql_init(&conn->sql, &my_link, target);
    conn->sql.dialect = &mysql_dialect;
    conn->sql.session = &conn->session;
    return client_start(fault) && address_parse(&conn->address, target->url, fault) &&
           check_hosts(&conn->address, target->read_only, fault) &&
           password_use_file(&conn->sql.password, conn->address.parts[PART_PASSWORD_FILE], fault);
}

const struct rm_driver troth_mysql_driver = {
    SQL_DRIVER,   .kind = "MySQL",     .catalog = &mysql_catalog, .conn_size = sizeof(struct my_conn),
    .init = init, .handle = handle_of, .withhold = withhold,      .restore = restore,
};
