/*
 * ecpg_prepared.c - carries ECPG's prepared statements from one session to another.
 *
 * ECPG believes that what it has prepared is there for good. In a session that lacks a statement, it can
 * neither run it nor prepare its name again.
 */
#include "drivers/postgresql/ecpg.h"

#include <string.h>
#include <strings.h>

void ecpg_list_prepared(const struct ecpg_record *record, struct buffer *list)
{
    buffer_clear(list);
    for (const struct ecpg_prepared *each = record->prepared; each != NULL; each = each->next) {
        buffer_add(list, each->name, strlen(each->name) + 1);
        buffer_add(list, each->statement->sql, strlen(each->statement->sql) + 1);
    }
}

static bool succeeded(PGresult *result)
{
    bool is_ok = PQresultStatus(result) == PGRES_COMMAND_OK;
    PQclear(result);
    return is_ok;
}

static bool deallocate(PGconn *handle, const char *name, const char *unused)
{
    (void)unused;
    struct buffer sql = {0};
    buffer_printf(&sql, "DEALLOCATE \"%s\"", name); /* As ECPG itself spells it. */
    bool done = !sql.failed && succeeded(PQexec(handle, sql.data));
    buffer_release(&sql);
    return done;
}

/* Of `PREPARE name AS ...`, ECPG keeps the whole command. */
static bool prepare(PGconn *handle, const char *name, const char *sql)
{
    bool is_whole = strncasecmp(sql, "prepare ", strlen("prepare ")) == 0;
    return succeeded(is_whole ? PQexec(handle, sql) : PQprepare(handle, name, sql, 0, NULL));
}

/*
 * Each runs in a transaction or savepoint of its own, so that a failure leaves the application's work sound.
 * A rollback undoes neither PREPARE nor DEALLOCATE. The timeout is for a table that the thread's own
 * suspended branch has locked.
 */
static bool for_each(PGconn *handle, const struct buffer *list,
                     bool (*run)(PGconn *handle, const char *name, const char *sql))
{
    bool is_idle = PQtransactionStatus(handle) == PQTRANS_IDLE;
    const char *enter = is_idle ? "BEGIN; SET LOCAL lock_timeout = '1s'"
                                : "SAVEPOINT troth_ecpg; SET LOCAL lock_timeout = '1s'";
    const char *leave = is_idle ? "ROLLBACK" : "ROLLBACK TO troth_ecpg; RELEASE troth_ecpg";
    bool all_done = !list->failed;
    for (size_t at = 0; at < list->size && !list->failed;) {
        const char *name = list->data + at;
        const char *sql = name + strlen(name) + 1;
        at += strlen(name) + strlen(sql) + 2;
        if (!succeeded(PQexec(handle, enter)))
            return false;
        all_done &= run(handle, name, sql);
        PQclear(PQexec(handle, leave));
    }
    return all_done;
}

bool ecpg_prepare_again(PGconn *handle, const struct buffer *old_list, const struct buffer *new_list)
{
    (void)for_each(handle, old_list, deallocate);
    return for_each(handle, new_list, prepare);
}
