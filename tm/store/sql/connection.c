/*
 * Invariant: a commit is sent only after every statement's reply and row count has been checked, and once it
 * may have been sent, nothing but the server's own refusal counts as failure.
 */
#include "tm/store/sql/connection.h"

#include "xa/xid.h"

#include <string.h>

enum {
    MOST_ATTEMPTS = 8,
    RETRY_JITTER_MS = 10,
    ROLL_DOUBT_MS = 1000,
    ATTEND_PATIENCE_MS = 500,
    ATTEND_PAUSE_MS = 5,
    BARRIER_SERIAL = 1,
    XID_FORMAT = 1,
};

void clerk_init(struct clerk *clerk, struct registry *registry, struct resource *resource)
{
    *clerk = (struct clerk){.registry = registry, .resource = resource};
    clerk->script.dialect = clerk->own_script.dialect = dialect_of(resource->driver);
}

void clerk_release(struct clerk *clerk)
{
    rm_destroy(clerk->rm);
    script_release(&clerk->script);
    script_release(&clerk->own_script);
    array_release(&clerk->work.statements);
}

static bool fail(struct clerk *clerk, const struct fault *cause, const char *advice)
{
    return fault_set(&clerk->registry->fault, cause->kind,
                     "cannot use the decision tables in resource \"%s\": %s%s", clerk->resource->config->name,
                     cause->text, advice);
}

bool clerk_miss_tables(struct clerk *clerk)
{
    clerk->lacks_tables = true;
    return fault_set(&clerk->registry->fault, FAULT_PERMANENT,
                     "resource \"%s\" has no decision tables, or they are incomplete; run `troth init`",
                     clerk->resource->config->name);
}

static bool failed_with(const struct clerk *clerk, const char *postgresql_state, const char *mysql_state)
{
    return strcmp(clerk->work.sqlstate, postgresql_state) == 0 ||
           strcmp(clerk->work.sqlstate, mysql_state) == 0;
}

static bool explain(struct clerk *clerk)
{
    if (failed_with(clerk, "42P01", "42S02"))
        return clerk_miss_tables(clerk);
    const char *advice = "";
    if (failed_with(clerk, "42501", "42000"))
        advice = "; have an administrator run what `troth init --sql` prints";
    else if (failed_with(clerk, "3F000", "3D000"))
        advice = "; name a database or schema in its URL";
    return fail(clerk, rm_fault(clerk->rm), advice);
}

/* Make the script's statements, from `first` on, the next work. */
static bool load(struct clerk *clerk, struct script *script, size_t first)
{
    struct rm_work *work = &clerk->work;
    struct statement *statements = script->batch.statements.items;
    *work = (struct rm_work){.statements = work->statements};
    work->statements.count = 0;
    if (script->batch.mistake.code != TROTH_OK)
        return fault_set(&clerk->registry->fault, FAULT_TRANSIENT, "%s", script->batch.mistake.message);
    for (size_t i = first; i < script->batch.statements.count; i++) {
        struct rm_statement **added = array_push(&work->statements, sizeof(struct rm_statement *));
        if (added == NULL)
            return fault_no_memory(&clerk->registry->fault);
        *added = &statements[i].work;
    }
    return true;
}

static bool run(struct clerk *clerk, struct script *script)
{
    return load(clerk, script, 0) &&
           (rm_run(clerk->rm, &clerk->work, clerk->registry->deadline_ms) == XA_OK || explain(clerk));
}

static bool run_one(struct clerk *clerk, const char *sql)
{
    script_clear(&clerk->own_script);
    script_add(&clerk->own_script, sql);
    return run(clerk, &clerk->own_script);
}

static bool try_to_attend(struct clerk *clerk)
{
    struct script *script = &clerk->own_script;
    script_clear(script);
    script_add(script, script->dialect->attend);
    script_bind(script, clerk->attendee);
    if (!run(clerk, script))
        return false;
    clerk->attends = script_number(script, 0, 0, 0) == 1;
    return true;
}

/*
 * A roll call holds the lock for a moment, and so does a session of ours that is ending. One that holds it
 * for longer keeps the attendee present itself, and each later call tries again.
 */
static bool attend(struct clerk *clerk)
{
    int64_t give_up_ms = LESSER(os_now_ms() + ATTEND_PATIENCE_MS, clerk->registry->deadline_ms);
    while (try_to_attend(clerk)) {
        if (clerk->attends || os_now_ms() >= give_up_ms)
            return true;
        os_sleep_ms(ATTEND_PAUSE_MS);
    }
    return false;
}

static bool set_up_session(struct clerk *clerk)
{
    struct script *script = &clerk->own_script;
    script_clear(script);
    script_add_all(script, script->dialect->settings);
    if (clerk->attendee != 0)
        script_add(script, script->dialect->limit_idling);
    return run(clerk, script) && (clerk->attendee == 0 || attend(clerk));
}

static bool is_open(const struct clerk *clerk)
{
    return clerk->rm != NULL && rm_state(clerk->rm) != RM_CLOSED;
}

static bool reconnect(struct clerk *clerk, bool was_lost)
{
    struct rm_fence former = {0};
    if (clerk->rm != NULL) {
        former = rm_own_fence(clerk->rm);
        rm_close(clerk->rm);
    }
    clerk->attendee = clerk->registry->present_owner;
    clerk->attends = false;
    struct fault fault;
    if (!resource_connect(clerk->resource, &clerk->rm, clerk->attendee != 0 ? clerk->attendee : os_random(),
                          &fault))
        return fail(clerk, &fault, "");
    /* The server may not know that it is lost, and then keeps its locks. */
    if (was_lost && former.connection != 0)
        (void)rm_fence(clerk->rm, former, true, clerk->registry->deadline_ms);
    if (!set_up_session(clerk)) {
        rm_close(clerk->rm);
        return false;
    }
    if (was_lost)
        clerk->roll_in_doubt_until_ms = os_now_ms() + ROLL_DOUBT_MS;
    return true;
}

bool clerk_connect(struct clerk *clerk)
{
    clerk->lacks_tables = false;
    bool is_sound = is_open(clerk) && !rm_is_broken(clerk->rm);
    if (is_sound && clerk->attendee == clerk->registry->present_owner) {
        if (clerk->attendee == 0 || clerk->attends || try_to_attend(clerk))
            return true;
        is_sound = false;
    }
    return reconnect(clerk, clerk->rm != NULL && !is_sound);
}

/* For a failure after which nothing of the attempt can still commit. */
static bool may_try_again(struct clerk *clerk, unsigned attempt)
{
    if (attempt == MOST_ATTEMPTS || os_now_ms() >= clerk->registry->deadline_ms)
        return false;
    if (clerk->registry->fault.kind != FAULT_CONFLICT)
        return attempt == 1 && (!is_open(clerk) || clerk->work.stale);
    os_sleep_ms((int64_t)(os_random() % RETRY_JITTER_MS));
    return true;
}

bool clerk_run(struct clerk *clerk)
{
    for (unsigned attempt = 1; clerk_connect(clerk); attempt++) {
        if (run(clerk, &clerk->script))
            return true;
        if (!may_try_again(clerk, attempt))
            break;
    }
    return false;
}

void clerk_add_barrier(struct clerk *clerk)
{
    struct entry_key key = {ENTRY_FORMAT, os_random(), BARRIER_SERIAL};
    script_add(&clerk->script, "INSERT INTO troth_entries VALUES (?, ?, ?, '')");
    script_bind_key(&clerk->script, key);
    script_delete_entry(&clerk->script, key, TROTH_ANY_ROWS);
}

static int call(struct clerk *clerk, enum rm_verb verb, const XID *xid, long flags)
{
    return rm_call(clerk->rm, &(struct rm_call){.verb = verb,
                                                .xid = xid,
                                                .flags = flags,
                                                .deadline_ms = clerk->registry->deadline_ms,
                                                .work = verb == RM_WORK ? &clerk->work : NULL,
                                                .role = WORK_WHOLE});
}

static bool work_from(struct clerk *clerk, const XID *xid, size_t first)
{
    return load(clerk, &clerk->script, first) &&
           (call(clerk, RM_WORK, xid, TMNOFLAGS) == XA_OK || explain(clerk));
}

static bool has_miscount(troth_batch *batch)
{
    ARRAY_EACH (const struct statement, statement, &batch->statements) {
        if (statement->expected_rows != TROTH_ANY_ROWS &&
            statement->expected_rows != statement->work.row_count) {
            batch->failed = statement;
            return true;
        }
    }
    return false;
}

/* An UPDATE proves nothing, since MySQL skips a row that would stay the same. */
static bool has_written(const troth_batch *batch)
{
    ARRAY_EACH (const struct statement, statement, &batch->statements) {
        const char *sql = statement->work.sql;
        bool writes = strstr(sql, "INSERT") == sql || strstr(sql, "DELETE") == sql;
        if (writes && statement->work.row_count > 0)
            return true;
    }
    return false;
}

/* A commit that wrote nothing waits for neither disk nor standby, which may lack what it found done. */
static bool ensure_a_write(struct clerk *clerk, const XID *xid)
{
    size_t count = clerk->script.batch.statements.count;
    if (has_written(&clerk->script.batch))
        return true;
    clerk_add_barrier(clerk);
    return work_from(clerk, xid, count);
}

static enum clerk_result roll_back(struct clerk *clerk, const XID *xid, enum clerk_result result)
{
    if (rm_state(clerk->rm) == RM_ACTIVE)
        (void)call(clerk, RM_END, xid, TMFAIL);
    if (rm_carries(clerk->rm, xid) && call(clerk, RM_ROLLBACK, xid, TMNOFLAGS) != XA_OK)
        rm_close(clerk->rm);
    return result;
}

static enum clerk_result try_to_commit(struct clerk *clerk)
{
    struct rm_fence fence = rm_own_fence(clerk->rm);
    const uint64_t name[] = {fence.owner, fence.connection, ++clerk->transaction_count};
    XID xid;
    (void)xid_set(&xid, XID_FORMAT, name, sizeof name, "clerk", strlen("clerk"));

    if (!work_from(clerk, &xid, 0))
        return roll_back(clerk, &xid, CLERK_FAILED);
    if (has_miscount(&clerk->script.batch))
        return roll_back(clerk, &xid, CLERK_MISCOUNT);
    if (!ensure_a_write(clerk, &xid) || (call(clerk, RM_END, &xid, TMSUCCESS) != XA_OK && !explain(clerk)))
        return roll_back(clerk, &xid, CLERK_FAILED);

    int code = call(clerk, RM_COMMIT, &xid, TMONEPHASE);
    if (code == XA_OK)
        return CLERK_DURABLE;
    (void)explain(clerk);
    return xa_is_rollback(code) ? CLERK_FAILED : CLERK_UNKNOWN;
}

/* Even with nobody attending, a process that freezes or vanishes must not keep a transaction's locks. */
static enum clerk_result try_with_idling_limited(struct clerk *clerk)
{
    const struct dialect *dialect = clerk->script.dialect;
    if (!run_one(clerk, dialect->limit_idling))
        return CLERK_FAILED;
    enum clerk_result result = try_to_commit(clerk);
    struct fault fault = clerk->registry->fault;
    bool stale = clerk->work.stale;
    (void)run_one(clerk, dialect->allow_idling);
    clerk->registry->fault = fault;
    clerk->work.stale = stale;
    return result;
}

enum clerk_result clerk_commit(struct clerk *clerk)
{
    for (unsigned attempt = 1; clerk_connect(clerk); attempt++) {
        enum clerk_result result =
            clerk->attendee != 0 ? try_to_commit(clerk) : try_with_idling_limited(clerk);
        if (result != CLERK_FAILED || !may_try_again(clerk, attempt))
            return result;
    }
    return CLERK_FAILED;
}
