#include "drivers/odbc/connection.h"

#include "drivers/sql.h"
#include "xa/base/os.h"

#include <string.h>

enum { LEAST_MYSQL_ERROR = 1000 }; /* A lower number is an ODBC driver's own. */

/* An environment for each connection, because unixODBC may be set to run one call at a time in each. */
bool odbc_handles_open(struct odbc_handles *handles)
{
    return SQL_SUCCEEDED(SQLAllocHandle(SQL_HANDLE_ENV, SQL_NULL_HANDLE, &handles->environment)) &&
           SQL_SUCCEEDED(
               SQLSetEnvAttr(handles->environment, SQL_ATTR_ODBC_VERSION, (SQLPOINTER)SQL_OV_ODBC3, 0)) &&
           SQL_SUCCEEDED(SQLAllocHandle(SQL_HANDLE_DBC, handles->environment, &handles->connection));
}

static void close_handles(struct odbc_handles *handles)
{
    if (handles->connection != SQL_NULL_HDBC)
        (void)SQLFreeHandle(SQL_HANDLE_DBC, handles->connection);
    if (handles->environment != SQL_NULL_HENV)
        (void)SQLFreeHandle(SQL_HANDLE_ENV, handles->environment);
}

/* This frees every statement handle of the connection, the application's too. */
static void hang_up(struct odbc_conn *conn)
{
    if (conn->statement != SQL_NULL_HSTMT)
        (void)SQLFreeHandle(SQL_HANDLE_STMT, conn->statement);
    conn->statement = SQL_NULL_HSTMT;
    if (conn->handles.connection != SQL_NULL_HDBC)
        (void)SQLDisconnect(conn->handles.connection);
}

/* Tell a set-up or a server that refuses us, which needs a person, from a server that is down. */
static bool explain_refusal(struct odbc_conn *conn)
{
    static const char *const states[] = {"IM", "01", "28", "3D", "42", NULL};
    static const char *const phrases[] = {"authentication failed", "does not exist", "pg_hba.conf",
                                          "no password supplied",  "certificate",    "Access denied",
                                          "Unknown database"};
    struct reply *error = &conn->reply;
    odbc_describe(conn, SQL_HANDLE_DBC, conn->handles.connection, error);
    bool refused = sql_state_is_in(error->sqlstate, states);
    for (size_t i = 0; i < COUNT_OF(phrases); i++)
        refused |= strstr(error->message, phrases[i]) != NULL;
    refused &= !mysql_error_is_a_shortage(error->number);
    struct fault *fault = &conn->sql.base.fault;
    fault_set(fault, refused ? FAULT_PERMANENT : FAULT_TRANSIENT, "cannot connect: %s (SQLSTATE %s)",
              error->message, error->sqlstate);
    fault->detail.number = error->number < LEAST_MYSQL_ERROR ? 0 : error->number;
    memcpy(fault->detail.sqlstate, error->sqlstate, sizeof fault->detail.sqlstate);
    return false;
}

static bool log_in(struct odbc_conn *conn, int64_t timeout_ms)
{
    SQLHDBC handle = conn->handles.connection;
    char *string = source_next_string(&conn->source, password_or(&conn->sql.password, NULL));
    if (string == NULL)
        return fault_no_memory(&conn->sql.base.fault);
    uintptr_t timeout_s = sql_whole_seconds(timeout_ms);
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): ODBC takes numbers as pointers. */
    (void)SQLSetConnectAttr(handle, SQL_ATTR_LOGIN_TIMEOUT, (SQLPOINTER)timeout_s, 0);
    if (!SQL_SUCCEEDED(
            SQLDriverConnect(handle, NULL, (SQLCHAR *)string, SQL_NTS, NULL, 0, NULL, SQL_DRIVER_NOPROMPT)))
        return explain_refusal(conn);
    return SQL_SUCCEEDED(SQLAllocHandle(SQL_HANDLE_STMT, handle, &conn->statement)) || explain_refusal(conn);
}

static bool choose_dialect(struct odbc_conn *conn)
{
    char name[64] = "";
    (void)SQLGetInfo(conn->handles.connection, SQL_DBMS_NAME, name, sizeof name, NULL);
    bool is_postgresql = strcmp(name, "PostgreSQL") == 0;
    conn->sql.dialect = is_postgresql ? &postgresql_dialect : &mysql_dialect;
    conn->sql.session = is_postgresql ? (void *)&conn->postgresql : &conn->mysql;
    if (is_postgresql || strcmp(name, "MariaDB") == 0 || strcmp(name, "MySQL") == 0)
        return true;
    return fault_set(
        &conn->sql.base.fault, FAULT_PERMANENT,
        "the database is \"%s\", and through ODBC Troth knows only PostgreSQL and MariaDB; if it "
        "has an XA switch, give that as `switch`",
        name);
}

static bool connect_link(struct sql_conn *sql, int64_t timeout_ms)
{
    struct odbc_conn *conn = (struct odbc_conn *)sql;
    hang_up(conn);
    int fd = -1;
    if (log_in(conn, timeout_ms) && choose_dialect(conn))
        fd = odbc_find_socket(conn, os_now_ms() + timeout_ms);
    if (fd < 0 || !wire_attach(&sql->wire, fd, &sql->base.fault)) {
        hang_up(conn); /* With no wire to cut, the handle would go on working. */
        return false;
    }
    wire_keep_alive(&sql->wire);
    return true;
}

/* The application may hold statement handles, so they are left to fail until the next connect. */
static void disconnect_link(struct sql_conn *sql)
{
    struct odbc_conn *conn = (struct odbc_conn *)sql;
    conn->in_branch = conn->is_ending = false;
}

static void release_link(struct sql_conn *sql)
{
    struct odbc_conn *conn = (struct odbc_conn *)sql;
    hang_up(conn);
    wire_detach(&sql->wire);
    close_handles(&conn->handles);
    source_release(&conn->source);
    rows_release(&conn->rows);
}

static void watch(struct sql_conn *sql, bool in_branch)
{
    struct odbc_conn *conn = (struct odbc_conn *)sql;
    conn->is_ending = conn->in_branch && !in_branch;
    conn->in_branch = in_branch;
    if (in_branch && conn->mysql.is_mariadb && sql->request.step == STEP_BEGIN)
        odbc_start_counting(conn);
}

/* A branch is checked at xa_end, before any other request. A detached one is prepared there instead. */
static bool is_being_ended(const struct sql_conn *sql)
{
    return sql->request.step == STEP_BEGIN ||
           (sql->request.step == STEP_PREPARE && sql->sharing == RM_DETACHED);
}

/* ODBC shows nothing of what the application ran. On PostgreSQL, the statement that ends the branch does. */
static enum link_state inspect(struct sql_conn *sql, struct reply *last_error)
{
    struct odbc_conn *conn = (struct odbc_conn *)sql;
    /* psqlODBC ends the transaction when autocommit is turned off. That shows even on a lost connection. */
    if (conn->in_branch && odbc_is_postgresql(conn) && !odbc_autocommit_is_on(conn))
        return LINK_ESCAPED;
    if (wire_is_hung_up(&sql->wire))
        return LINK_LOST;
    if (conn->in_branch)
        return conn->mysql.is_mariadb && is_being_ended(sql) ? odbc_find_failure(conn, last_error)
                                                             : LINK_IN_TRANSACTION;
    sql->fence_in_doubt = conn->postgresql.settings_touched = true;
    wire_arm(&sql->wire, os_now_ms() + PROBE_MS);
    bool idle = odbc_turn_autocommit_on(conn);
    wire_disarm(&sql->wire);
    if (idle)
        return LINK_IDLE;
    return conn->reply.status == REPLY_LOST ? LINK_LOST : LINK_IN_TRANSACTION;
}

static void *handle_of(struct rm_conn *base)
{
    return ((struct odbc_conn *)base)->handles.connection;
}

static const struct link odbc_link = {
    .window_items = 1,
    .is_indirect = true,
    .connect = connect_link,
    .disconnect = disconnect_link,
    .release = release_link,
    .send = odbc_send,
    .receive = odbc_receive,
    .watch = watch,
    .inspect = inspect,
};

static bool init(struct rm_conn *base, const struct rm_target *target, struct fault *fault)
{
    struct odbc_conn *conn = (struct odbc_conn *)base;
    sql_init(&conn->sql, &odbc_link, target);
    return source_parse(&conn->source, target->url, &conn->sql.password, fault) &&
           (odbc_handles_open(&conn->handles) || fault_no_memory(fault));
}

const struct rm_driver troth_odbc_driver = {
    SQL_DRIVER,
    .kind = "ODBC",
    .cannot_withhold = true, /* ODBC cannot refuse statements, so a branch is begun before any can run. */
    .cannot_run_work = true,
    .conn_size = sizeof(struct odbc_conn),
    .init = init,
    .handle = handle_of,
};
