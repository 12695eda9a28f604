#include "patterns/saga/run_id.h"

#include "xa/base/fault.h"
#include "xa/base/os.h"

#include <stdatomic.h>
#include <string.h>
#include <xxhash.h>

/* Each id that tells of ended runs makes a barrier prune, and short-lived processes must not all read. */
enum { RUNS_PER_TELLING = 256 };
enum { READING_PERIOD_MS = DAY_MS / 24, SURVEY_PERIOD_MS = DAY_MS / 2, SURVEY_TIMEOUT_MS = 300000 };

/* True for one thread in each period. */
static bool take_turn(_Atomic int64_t *next_ms)
{
    int64_t due_ms = *next_ms;
    return os_now_ms() >= due_ms &&
           atomic_compare_exchange_strong(next_ms, &due_ms, os_now_ms() + READING_PERIOD_MS);
}

static bool is_survey_due(struct db *db, const char *saga)
{
    db_add(db, TROTH_ANY_ROWS, "SELECT 1 FROM troth_sagas WHERE name = ? AND surveyed_at > {now} - ?");
    db_text(db, saga);
    db_int(db, SURVEY_PERIOD_MS);
    return db_run(db, NULL) == TROTH_OK && db_rows(db, 0) == 0;
}

/* Leave out the last day, for starts that have not committed and hosts whose clocks lag. */
void run_id_survey(struct db *db, const char *saga, struct ended_runs *ended)
{
    if (!take_turn(&ended->next_survey_ms) || !is_survey_due(db, saga))
        return;
    int64_t now_s = os_unix_time();
    db_add(db, 1, "SELECT min(id) FROM troth_runs WHERE name = ? AND queue <> ''");
    db_text(db, saga);
    if (db_commit_within(db, SURVEY_TIMEOUT_MS, NULL) != TROTH_OK)
        return;
    int64_t oldest_s = db_number(db, 0, 0, 0);
    db_add(db, TROTH_ANY_ROWS,
           "INSERT INTO troth_sagas (name, ended_before_s, surveyed_at) VALUES (?, ?, {now})"
           " {or_update name|ended_before_s = {proposed ended_before_s}, surveyed_at = {now}}");
    db_text(db, saga);
    db_int(db, LESSER(oldest_s == 0 ? now_s : oldest_s, now_s - DAY_S));
    (void)db_run(db, NULL);
}

/* Read on another session, because the caller's transaction may lock what it reads, and must not fail. */
static void read_survey(const struct db *starter, const char *saga, struct ended_runs *ended)
{
    struct db db;
    troth_session *own;
    if (troth_session_open(troth_session_tm(starter->session), &own, NULL) != TROTH_OK)
        return;
    if (db_open(&db, own, starter->resource, NULL) == TROTH_OK) {
        db_add(&db, TROTH_ANY_ROWS, "SELECT ended_before_s FROM troth_sagas WHERE name = ?");
        db_text(&db, saga);
        if (db_run(&db, NULL) == TROTH_OK)
            ended->before_s = db_number(&db, 0, 0, 0);
    }
    db_close(&db);
    troth_session_close(own);
}

static int64_t ended_before_s(const struct db *db, const char *saga, struct ended_runs *ended)
{
    if (take_turn(&ended->next_read_ms))
        read_survey(db, saga, ended);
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
