/* engine.c - opening an engine, starting runs, and finding the next one to advance. */
#include "patterns/saga/engine.h"

#include "patterns/schema.h"
#include "tm/base/error.h"
#include "xa/base/os.h"
#include "xa/base/unwind.h"

#include <stdlib.h>
#include <string.h>

enum { FIRST_IDLE_MS = 5, LONGEST_IDLE_MS = 200, PRUNING_PERIOD_MS = 10000 };

static troth_result add_plan(troth_engine *engine, const troth_saga *saga, troth_error *err)
{
    struct plan *plan = &engine->plans[engine->plan_count++];
    troth_result result = plan_make(plan, saga, err);
    for (const struct plan *earlier = engine->plans; result == TROTH_OK && earlier < plan; earlier++) {
        if (strcmp(earlier->queue, plan->queue) == 0)
            return error_set(err, TROTH_EUSAGE, "saga %s has two definitions of version %u", saga->name,
                             saga->version);
    }
    if (result == TROTH_OK && plan->posts && engine->poster == NULL &&
        (engine->poster = poster_create()) == NULL)
        return error_no_memory(err);
    return result;
}

troth_result troth_engine_open(troth_tm *tm, const char *resource, const troth_saga *const *sagas,
                               troth_engine **out, troth_error *err)
{
    HOLD_CANCELLATION;
    size_t count = 0;
    *out = NULL;
    if (tm == NULL || sagas == NULL || sagas[0] == NULL)
        return error_set(err, TROTH_EUSAGE, "an engine needs an open manager and at least one definition");
    troth_result result = db_check_resource(troth_tm_config(tm), resource, err);
    if (result != TROTH_OK)
        return result;
    while (sagas[count] != NULL)
        count++;
    troth_engine *engine = calloc(1, sizeof *engine + count * sizeof engine->plans[0]);
    if (engine == NULL)
        return error_no_memory(err);
    line_format(engine->resource, sizeof engine->resource, "%s", resource);
    for (size_t i = 0; i < count && result == TROTH_OK; i++)
        result = add_plan(engine, sagas[i], err);
    if (result == TROTH_OK)
        *out = engine;
    else
        troth_engine_close(engine);
    return result;
}

void troth_engine_close(troth_engine *engine)
{
    HOLD_CANCELLATION;
    if (engine == NULL)
        return;
    for (size_t i = 0; i < engine->plan_count; i++)
        plan_release(&engine->plans[i]);
    poster_destroy(engine->poster);
    free(engine);
}

/* The tables are looked at on first use, so that an engine opens while its database is down. */
static troth_result open_db(troth_engine *engine, troth_session *session, bool drives, struct db *db,
                            troth_error *err)
{
    if (engine == NULL)
        return error_set(err, TROTH_EUSAGE, "the engine is NULL; check the result of troth_engine_open()");
    if (drives && troth_in_transaction(session))
        return error_set(err, TROTH_EUSAGE,
                         "a transaction is open; end it first, or use troth_saga_start() in it");
    troth_result result = db_open(db, session, engine->resource, err);
    if (result == TROTH_OK && !engine->checked && (result = schema_check(db, &runs_schema, err)) == TROTH_OK)
        engine->checked = true;
    return result;
}

static const struct plan *newest_plan(const troth_engine *engine, const char *name)
{
    const struct plan *newest = NULL;
    for (const struct plan *plan = engine->plans; name != NULL && plan < engine->plans + engine->plan_count;
         plan++) {
        if (strcmp(plan->saga.name, name) == 0 &&
            (newest == NULL || plan->saga.version > newest->saga.version))
            newest = plan;
    }
    return newest;
}

struct request {
    const char *name;
    const char *key;
    const void *payload;
    size_t size;
};

static troth_result make_run(troth_engine *engine, const struct db *db, const struct request *request,
                             struct run *run, troth_error *err)
{
    size_t key_size = request->key == NULL ? 0 : strlen(request->key);
    if ((run->plan = newest_plan(engine, request->name)) == NULL)
        return error_set(err, TROTH_EUSAGE, "the engine has no saga named %s",
                         request->name == NULL ? "" : request->name);
    if (key_size == 0 || key_size > TROTH_MAX_KEY)
        return error_set(err, TROTH_EUSAGE, "a run needs a key of 1 to %d bytes, such as an order's number",
                         TROTH_MAX_KEY);
    if (request->size > TROTH_MAX_PAYLOAD || (request->payload == NULL && request->size > 0))
        return error_set(err, TROTH_EUSAGE,
                         "a payload must be at most %d bytes, and not NULL unless it is empty",
                         TROTH_MAX_PAYLOAD);
    memcpy(run->key, request->key, key_size);
    buffer_add(&run->payload, request->payload, request->size);
    if (run->payload.failed)
        return error_no_memory(err);
    return run_id_make(run->id, db, request->name, &engine->plans[run->plan - engine->plans].ended, err);
}

/* With `state`, also advance it. */
static troth_result start(troth_engine *engine, troth_session *session, const struct request *request,
                          troth_saga_state *state, troth_error *err)
{
    ON_LEAVING(db_close) struct db db = {0};
    ON_LEAVING(run_release) struct run run = {0};
    bool inserted = false;
    troth_result result = open_db(engine, session, state != NULL, &db, err);
    if (result == TROTH_OK && (result = make_run(engine, &db, request, &run, err)) == TROTH_OK)
        result = runs_insert(&db, &run, state != NULL, &inserted, err);
    if (inserted && state != NULL)
        result = drive(engine, &db, &run, err);
    if (state != NULL)
        *state = run.at.state;
    return result;
}

troth_result troth_saga_start(troth_engine *engine, troth_session *session, const char *name, const char *key,
                              const void *payload, size_t size, troth_error *err)
{
    HOLD_CANCELLATION;
    troth_error failure;
    troth_result result = start(engine, session, &(struct request){name, key, payload, size}, NULL, &failure);
    if (result != TROTH_OK) /* The caller's work must not commit without its run. */
        troth_set_rollback_only(session, failure.message);
    return error_pass_on(result, &failure, err);
}

troth_result troth_saga_run(troth_engine *engine, troth_session *session, const char *name, const char *key,
                            const void *payload, size_t size, troth_saga_state *state, troth_error *err)
{
    CANCELLATION_POINT;
    troth_saga_state unused;
    return start(engine, session, &(struct request){name, key, payload, size},
                 state == NULL ? &unused : state, err);
}

static troth_result prune_if_due(troth_engine *engine, struct db *db, troth_error *err)
{
    int64_t due_ms = engine->next_pruning_ms;
    bool more = false;
    if (os_now_ms() < due_ms ||
        !atomic_compare_exchange_strong(&engine->next_pruning_ms, &due_ms, os_now_ms() + PRUNING_PERIOD_MS))
        return TROTH_OK;
    troth_result result = runs_prune(db, &more, err);
    if (more)
        engine->next_pruning_ms = 0;
    for (size_t i = 0; i < engine->plan_count && result == TROTH_OK; i++)
        run_id_survey(db, engine->plans[i].saga.name, &engine->plans[i].ended);
    return result;
}

/* Each call starts at the next definition, so that a busy one starves no other. */
static troth_result claim_any(troth_engine *engine, struct db *db, struct run *run, bool *claimed,
                              troth_error *err)
{
    troth_result result = prune_if_due(engine, db, err);
    size_t first = engine->next_plan++;
    for (size_t i = 0; i < engine->plan_count && result == TROTH_OK && !*claimed; i++) {
        run->plan = &engine->plans[(first + i) % engine->plan_count];
        result = runs_claim(db, run, claimed, err);
    }
    return result;
}

troth_result troth_engine_work(troth_engine *engine, troth_session *session, int64_t wait_ms, bool *worked,
                               troth_error *err)
{
    CANCELLATION_POINT;
    ON_LEAVING(db_close) struct db db = {0};
    ON_LEAVING(run_release) struct run run = {0};
    bool claimed = false;
    int64_t began_ms = os_now_ms();
    troth_result result = open_db(engine, session, true, &db, err);
    for (int64_t idle_ms = FIRST_IDLE_MS; result == TROTH_OK;
         idle_ms = LESSER(2 * idle_ms, LONGEST_IDLE_MS)) {
        result = claim_any(engine, &db, &run, &claimed, err);
        int64_t left_ms = wait_ms - (os_now_ms() - began_ms);
        if (claimed || result != TROTH_OK || left_ms <= 0)
            break;
        unwind_if_cancelled();
        os_sleep_ms(LESSER(idle_ms, left_ms));
    }
    if (claimed)
        result = drive(engine, &db, &run, err);
    if (worked != NULL)
        *worked = claimed;
    return result;
}
