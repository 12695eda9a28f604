/* settle.c - recovery's work on the servers: fence, scan, finish, and scan again. */
#include "tm/base/completion.h"
#include "tm/base/error.h"
#include "tm/recovery/pass.h"

#include <stdlib.h>

enum { PATIENCE_MS = 1500, PAUSE_MS = 20 };

static bool note_fenced(struct pass *pass, struct visit *visit, uint64_t owner)
{
    pass->out_of_memory |= !array_append(&visit->fenced, &owner, sizeof owner);
    return visit_has_fenced(visit, owner);
}

static void fence_the_dead(struct pass *pass, struct visit *visit)
{
    ARRAY_EACH (const struct owner, owner, &pass->survey.state.owners) {
        uint64_t id = owner->key.owner;
        if (owner->state != OWNER_REVOKED || !owner_is_trusted(owner) || visit_has_fenced(visit, id))
            continue;
        int code = rm_fence(visit->rm, (struct rm_fence){id, 0}, true, manager_server_deadline(pass->tm));
        visit->just_fenced |= code == XA_OK && note_fenced(pass, visit, id);
        if (code != XA_OK) {
            visit->has_work = true;
            visit->obstacle = *rm_fault(visit->rm);
        }
    }
}

static void scan(struct pass *pass, struct visit *visit)
{
    visit->listed.count = 0;
    visit->flushes[RM_FLUSH_COMMITS] = visit->flushes[RM_FLUSH_ALL] = FLUSH_UNTRIED;
    visit->reached = rm_scan(visit->rm, &visit->scan, manager_server_deadline(pass->tm)) == XA_OK;
    if (!visit->reached) {
        visit->obstacle = *rm_fault(visit->rm);
        visit->scan.xids.count = visit->scan.malformed.count = 0;
    }
    ARRAY_EACH (XID, xid, &visit->scan.malformed) {
        if (xid_repair(xid))
            pass->out_of_memory |= !rm_scan_add(&visit->scan, xid);
        else
            visit->scan.unnamed_count++;
    }
    ARRAY_EACH (const XID, xid, &visit->scan.xids) {
        struct gtrid gtrid;
        if (gtrid_from_xid(&gtrid, xid) != GTRID_CURRENT)
            continue;
        const struct owner *owner = state_owner(&pass->survey.state, gtrid.txid.owner);
        if (owner != NULL && owner->mine)
            manager_note_prepared(pass->tm, gtrid.txid);
        pass->out_of_memory |= !array_append(&visit->listed, &gtrid.txid, sizeof gtrid.txid);
    }
    if (visit->listed.count > 0)
        qsort(visit->listed.items, visit->listed.count, sizeof(struct txid), txid_order);
}

static bool can_finish(const struct pass *pass, const struct visit *visit, const XID *xid,
                       struct judgement *judgement)
{
    char resource[TROTH_NAME_SIZE];
    *judgement = judge_branch(pass, xid);
    xid_resource(xid, resource);
    return (judgement->standing == STANDING_COMMIT || judgement->standing == STANDING_ROLL_BACK) &&
           is_fenced(pass, visit, judgement->txid, resource);
}

/* Written before the branches go, because afterwards nothing could show that it was rolled back. */
static bool record_outcomes(struct pass *pass, const struct visit *visit)
{
    struct log_state outcomes = {0};
    struct judgement judgement;
    struct fault unused; /* Locks must be freed even when the disk is full. */
    bool any = false;
    ARRAY_EACH (const XID, xid, &visit->scan.xids) {
        if (!can_finish(pass, visit, xid, &judgement))
            continue;
        any = true;
        enum outcome_kind kind =
            judgement.standing == STANDING_COMMIT ? OUTCOME_COMMITTED : OUTCOME_ROLLED_BACK;
        (void)state_put_outcome(&outcomes,
                                &(struct outcome){.key = judgement.txid, .kind = kind, .at = os_unix_time()});
    }
    if (any)
        (void)pass->tm->store->ops->amend(pass->tm->store, &outcomes, &unused);
    state_release(&outcomes);
    return any;
}

static bool record_heuristic(struct pass *pass, const struct visit *visit, struct txid txid,
                             enum completion intended)
{
    char text[sizeof(struct fault) + 128];
    line_format(text, sizeof text, "resource \"%s\" did not %s as it was told to: %s",
                visit->resource->config->name, intended == COMPLETION_COMMITTED ? "commit" : "roll back",
                rm_fault(visit->rm)->text);
    struct outcome outcome = {.key = txid, .kind = OUTCOME_MIXED, .at = os_unix_time(), .text = text};
    pass->out_of_memory |= !state_put_outcome(&pass->survey.state, &outcome);
    return cleanup_record_mixed(pass->tm, txid, text);
}

static bool finish_branch(struct pass *pass, struct visit *visit, const XID *xid,
                          const struct judgement *judgement)
{
    enum completion intended =
        judgement->standing == STANDING_COMMIT ? COMPLETION_COMMITTED : COMPLETION_ROLLED_BACK;
    struct rm_call call = {.verb = intended == COMPLETION_COMMITTED ? RM_COMMIT : RM_ROLLBACK,
                           .xid = xid,
                           .deadline_ms = manager_server_deadline(pass->tm)};
    int code = rm_call(visit->rm, &call);
    enum completion completion = completion_of(code, intended);
    manager_log_warning_of(visit->resource, visit->rm);
    if (code == XAER_NOTA)
        return true; /* Another pass was quicker; the next scan will tell. */
    if (completion == intended)
        report_settled(pass, visit, xid, judgement);
    else
        visit->obstacle = *rm_fault(visit->rm);

    bool recorded = !completion_is_heuristic(completion, intended) ||
                    record_heuristic(pass, visit, judgement->txid, intended);
    call.verb = RM_FORGET;
    if (recorded && xa_is_heuristic(code))
        (void)rm_call(visit->rm, &call);
    return completion != COMPLETION_PENDING;
}

/* Returns whether any branch went. */
static bool finish_listed(struct pass *pass, struct visit *visit)
{
    if (!record_outcomes(pass, visit))
        return false;
    visit->has_work = true;
    if (visit->scan.run != 0 && visit->just_fenced)
        os_sleep_ms(DETACH_GRACE_MS);
    visit->just_fenced = false;

    bool progressed = false;
    struct judgement judgement;
    ARRAY_EACH (const XID, xid, &visit->scan.xids) {
        if (rm_state(visit->rm) != RM_CLOSED && can_finish(pass, visit, xid, &judgement))
            progressed |= finish_branch(pass, visit, xid, &judgement);
    }
    return progressed;
}

static bool connect_visit(struct pass *pass, struct visit *visit)
{
    struct recovery *recovery = pass->recovery;
    uint64_t fence_owner = recovery->lend_to != 0 ? recovery->lend_to : os_random();
    if (resource_connect(visit->resource, &visit->rm, fence_owner, &visit->obstacle)) {
        struct fault unused; /* The same warning would come with every pass. */
        if (recovery->lend_to == 0)
            (void)rm_take_warning(visit->rm, &unused);
        manager_log_warning_of(visit->resource, visit->rm);
        return true;
    }
    if (visit->obstacle.kind == FAULT_PERMANENT && recovery->refusal.code == TROTH_OK)
        error_from_fault(&recovery->refusal, TROTH_ERESOURCE, visit->resource->config->name,
                         &visit->obstacle);
    return false;
}

/* Returns whether a branch was finished. The server then needs another scan, since only a scan proves that.
 */
static bool visit_once(struct pass *pass, struct visit *visit, bool act)
{
    visit->has_work = false;
    if (pass->recovery->settle)
        fence_the_dead(pass, visit);
    scan(pass, visit);
    bool progressed = act && finish_listed(pass, visit);
    visit->has_work = visit->has_work && act && visit->reached;
    return progressed;
}

void visit_servers(struct pass *pass)
{
    bool progressed = false;
    for (size_t i = 0; i < pass->visit_count; i++) {
        struct visit *visit = &pass->visits[i];
        visit->just_fenced = true;
        visit->reached = false;
        if (connect_visit(pass, visit))
            progressed |= visit_once(pass, visit, pass->recovery->settle);
    }
    for (int64_t give_up_ms = os_now_ms() + PATIENCE_MS;;) {
        bool any_work = false;
        bool may_pass = progressed;
        for (size_t i = 0; i < pass->visit_count; i++) {
            any_work |= pass->visits[i].has_work;
            may_pass |= pass->visits[i].has_work && pass->visits[i].obstacle.kind != FAULT_PERMANENT;
        }
        if (!any_work)
            return;
        if (!progressed && may_pass)
            os_sleep_ms(PAUSE_MS);
        bool act = may_pass && os_now_ms() < give_up_ms;
        progressed = false;
        for (size_t i = 0; i < pass->visit_count; i++)
            progressed |= pass->visits[i].has_work && visit_once(pass, &pass->visits[i], act);
    }
}

/* Note each such owner that has no session as fenced. One that has a session is reported as still running. */
static bool probe_visit(struct pass *pass, struct visit *visit)
{
    bool found_dead = false;
    uint64_t last_alive = 0;
    ARRAY_EACH (const XID, xid, &visit->scan.xids) {
        struct judgement judgement = judge_branch(pass, xid);
        uint64_t owner = judgement.txid.owner;
        if (judgement.standing != STANDING_UNPROVABLE || judgement.came_back || owner == last_alive ||
            visit_has_fenced(visit, owner))
            continue;
        if (rm_fence(visit->rm, (struct rm_fence){owner, 0}, false, manager_server_deadline(pass->tm)) ==
            XA_RETRY)
            last_alive = owner;
        else
            found_dead |= note_fenced(pass, visit, owner);
    }
    return found_dead;
}

bool probe_unknown_owners(struct pass *pass)
{
    bool found_dead = false;
    for (size_t i = 0; i < pass->visit_count; i++)
        found_dead |= probe_visit(pass, &pass->visits[i]);
    return found_dead;
}
