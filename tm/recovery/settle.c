/* settle.c - recovery's work on one server: fence, scan, finish, and scan again. */
#include "tm/base/completion.h"
#include "tm/recovery/pass.h"

#include <stdlib.h>
#include <string.h>

enum { PATIENCE_MS = 1500, PAUSE_MS = 20 };

static bool note_fenced(struct visit *visit, uint64_t owner)
{
    visit->out_of_memory |= !array_append(&visit->fenced, &owner, sizeof owner);
    return visit_has_fenced(visit, owner);
}

static void fence_the_dead(const struct pass *pass, struct visit *visit)
{
    ARRAY_EACH (const struct owner, owner, &pass->survey.state.owners) {
        uint64_t id = owner->key.owner;
        if (owner->state != OWNER_REVOKED || !owner_is_trusted(owner) || visit_has_fenced(visit, id))
            continue;
        int code = rm_fence(visit->rm, (struct rm_fence){id, 0}, true, manager_server_deadline(pass->tm));
        visit->just_fenced |= code == XA_OK && note_fenced(visit, id);
        if (code != XA_OK) {
            visit->has_work = true;
            visit->obstacle = *rm_fault(visit->rm);
        }
    }
}

static void lose_server(struct visit *visit, const struct fault *why)
{
    visit->obstacle = *why;
    visit->reached = false;
    visit->scan.xids.count = visit->scan.malformed.count = visit->listed.count = 0;
}

/* MySQL lists a commit in one phase while that is under way, and the store's would pass for foreign. */
static void drop_store_writes(struct array *xids)
{
    size_t kept = 0;
    ARRAY_EACH (const XID, xid, xids) {
        if (xid->bqual_length != strlen(STORE_BQUAL) ||
            memcmp(xid->data + xid->gtrid_length, STORE_BQUAL, strlen(STORE_BQUAL)) != 0)
            ((XID *)xids->items)[kept++] = *xid;
    }
    xids->count = kept;
}

static void scan(const struct pass *pass, struct visit *visit)
{
    visit->listed.count = 0;
    visit->flushes[RM_FLUSH_COMMITS] = visit->flushes[RM_FLUSH_ALL] = FLUSH_UNTRIED;
    visit->reached = rm_scan(visit->rm, &visit->scan, manager_server_deadline(pass->tm)) == XA_OK;
    if (!visit->reached)
        lose_server(visit, rm_fault(visit->rm));
    drop_store_writes(&visit->scan.xids);
    ARRAY_EACH (XID, xid, &visit->scan.malformed) {
        if (xid_repair(xid))
            visit->out_of_memory |= !rm_scan_add(&visit->scan, xid);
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
        visit->out_of_memory |= !array_append(&visit->listed, &gtrid.txid, sizeof gtrid.txid);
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
static bool record_outcomes(const struct pass *pass, struct visit *visit)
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
        (void)state_put_outcome(&outcomes, &(struct outcome){.key = judgement.txid,
                                                             .kind = kind,
                                                             .at = os_unix_time(),
                                                             .label = judgement.label});
    }
    bool is_recorded = !any || pass->tm->store->ops->amend(pass->tm->store, &outcomes, &unused);
    visit->out_of_memory |= !state_merge(is_recorded ? &visit->recorded : &visit->outcomes, &outcomes);
    state_release(&outcomes);
    return any;
}

static bool record_heuristic(const struct pass *pass, struct visit *visit, const struct judgement *judgement,
                             enum completion intended)
{
    char text[sizeof(struct fault) + 128];
    line_format(text, sizeof text, "resource \"%s\" did not %s as it was told to: %s",
                visit->resource->config->name, intended == COMPLETION_COMMITTED ? "commit" : "roll back",
                rm_fault(visit->rm)->text);
    struct outcome outcome = {.key = judgement->txid,
                              .kind = OUTCOME_MIXED,
                              .at = os_unix_time(),
                              .text = text,
                              .label = judgement->label};
    visit->out_of_memory |= !state_put_outcome(&visit->outcomes, &outcome);
    return cleanup_record_mixed(pass->tm, outcome);
}

static void note_settled(const struct pass *pass, struct visit *visit, const struct settled_branch *branch)
{
    log_settled(pass, visit, branch);
    if (pass->recovery->report != NULL)
        visit->out_of_memory |= !array_append(&visit->settled, branch, sizeof *branch);
}

static bool finish_branch(const struct pass *pass, struct visit *visit, const XID *xid,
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
        note_settled(pass, visit,
                     &(struct settled_branch){*xid, judgement->txid, intended == COMPLETION_COMMITTED});
    else
        visit->obstacle = *rm_fault(visit->rm);

    bool recorded =
        !completion_is_heuristic(completion, intended) || record_heuristic(pass, visit, judgement, intended);
    call.verb = RM_FORGET;
    if (recorded && xa_is_heuristic(code))
        (void)rm_call(visit->rm, &call);
    return completion != COMPLETION_PENDING;
}

/* Returns whether any branch went. */
static bool finish_listed(const struct pass *pass, struct visit *visit)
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

/* Returns whether a branch was finished. The server then needs another scan, since only a scan proves that.
 */
static bool visit_once(const struct pass *pass, struct visit *visit, bool act)
{
    visit->has_work = false;
    if (pass->recovery->settle)
        fence_the_dead(pass, visit);
    scan(pass, visit);
    bool progressed = act && finish_listed(pass, visit);
    visit->has_work = visit->has_work && act && visit->reached;
    return progressed;
}

/*
 * Note each owner of an unprovable branch that has no session as fenced. One that has a session is reported
 * as still running. If the server does not say which, the visit proves nothing.
 */
static void probe_unknown_owners(const struct pass *pass, struct visit *visit)
{
    uint64_t last_alive = 0;
    ARRAY_EACH (const XID, xid, &visit->scan.xids) {
        struct judgement judgement = judge_branch(pass, xid);
        uint64_t owner = judgement.txid.owner;
        if (judgement.standing != STANDING_UNPROVABLE || judgement.came_back || owner == last_alive ||
            visit_has_fenced(visit, owner))
            continue;
        int code = rm_fence(visit->rm, (struct rm_fence){owner, 0}, false, manager_server_deadline(pass->tm));
        if (code == XA_OK) {
            visit->found_dead |= note_fenced(visit, owner);
        } else if (code == XA_RETRY) {
            last_alive = owner;
        } else {
            lose_server(visit, rm_fault(visit->rm));
            return;
        }
    }
}

bool settle_server(const struct pass *pass, struct visit *visit)
{
    visit->just_fenced = true;
    bool progressed = visit_once(pass, visit, pass->recovery->settle);
    for (int64_t give_up_ms = os_now_ms() + PATIENCE_MS; visit->has_work;) {
        bool may_pass = progressed || visit->obstacle.kind != FAULT_PERMANENT;
        visit_pause(visit);
        if (!progressed && may_pass)
            os_sleep_ms(PAUSE_MS);
        if (!visit_resume(visit)) {
            lose_server(visit, &visit->obstacle);
            return false;
        }
        progressed = visit_once(pass, visit, may_pass && os_now_ms() < give_up_ms);
    }
    if (!pass->blind)
        probe_unknown_owners(pass, visit);
    return true;
}
