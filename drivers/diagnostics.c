/* diagnostics.c - a server's flaws. The first fails an ordinary connection; `troth doctor` hears all. */
#include "drivers/dialect.h"

enum { MOST_FLAWS_TOLD = 50 };

void sql_tell(struct sql_conn *conn, enum diagnostic_grade grade, const char *check, const char *message,
              const char *fix)
{
    if (conn->diagnostics != NULL)
        conn->diagnostics->tell(conn->diagnostics, grade, check, message, fix);
}

bool sql_unfit(struct sql_conn *conn, enum fault_kind kind, const char *fix, const char *format, ...)
{
    char cause[256];
    va_list args;
    va_start(args, format);
    line_vformat(cause, sizeof cause, format, args);
    va_end(args);
    sql_tell(conn, DIAGNOSTIC_UNFIT, "settings", cause, fix);
    return conn->diagnostics != NULL || fault_set(&conn->base.fault, kind, "%s; %s", cause, fix);
}

static bool ask(struct sql_conn *conn, const struct question *question)
{
    const struct rows *flaws = &conn->pipeline.rows;
    int code = pipeline_query(conn, "check this", "%s", question->sql);
    if (code == XAER_RMFAIL)
        return false;
    if (code != XA_OK) {
        sql_tell(conn, DIAGNOSTIC_RISK, question->check, conn->base.fault.text,
                 "run `troth doctor` as a user who may read the server's catalogue");
        return true;
    }
    size_t count = rows_count(flaws);
    if (count == 0 && question->if_none != NULL)
        sql_tell(conn, DIAGNOSTIC_FINE, question->check, question->if_none, "");
    for (size_t row = 0; row < LESSER(count, MOST_FLAWS_TOLD); row++)
        sql_tell(conn, question->grade, question->check, rows_text(flaws, row, 0), rows_text(flaws, row, 1));
    if (count > MOST_FLAWS_TOLD) {
        char more[64];
        line_format(more, sizeof more, "there are %zu more like these", count - MOST_FLAWS_TOLD);
        sql_tell(conn, question->grade, question->check, more,
                 "fix those above, and run `troth doctor` again");
    }
    return true;
}

bool sql_diagnose(struct sql_conn *conn)
{
    for (const struct question *question = conn->dialect->questions; question->check != NULL; question++) {
        bool is_needed = question->grade == DIAGNOSTIC_FINE || !conn->read_only_target;
        if (is_needed && (question->applies == NULL || question->applies(conn)) && !ask(conn, question))
            return false;
    }
    return true;
}
