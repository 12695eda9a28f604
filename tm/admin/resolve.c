/*
 * resolve.c - commits or rolls back prepared branches because an operator says so.
 *
 * Invariant: no branch is touched until the resolution is durable, and a check made after that still finds
 * nothing against it. Calls that race, or are killed, never act in both directions.
 *
 * A store offers no lock and no "write if absent" for resolutions: each call adds a record of its own, and
 * then reads the others'. The records are ordered by a number, the ballot, as in Paxos. A call
 *
 *   1. checks, and picks a ballot above all that it sees;
 *   2. stores its resolution as proposed, which binds nobody, and checks again;
 *   3. stores it as made, and checks again;
 *   4. finishes the branches.
 *
 * It withdraws its resolution if a check sees a higher ballot, or a made resolution in the other direction.
 * Of the made resolutions, the one with the highest ballot binds.
 *
 * Suppose that a call reaches step 4. Its last check saw no higher ballot, so any higher one is proposed
 * later, finds this resolution in step 2, and can only repeat it. That is what step 2 is for: without it, a
 * contrary call that was killed just after its write would outrank the one that acted.
 */
#include "tm/admin/inspect.h"
#include "tm/base/completion.h"
#include "tm/base/error.h"
#include "xa/base/unwind.h"

#include <assert.h>
#include <stdio.h>

/* One inspection of the transaction, to see whether anything forbids the request. */
struct check {
    struct inspection inspection;
    struct report report;
    bool commit;
    size_t prepared_count;
};

static troth_result check_direction(const struct check *check, troth_error *err)
{
    const struct log_state *state = &check->inspection.pass.survey.state;
    const troth_transaction *transaction = &check->report.transaction;
    const char *other_way = check->commit ? "rollback" : "commit";
    if (state_is_resolved(state, transaction->id, !check->commit))
        return error_set(err, TROTH_EUSAGE,
                         "refused: it was resolved earlier with --%s, and the other way could "
                         "leave it half committed; `troth show` says by whom",
                         other_way);
    if (transaction->decision == (check->commit ? TROTH_OUTCOME_ROLLED_BACK : TROTH_OUTCOME_COMMITTED))
        return error_set(err, TROTH_EUSAGE, "refused: its decision is %s; `troth status` gives the next step",
                         other_way);
    return TROTH_OK;
}

/* The store may not know the owner, so every server is asked whether it still has a session. */
static troth_result check_owner_is_gone(const struct pass *pass, uint64_t owner, troth_error *err)
{
    for (size_t i = 0; i < pass->visit_count; i++) {
        const struct visit *visit = &pass->visits[i];
        const char *name = visit->resource->config->name;
        int code = !visit->reached ? XAER_RMFAIL
                                   : rm_fence(visit->rm, (struct rm_fence){owner, 0}, false,
                                              manager_server_deadline(pass->tm));
        if (code == XA_RETRY)
            return error_set(err, TROTH_EUSAGE,
                             "refused: its process is still connected to \"%s\"; let it finish, or stop it",
                             name);
        if (code != XA_OK && !visit->resource->config->read_only)
            return error_set(err, TROTH_ERESOURCE,
                             "refused: resource \"%s\" may hold a branch of it, so bring that back first: %s",
                             name, visit->reached ? rm_fault(visit->rm)->text : visit->obstacle.text);
    }
    return TROTH_OK;
}

static troth_result check_branch(const struct check *check, const troth_branch *branch, troth_error *err)
{
    const struct pass *pass = &check->inspection.pass;
    struct gtrid gtrid;
    XID xid;
    if (branch->state == TROTH_BRANCH_UNREACHABLE)
        return error_set(err, TROTH_ERESOURCE,
                         "refused: resource \"%s\" may hold a branch of it, so bring that back first: %s",
                         branch->resource, branch->message);
    if (branch->state != TROTH_BRANCH_PREPARED || !xid_from_text(&xid, branch->xid))
        return TROTH_OK;
    struct judgement judgement = judge_branch(pass, &xid);
    enum standing standing = judgement.standing;
    if (standing == STANDING_COMMIT || standing == STANDING_ROLL_BACK)
        return error_set(err, TROTH_EUSAGE, "refused: its outcome is known, so run `troth recover`");
    if (standing == STANDING_LIVE)
        return error_set(err, TROTH_EUSAGE, "refused: its process is running; let it finish, or stop it");
    enum gtrid_format format = gtrid_from_xid(&gtrid, &xid);
    /* This configuration cannot see another application's decision, other branches or process. */
    if (standing == STANDING_FOREIGN && format != GTRID_FOREIGN)
        return error_set(err, TROTH_EUSAGE,
                         "refused: an application with another name began it through Troth, and may have "
                         "decided it; run `troth status` with that application's configuration");
    if (format == GTRID_NEWER)
        return error_set(err, TROTH_EUSAGE, "refused: a newer release of Troth began it; use that release");
    return format == GTRID_CURRENT && !judgement.came_back ? check_owner_is_gone(pass, gtrid.txid.owner, err)
                                                           : TROTH_OK;
}

/* A resource that was dropped or replaced may hold a branch too. */
static troth_result check_participants(const struct pass *pass, const struct owner *owner, troth_error *err)
{
    ARRAY_EACH (const struct participant, participant, &owner->participants) {
        const struct visit *visit;
        enum whereabouts whereabouts = locate(pass, owner->key.owner, participant, &visit);
        if (participant->state != PARTICIPANT_DONE && (whereabouts == DROPPED || whereabouts == REPLACED))
            return error_set(err, TROTH_ERESOURCE,
                             "refused: the server that was \"%s\" may hold a branch of it; "
                             "`troth status` gives the next step",
                             participant->name);
    }
    return TROTH_OK;
}

/* With nothing prepared, the call succeeds only if it repeats an earlier one. */
static troth_result check_is_repeat(const struct check *check, troth_error *err)
{
    const struct pass *pass = &check->inspection.pass;
    for (size_t i = 0; i < pass->visit_count; i++) {
        if (!pass->visits[i].reached)
            return error_from_fault(err, TROTH_ERESOURCE, pass->visits[i].resource->config->name,
                                    &pass->visits[i].obstacle);
    }
    if (state_is_resolved(&pass->survey.state, check->report.id, check->commit))
        return TROTH_OK;
    return error_set(err, TROTH_EUSAGE, "nothing is prepared under that id; `troth status` lists what is");
}

static troth_result check_all(const struct check *check, troth_error *err)
{
    const struct pass *pass = &check->inspection.pass;
    const struct report *report = &check->report;
    const struct owner *owner = state_owner(&pass->survey.state, report->txid.owner);
    if (pass->survey.busy)
        return error_set(err, TROTH_ESTORE,
                         "another process kept part of the decision store busy; try again");
    troth_result result = check_direction(check, err);
    for (size_t i = 0; result == TROTH_OK && i < report->transaction.branch_count; i++)
        result = check_branch(check, &report->branches[i], err);
    if (result == TROTH_OK && owner_is_trusted(owner))
        result = check_participants(pass, owner, err);
    return result == TROTH_OK && check->prepared_count == 0 ? check_is_repeat(check, err) : result;
}

/* One call of troth_resolve() or troth_resolve_check(). */
struct resolver {
    troth_tm *tm;
    const troth_resolution *request;
    struct resolution resolution;
    bool is_stored;
    size_t prepared_count; /* In step 1. */
};

/* End the inspection whatever this returns. */
static troth_result run_check(const struct resolver *resolver, struct check *check, troth_error *err)
{
    const struct resolution *own = &resolver->resolution;
    struct log_state *state = &check->inspection.pass.survey.state;
    troth_result result = inspection_start(&check->inspection, resolver->tm, false, err);
    /*
     * Leave this call's own resolution out. A recovery that read the store before it was written is not held
     * back by it, so the request must be safe without it.
     */
    struct resolution *stored = resolver->is_stored ? state_resolution(state, own->key) : NULL;
    if (stored != NULL)
        stored->stage = RESOLUTION_WITHDRAWN;
    inspection_find(&check->inspection, resolver->request->id, &check->report);
    check->commit = resolver->request->commit;
    check->prepared_count = 0;
    for (size_t i = 0; i < check->report.transaction.branch_count; i++)
        check->prepared_count += check->report.branches[i].state == TROTH_BRANCH_PREPARED;
    if (result == TROTH_OK && resolver->is_stored && state_highest_ballot(state, own->id) > own->key.sequence)
        return error_set(err, TROTH_EUSAGE,
                         "refused: another `troth resolve` of it began meanwhile; `troth show` says by whom");
    return result != TROTH_OK ? result : check_all(check, err);
}

static troth_result store(struct resolver *resolver, enum resolution_stage stage, troth_error *err)
{
    struct log_state changes = {.resolutions = {&resolver->resolution, 1, 1}};
    struct fault fault;
    assert(stage >= resolver->resolution.stage); /* The store would ignore a step back. */
    resolver->resolution.stage = stage;
    resolver->is_stored = resolver->tm->store->ops->amend(resolver->tm->store, &changes, &fault);
    return resolver->is_stored ? TROTH_OK : error_from_fault(err, TROTH_ESTORE, NULL, &fault);
}

static troth_result report_mixed(troth_tm *tm, const troth_branch *branch, int code, troth_error *err)
{
    troth_error mixed;
    struct gtrid gtrid;
    XID xid;
    error_set(&mixed, TROTH_MIXED, "resource \"%s\" did not do as it was told (%s); look at its data",
              branch->resource, xa_code_name(code));
    if (xid_from_text(&xid, branch->xid) && gtrid_from_xid(&gtrid, &xid) == GTRID_CURRENT)
        (void)cleanup_record_mixed(
            tm, (struct outcome){.key = gtrid.txid, .text = mixed.message, .label = gtrid.label});
    return error_copy(err, &mixed);
}

/* Finish a prepared branch whose name is not an XID. Returns an XA code. */
static int finish_named(const struct visit *visit, const char *name, bool commit)
{
    const struct rm_catalog *catalog = visit->resource->driver->catalog;
    struct buffer sql = {0};
    if (catalog == NULL)
        return XAER_INVAL;
    catalog->finish_named(&sql, name, commit);
    return visit_run(visit, &sql, NULL);
}

static troth_result finish(const struct check *check, const troth_branch *branch, troth_error *err)
{
    const struct visit *visit = inspection_visit(&check->inspection, branch);
    troth_tm *tm = visit->resource->tm;
    enum completion intended = check->commit ? COMPLETION_COMMITTED : COMPLETION_ROLLED_BACK;
    XID xid;
    if (visit->scan.run != 0)
        os_sleep_ms(DETACH_GRACE_MS);
    struct rm_call call = {.verb = check->commit ? RM_COMMIT : RM_ROLLBACK,
                           .xid = &xid,
                           .deadline_ms = manager_server_deadline(tm)};
    int code = xid_from_text(&xid, branch->xid) ? rm_call(visit->rm, &call)
                                                : finish_named(visit, branch->xid, check->commit);
    if (completion_of(code, intended) == intended) {
        call.verb = RM_FORGET;
        if (xa_is_heuristic(code))
            (void)rm_call(visit->rm, &call);
        return TROTH_OK;
    }
    if (xa_is_heuristic(code) || xa_is_rollback(code))
        return report_mixed(tm, branch, code, err);
    return error_set(err, TROTH_ERESOURCE,
                     "resource \"%s\" did not finish its branch, so repeat this once that is put right: %s",
                     branch->resource,
                     code == XAER_NOTA ? "another session holds it, or has just finished it"
                                       : rm_fault(visit->rm)->text);
}

static troth_result finish_all(const struct check *check, size_t *finished, troth_error *err)
{
    troth_result result = TROTH_OK;
    for (size_t i = 0; i < check->report.transaction.branch_count; i++) {
        if (check->report.branches[i].state != TROTH_BRANCH_PREPARED)
            continue;
        troth_result done = finish(check, &check->report.branches[i], result == TROTH_OK ? err : NULL);
        *finished += done == TROTH_OK;
        result = result == TROTH_OK ? done : result;
    }
    return result;
}

/* Step 1. */
static troth_result draft(struct resolver *resolver, troth_error *err)
{
    struct resolution *resolution = &resolver->resolution;
    const char *user = resolver->request->user;
    struct check check;
    troth_result result = run_check(resolver, &check, err);
    const struct log_state *state = &check.inspection.pass.survey.state;
    /* The step is random so that two calls' ballots differ, and small so that many fit in 63 bits. */
    uint64_t ballot = state_highest_ballot(state, check.report.id) + 1 + (os_random() >> 24);
    *resolution = (struct resolution){.key = {name_hash(check.report.id), ballot},
                                      .commit = check.commit,
                                      .at = os_unix_time(),
                                      .label = check.report.label};
    (void)snprintf(resolution->id, sizeof resolution->id, "%s", check.report.id);
    (void)snprintf(resolution->user, sizeof resolution->user, "%s", user == NULL ? "" : user);
    os_host_name(resolution->host, sizeof resolution->host);
    resolver->prepared_count = check.prepared_count;
    inspection_end(&check.inspection);
    return result;
}

/* Step 2, or steps 3 and 4. */
static troth_result advance(struct resolver *resolver, enum resolution_stage stage, size_t *finished,
                            troth_error *err)
{
    struct check check;
    troth_result result = store(resolver, stage, err);
    if (result != TROTH_OK)
        return result;
    result = run_check(resolver, &check, err);
    if (result != TROTH_OK)
        (void)store(resolver, RESOLUTION_WITHDRAWN,
                    NULL); /* If this fails, it is as if we had been killed. */
    else if (stage == RESOLUTION_MADE)
        result = finish_all(&check, finished, err);
    inspection_end(&check.inspection);
    return result;
}

static troth_result resolve(const troth_config *config, const troth_resolution *request, bool act,
                            size_t *count, troth_error *err)
{
    HOLD_CANCELLATION;
    struct resolver resolver = {.request = request};
    size_t finished = 0;
    troth_result result = manager_create(config, &resolver.tm, err);
    if (result == TROTH_OK) {
        result = draft(&resolver, err);
        if (result == TROTH_OK && act && resolver.prepared_count > 0 &&
            (result = advance(&resolver, RESOLUTION_PROPOSED, &finished, err)) == TROTH_OK)
            result = advance(&resolver, RESOLUTION_MADE, &finished, err);
        manager_destroy(resolver.tm);
    }
    if (count != NULL)
        *count = act ? finished : resolver.prepared_count;
    return result;
}

troth_result troth_resolve(const troth_config *config, const troth_resolution *resolution, size_t *finished,
                           troth_error *err)
{
    return resolve(config, resolution, true, finished, err);
}

troth_result troth_resolve_check(const troth_config *config, const troth_resolution *resolution,
                                 size_t *prepared, troth_error *err)
{
    return resolve(config, resolution, false, prepared, err);
}
