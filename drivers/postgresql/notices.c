/*
 * notices.c - sees the warning that a wait for the synchronous standby was cut short.
 *
 * It is known by the server function that raises it, which is the same in every language. An application may
 * have its own notice receiver, and libpq can neither chain one nor give back its argument. Then our own
 * replies are read under libpq's protocol trace, which shows every notice.
 */
#include "drivers/postgresql/connection.h"

#include "drivers/postgresql/ecpg.h"

#include <string.h>

#define WAIT_FUNCTION "SyncRepWaitForLSN"

/* libpq would print these. An application that wants them sets its own receiver when it connects. */
void pq_receive_notice(void *argument, const PGresult *notice)
{
    struct pq_conn *conn = argument;
    const char *sqlstate = PQresultErrorField(notice, PG_DIAG_SQLSTATE);
    const char *message = PQresultErrorField(notice, PG_DIAG_MESSAGE_PRIMARY);
    const char *function = PQresultErrorField(notice, PG_DIAG_SOURCE_FUNCTION);
    if (sqlstate != NULL && message != NULL && strcmp(sqlstate, "01000") == 0)
        line_format(conn->notice, sizeof conn->notice, "%s", message);
    if (function != NULL && strcmp(function, WAIT_FUNCTION) == 0)
        conn->sql.pipeline.wait_cut_short = true;
    if (!conn->receiving && conn->sql.sharing != RM_PRIVATE)
        ecpg_report_notice(notice);
}

static ssize_t read_trace(void *argument, const char *line, size_t size)
{
    static const char field[] = " R \"" WAIT_FUNCTION "\"";
    struct pq_conn *conn = argument;
    if (memmem(line, size, field, strlen(field)) != NULL)
        conn->sql.pipeline.wait_cut_short = true;
    return (ssize_t)size;
}

bool pq_start_listening(struct pq_conn *conn)
{
    bool may_wait = conn->sql.request.step != STEP_BEGIN && conn->sql.request.step != STEP_WORK;
    if (!may_wait || PQsetNoticeReceiver(conn->handle, NULL, NULL) == pq_receive_notice)
        return true;
    conn->trace = fopencookie(conn, "w", (cookie_io_functions_t){.write = read_trace});
    if (conn->trace == NULL)
        return false;
    (void)setvbuf(conn->trace, NULL, _IOLBF, 0); /* Each message is a line, so none is split. */
    PQtrace(conn->handle, conn->trace);
    return true;
}

void pq_stop_listening(struct pq_conn *conn)
{
    if (conn->trace == NULL)
        return;
    PQuntrace(conn->handle);
    (void)fclose(conn->trace);
    conn->trace = NULL;
}
