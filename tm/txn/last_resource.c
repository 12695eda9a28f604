/*
 * last_resource.c - committing when one of the writers is the database that holds the decision store.
 *
 * That branch is never prepared. The decision is one more of its statements, sent while the others prepare,
 * so its own one-phase commit makes its work and the decision durable together.
 */
#include "tm/resource/batch.h"
#include "tm/txn/session.h"

static struct rm_statement *drafted_statement(const troth_session *session)
{
    return &((struct statement *)session->draft->statements.items)->work;
}

static bool draft(troth_session *session)
{
    struct store *store = session->tm->store;
    struct branch *site = session->site;
    struct participant participants[TROTH_MAX_RESOURCES];
    struct decision decision = txn_decision(session, participants);
    if ((session->draft == NULL && troth_batch_new(&session->draft, NULL) != TROTH_OK) ||
        !store->ops->draft(store, rm_server(site->rm), &decision, session->draft) ||
        batch_check(session->draft, NULL) != TROTH_OK)
        return false;
    struct rm_statement **added = array_push(&site->work.statements, sizeof(struct rm_statement *));
    if (added != NULL)
        *added = drafted_statement(session);
    drafted_statement(session)->as_login = true;
    return added != NULL;
}

void site_take_decision(troth_session *session)
{
    const troth_tm *tm = session->tm;
    struct branch *site =
        tm->store_resource == NULL ? NULL : &session->branches[tm->store_resource - tm->resources];
    if (site == NULL || !site->exposed || site->mode.read_only)
        return;
    session->site = site;
    if (!draft(session))
        session->site = NULL;
}

void site_send_work(troth_session *session, int64_t deadline_ms)
{
    struct branch *site = session->site;
    if (site->work.statements.count > 1) {
        work_send(session, site, RM_WORK);
        return;
    }
    (void)rm_call(site->rm, &(struct rm_call){.verb = RM_START, .xid = &site->xid, .flags = TMJOIN});
    rm_send(site->rm, &(struct rm_call){RM_WORK, &site->xid, TMNOFLAGS, site->mode, deadline_ms, &site->work,
                                        WORK_TAIL});
    site->waiting = true;
}

void site_check_work(troth_session *session)
{
    struct store *store = session->tm->store;
    struct branch *site = session->site;
    const struct rm_statement *drafted = drafted_statement(session);
    struct fault fault;
    site->work.statements.count--;
    if (site->code == XAER_RMERR && site->work.failed == drafted) {
        const struct fault *cause = rm_fault(site->rm);
        fault_set(&fault, site->work.stale ? FAULT_CONFLICT : cause->kind,
                  "cannot record the decision, for which `troth init` creates the tables: %s", cause->text);
        txn_doom(session, site, XA_RBOTHER, &fault);
        site->work.failed = NULL;
    }
    work_check(session, site);
    if (site->code == XA_OK && drafted->row_count != 1) {
        store->ops->renounce(store, session->gtrid.txid.owner);
        fault_set(&fault, FAULT_TRANSIENT, CLAIM_LOST);
        txn_doom(session, NULL, XA_RBOTHER, &fault);
    }
}

enum store_write site_decide(troth_session *session, struct fault *fault)
{
    struct store *store = session->tm->store;
    struct branch *site = session->site;
    /* The lease that the statement found may be one that a restore brought back. */
    if (!store->ops->check_lease(store, session->gtrid.txid.owner, fault))
        return STORE_REFUSED;
    branch_end(session, site);
    if (!session->doomed)
        branch_commit_one_phase(session, site);
    if (site->completion == COMPLETION_COMMITTED)
        return STORE_DURABLE;
    *fault = *rm_fault(site->rm);
    if (site->completion != COMPLETION_PENDING) {
        txn_doom(session, site, site->code, fault);
        return STORE_REFUSED;
    }
    fault_set(fault, fault->kind, "resource \"%s\": %s", site->resource->config->name,
              rm_fault(site->rm)->text);
    store->ops->renounce(store, session->gtrid.txid.owner);
    return STORE_IN_DOUBT;
}
