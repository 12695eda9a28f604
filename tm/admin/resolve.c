/*
 * resolve.c - finishes branches on an operator's word.
 *
 * Invariant: no branch is touched until the resolution is durable and a fresh look, taken after that, still
 * finds nothing against it.
 *
 * Calls that run at once, or are killed, agree as in Paxos. Each proposes its resolution under a ballot above
 * all that it has seen, looks, records the resolution as made, and looks again; it withdraws on seeing a
 * higher ballot. So once a call has acted, every higher one finds its resolution, and can only repeat it. The
 * highest resolution that was made therefore binds, and is never at odds with what was done.
 */
#include "tm/admin/catalog.h"
#include "tm/admin/inspect.h"
#include "tm/base/completion.h"
#include "tm/base/error.h"
#include "xa/base/unwind.h"

#include <stdio.h>

/* One look at the transaction. */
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
    /* Its decision, its other branches and perhaps its process are out of this configuration's sight. */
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

/* With nothing prepared, only the repeat of an earlier call succeeds. */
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

/* A resolution holds back only the recovery that reads it, so it must not count in its own favour. */
static void set_aside(struct log_state *state, const struct resolution *own)
{
    struct resolution *stored = own == NULL ? NULL : state_resolution(state, own->key);
    if (stored != NULL)
        stored->stage = RESOLUTION_WITHDRAWN;
}

/* `own` is this call's resolution, once it is stored. End the inspection whatever this returns. */
static troth_result run_check(struct check *check, troth_tm *tm, const troth_resolution *request,
                              const struct resolution *own, troth_error *err)
{
    troth_result result = inspection_start(&check->inspection, tm, err);
    set_aside(&check->inspection.pass.survey.state, own);
    inspection_find(&check->inspection, request->id, &check->report);
    check->commit = request->commit;
    check->prepared_count = 0;
    for (size_t i = 0; i < check->report.transaction.branch_count; i++)
        check->prepared_count += check->report.branches[i].state == TROTH_BRANCH_PREPARED;
    const struct log_state *state = &check->inspection.pass.survey.state;
    if (result == TROTH_OK && own != NULL && state_highest_ballot(state, own->id) > own->key.sequence)
        return error_set(err, TROTH_EUSAGE,
                         "refused: another `troth resolve` of it began meanwhile; `troth show` says by whom");
    return result != TROTH_OK ? result : check_all(check, err);
}

static troth_result record(troth_tm *tm, const struct resolution *resolution, troth_error *err)
{
    struct log_state changes = {0};
    struct fault fault;
    bool stored = (state_put_resolution(&changes, resolution) || fault_no_memory(&fault)) &&
                  tm->store->ops->amend(tm->store, &changes, &fault);
    state_release(&changes);
    return stored ? TROTH_OK : error_from_fault(err, TROTH_ESTORE, NULL, &fault);
}

static troth_result report_mixed(troth_tm *tm, const troth_branch *branch, int code, troth_error *err)
{
    troth_error mixed;
    struct gtrid gtrid;
    XID xid;
    error_set(&mixed, TROTH_MIXED, "resource \"%s\" did not do as it was told (%s); look at its data",
              branch->resource, xa_code_name(code));
    if (xid_from_text(&xid, branch->xid) && gtrid_from_xid(&gtrid, &xid) == GTRID_CURRENT)
        (void)cleanup_record_mixed(tm, gtrid.txid, mixed.message);
    return error_copy(err, &mixed);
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
                                                : catalog_finish_named(visit, branch->xid, check->commit);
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

/* Record the resolution at its present stage and look again. Once it is made, finish the branches. */
static troth_result advance(troth_tm *tm, const troth_resolution *request, struct resolution *resolution,
                            size_t *finished, troth_error *err)
{
    struct check check;
    troth_result result = record(tm, resolution, err);
    if (result != TROTH_OK)
        return result;
    result = run_check(&check, tm, request, resolution, err);
    if (result != TROTH_OK) {
        resolution->stage = RESOLUTION_WITHDRAWN;
        (void)record(tm, resolution, NULL); /* If this fails, it is as if the call had been killed. */
    } else if (resolution->stage == RESOLUTION_MADE) {
        result = finish_all(&check, finished, err);
    }
    inspection_end(&check.inspection);
    return result;
}

static troth_result carry_out(troth_tm *tm, const troth_resolution *request, struct resolution *resolution,
                              size_t *finished, troth_error *err)
{
    troth_result result = advance(tm, request, resolution, finished, err);
    if (result != TROTH_OK)
        return result;
    resolution->stage = RESOLUTION_MADE;
    return advance(tm, request, resolution, finished, err);
}

static troth_result draft(troth_tm *tm, const troth_resolution *request, struct resolution *resolution,
                          size_t *prepared, troth_error *err)
{
    struct check check;
    troth_result result = run_check(&check, tm, request, NULL, err);
    const struct log_state *state = &check.inspection.pass.survey.state;
    /* A random step keeps two calls' ballots apart, and a small one leaves room in a shared store's 63 bits.
     */
    uint64_t ballot = state_highest_ballot(state, check.report.id) + 1 + (os_random() >> 24);
    *resolution = (struct resolution){.key = {name_hash(check.report.id), ballot},
                                      .commit = request->commit,
                                      .stage = RESOLUTION_PROPOSED,
                                      .at = os_unix_time()};
    (void)snprintf(resolution->id, sizeof resolution->id, "%s", check.report.id);
    (void)snprintf(resolution->user, sizeof resolution->user, "%s",
                   request->user == NULL ? "" : request->user);
    os_host_name(resolution->host, sizeof resolution->host);
    *prepared = check.prepared_count;
    inspection_end(&check.inspection);
    return result;
}

static troth_result resolve(const troth_config *config, const troth_resolution *request, bool act,
                            size_t *count, troth_error *err)
{
    HOLD_CANCELLATION;
    troth_tm *tm;
    struct resolution resolution;
    size_t prepared = 0;
    size_t finished = 0;
    troth_result result = manager_create(config, &tm, err);
    if (result == TROTH_OK) {
        result = draft(tm, request, &resolution, &prepared, err);
        if (result == TROTH_OK && act && prepared > 0)
            result = carry_out(tm, request, &resolution, &finished, err);
        manager_destroy(tm);
    }
    if (count != NULL)
        *count = act ? finished : prepared;
    return result;
}

troth_result troth_resolve(const troth_config *config, const troth_resolution *request, size_t *finished,
                           troth_error *err)
{
    return resolve(config, request, true, finished, err);
}

troth_result troth_resolve_check(const troth_config *config, const troth_resolution *request,
                                 size_t *prepared, troth_error *err)
{
    return resolve(config, request, false, prepared, err);
}
