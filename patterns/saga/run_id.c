#include "patterns/saga/run_id.h"

#include "xa/base/fault.h"
#include "xa/base/os.h"

#include <stdatomic.h>
#include <string.h>
#include <xxhash.h>

/* Each id that tells of ended runs makes a barrier prune, and short-lived processes must not all look. */
enum { RUNS_PER_TELLING = 256, LOOKING_PERIOD_MS = DAY_MS / 2 };

/*
 * Look on another session, because the caller's transaction may have an old snapshot, or lock what it reads.
 * Leave out the last day, for starts that have not committed and hosts whose clocks lag. A failure is
 * ignored, since it only delays pruning.
 */
static void look(const struct db *starter, const char *name, struct ended_runs *ended)
{
    struct db db;
    troth_session *own;
    if (troth_session_open(troth_session_tm(starter->session), &own, NULL) != TROTH_OK)
        return;
    if (db_open(&db, own, starter->resource, NULL) == TROTH_OK) {
        int64_t now_s = os_unix_time();
        db_add(&db, 1,
               "SELECT min(id) FROM troth_runs {index troth_runs_due} WHERE queue > ' ' AND name = ?");
        db_text(&db, name);
        if (db_commit(&db, NULL) == TROTH_OK) {
            int64_t oldest_s = db_number(&db, 0, 0, 0);
            ended->before_s = LESSER(oldest_s == 0 ? now_s : oldest_s, now_s - DAY_S);
        }
    }
    db_close(&db);
    troth_session_close(own);
}

static int64_t ended_before_s(const struct db *db, const char *name, struct ended_runs *ended)
{
    int64_t due_ms = ended->next_look_ms;
    if (os_now_ms() >= due_ms &&
        atomic_compare_exchange_strong(&ended->next_look_ms, &due_ms, os_now_ms() + LOOKING_PERIOD_MS))
        look(db, name, ended);
    return ended->before_s;
}

troth_result run_id_make(char id[ID_SIZE], const struct db *db, const char *saga, struct ended_runs *ended,
                         troth_error *err)
{
    char caller[3 * TROTH_NAME_SIZE];
    line_format(caller, sizeof caller, "%s/%s/%s",
                troth_config_name(troth_tm_config(troth_session_tm(db->session))), db->resource, saga);
    bool tells = os_random() % RUNS_PER_TELLING == 0;
    return id_make_run(id, (uint32_t)XXH64(caller, strlen(caller), 0),
                       tells ? ended_before_s(db, saga, ended) : 0, err);
}
