/*
 * bulk.c - keeps a branch from committing after MariaDB may have undone it in silence.
 *
 * With unique_checks and foreign_key_checks both off, InnoDB loads an empty table in bulk (MDEV-24818). Any
 * error then undoes all of the branch and leaves it open, even an error that IGNORE or a handler hides. The
 * server shows this nowhere, so a branch is refused if both were off in it and it may have met an error.
 *
 * The server reports each change of the two in its reply, so they are asked for only after an error, whose
 * reply reports nothing. An indirect link sees no reports and no statements, so it always asks.
 */
#include "drivers/mysql/dialect.h"

#include <stdlib.h>

enum { UNIQUE_CHECKS = 1, FOREIGN_KEY_CHECKS = 2, BOTH_CHECKS = 3 };

#define TRACKED "@@session_track_system_variables"

/* Setting a tracked variable has the server report the changes that an error held back. */
static const char catch_up_sql[] = "SET autocommit = @@autocommit";
static const char track_sql[] =
    "SET session_track_system_variables = IF(" TRACKED " = '*', '*', CONCAT_WS(',', NULLIF(" TRACKED ", ''),"
    " 'autocommit,unique_checks,foreign_key_checks'))";

/* Not by SELECT where it can be helped, since that would change FOUND_ROWS(). */
static const char report_sql[] =
    "SET unique_checks = @@unique_checks, foreign_key_checks = @@foreign_key_checks";
static const char select_sql[] = "SELECT (@@unique_checks = 0) + 2 * (@@foreign_key_checks = 0) LIMIT 1";

bool mysql_may_hide_errors(struct words sql)
{
    static const char *const hiders[] = {"IGNORE", "CALL", "EXECUTE", "HANDLER", "ATOMIC", NULL};
    return words_mention(words_head(sql), hiders);
}

void mysql_bulk_note_statement(struct sql_conn *conn, struct words sql)
{
    static const char *const tracked[] = {"SESSION_TRACK_SYSTEM_VARIABLES", NULL};
    if (!is_mariadb(conn))
        return;
    my_session(conn)->may_have_erred |= mysql_may_hide_errors(sql);
    struct words rest = sql;
    if (words_take(&rest, "SET") && words_mention(rest, tracked))
        my_session(conn)->checks_unknown = true;
}

/* A check that is reported as on may have been off until then, under SET STATEMENT or in a procedure. */
void mysql_bulk_note_variable(struct sql_conn *conn, struct words name, struct words value)
{
    unsigned check = words_take(&name, "UNIQUE_CHECKS")        ? UNIQUE_CHECKS
                     : words_take(&name, "FOREIGN_KEY_CHECKS") ? FOREIGN_KEY_CHECKS
                                                               : 0;
    my_session(conn)->checks_off = words_take(&value, "ON") ? my_session(conn)->checks_off & ~check
                                                            : my_session(conn)->checks_off | check;
    my_session(conn)->checks_were_off |= check;
}

/* Have the server report both checks. One that it does not report counts as off. */
static int have_checks_reported(struct sql_conn *conn)
{
    static const char purpose[] = "track the session's settings";
    int code = pipeline_query(conn, purpose, "%s", catch_up_sql);
    unsigned were_off = my_session(conn)->checks_were_off;
    my_session(conn)->checks_off = BOTH_CHECKS;
    if (code == XA_OK)
        code = pipeline_query(conn, purpose, "%s", track_sql);
    if (code == XA_OK)
        code = pipeline_query(conn, purpose, "%s", report_sql);
    my_session(conn)->checks_were_off = were_off;
    return code;
}

static int select_checks(struct sql_conn *conn)
{
    int code = pipeline_query(conn, "read the session's settings", "%s", select_sql);
    my_session(conn)->checks_off = (unsigned)strtoul(rows_text(&conn->pipeline.rows, 0, 0), NULL, 10);
    return code;
}

static int read_checks(struct sql_conn *conn)
{
    if (!is_mariadb(conn) || conn->read_only_branch ||
        (!my_session(conn)->checks_unknown && !conn->link->is_indirect))
        return XA_OK;
    int code = (conn->link->is_indirect ? select_checks : have_checks_reported)(conn);
    my_session(conn)->checks_were_off |= my_session(conn)->checks_off;
    my_session(conn)->checks_unknown = code != XA_OK;
    return code;
}

int mysql_bulk_start(struct sql_conn *conn)
{
    int code = read_checks(conn);
    my_session(conn)->checks_were_off = my_session(conn)->checks_off;
    my_session(conn)->may_have_erred = conn->link->is_indirect;
    return code;
}

/* A handler in a trigger or a function hides an error behind a statement that looks like any other. */
static int look_for_handlers(struct sql_conn *conn)
{
    int code =
        pipeline_query(conn, "look for triggers and functions", "%s",
                       "SELECT 1 FROM information_schema.session_status"
                       " WHERE variable_name = 'EXECUTED_TRIGGERS' AND variable_value > 0"
                       " UNION SELECT 1 FROM information_schema.routines"
                       " WHERE routine_type <> 'PROCEDURE' AND routine_schema <> 'sys'"
                       " AND (routine_definition REGEXP '(?i)HANDLER|IGNORE|CALL') IS NOT FALSE LIMIT 1");
    my_session(conn)->may_have_erred = rows_count(&conn->pipeline.rows) > 0;
    return code;
}

int mysql_bulk_check(struct sql_conn *conn)
{
    int code = read_checks(conn);
    if (code != XA_OK || my_session(conn)->checks_were_off != BOTH_CHECKS || conn->read_only_branch)
        return code;
    if (!my_session(conn)->may_have_erred)
        code = look_for_handlers(conn);
    if (code != XA_OK || !my_session(conn)->may_have_erred)
        return code;
    return sql_fail(
        conn, XA_RBOTHER, FAULT_PERMANENT,
        "with unique_checks and foreign_key_checks both off, MariaDB can undo a whole transaction "
        "in silence at any error, even one that IGNORE or stored code hides, and this one may "
        "have met one; leave unique_checks on");
}
