/*
 * visit.c - gives each server of a pass a connection and a thread of its own.
 *
 * Invariant: a server that does not answer delays no work on another. While the threads run, each changes
 * only its own visit, and has its resource's reserve connection only while it is talking to the server.
 */
#include "tm/base/error.h"
#include "tm/recovery/pass.h"

#include <string.h>

static bool is_vendors(const struct visit *visit)
{
    return visit->resource->xa_switch != NULL;
}

static bool take_reserve(struct visit *visit)
{
    return !visit->pass->recovery->borrows || reserve_take(&visit->resource->reserve) ||
           fault_set(&visit->obstacle, FAULT_TRANSIENT, "the server has yet to answer an earlier request");
}

void visit_pause(struct visit *visit)
{
    if (visit->pass->recovery->borrows)
        reserve_give_back(&visit->resource->reserve);
}

bool visit_resume(struct visit *visit)
{
    if (!take_reserve(visit))
        return false;
    if (rm_own_fence(visit->rm).connection == visit->connection)
        return true;
    visit_pause(visit);
    return fault_set(&visit->obstacle, FAULT_TRANSIENT, "the connection was lost");
}

static bool dead_owner_used_another_server(const struct visit *visit)
{
    ARRAY_EACH (const struct owner, owner, &visit->pass->survey.state.owners) {
        if (owner->alive || owner->state > OWNER_REVOKED)
            continue;
        ARRAY_EACH (const struct participant, participant, &owner->participants) {
            if (participant->server != rm_server(visit->rm) &&
                strcmp(participant->name, visit->resource->config->name) == 0)
                return true;
        }
    }
    return false;
}

/*
 * Learn where the URL leads now, since a switchover can leave the reserve on the former server. Do that with
 * another connection, since the server may have none to spare if the reserve were closed.
 */
static void look_for_switchover(struct resource *resource)
{
    struct rm *rm = NULL;
    struct fault unused;
    (void)resource_reconnect(resource, &rm, &unused);
    rm_destroy(rm);
}

static bool connect_visit(struct visit *visit)
{
    const struct recovery *recovery = visit->pass->recovery;
    struct fault unused;
    if (recovery->borrows && !is_vendors(visit)) {
        visit->rm = visit->resource->reserve.rm;
        if (rm_is_open(visit->rm) && dead_owner_used_another_server(visit))
            look_for_switchover(visit->resource);
    }
    if (!resource_reconnect(visit->resource, &visit->rm, &visit->obstacle)) {
        visit->was_refused = visit->obstacle.kind == FAULT_PERMANENT;
        return false;
    }
    if (visit->server != rm_server(visit->rm)) /* Sessions that ended elsewhere prove nothing here. */
        visit->fenced.count = 0;
    visit->server = rm_server(visit->rm);
    visit->connection = rm_own_fence(visit->rm).connection;
    if (!recovery->opens) /* The same warning would come with every pass. */
        (void)rm_take_warning(visit->rm, &unused);
    manager_log_warning_of(visit->resource, visit->rm);
    return true;
}

static void *make_visit(void *argument)
{
    struct visit *visit = argument;
    visit->reached = false;
    if (!take_reserve(visit))
        return NULL;
    bool has_connection = !connect_visit(visit) || settle_server(visit->pass, visit);
    if (is_vendors(visit) && visit->pass->recovery->in_background && visit->rm != NULL)
        rm_close(visit->rm); /* Only the thread that opened it can. */
    if (has_connection)
        visit_pause(visit);
    return NULL;
}

/* An operator's call goes on using a vendor's connection, and XA ties that to the thread that opened it. */
static bool start_thread(struct visit *visit)
{
    const struct pass *pass = visit->pass;
    bool stays_here = pass->visit_count == 1 || (is_vendors(visit) && !pass->recovery->in_background);
    return !stays_here && os_thread_start(&visit->thread, make_visit, visit) == 0;
}

static void gather(struct pass *pass, struct visit *visit)
{
    struct recovery *recovery = pass->recovery;
    pass->out_of_memory |= visit->out_of_memory || !state_merge(&pass->survey.state, &visit->outcomes) ||
                           !state_merge(&pass->changes, &visit->outcomes) ||
                           !state_merge(&pass->survey.state, &visit->recorded);
    state_release(&visit->outcomes);
    state_release(&visit->recorded);
    ARRAY_EACH (const struct settled_branch, branch, &visit->settled)
        report_settled(pass, visit, branch);
    visit->settled.count = 0;
    if (visit->was_refused && recovery->refusal.code == TROTH_OK)
        error_from_fault(&recovery->refusal, TROTH_ERESOURCE, visit->resource->config->name,
                         &visit->obstacle);
    if (!visit->reached && recovery->borrows)
        visit->resource->reserve.is_in_doubt = true;
}

void visit_servers(struct pass *pass)
{
    bool is_left[TROTH_MAX_RESOURCES];
    size_t count = pass->visit_count;
    for (size_t i = 0; i < count; i++)
        is_left[i] = !start_thread(&pass->visits[i]);
    for (size_t i = 0; i < count; i++) {
        if (is_left[i])
            (void)make_visit(&pass->visits[i]);
    }
    for (size_t i = 0; i < count; i++)
        os_thread_join(&pass->visits[i].thread);
    for (size_t i = 0; i < count; i++)
        gather(pass, &pass->visits[i]);
}

void visit_release(struct visit *visit)
{
    if (visit->rm != visit->resource->reserve.rm)
        rm_destroy(visit->rm);
    rm_scan_release(&visit->scan);
    array_release(&visit->listed);
    array_release(&visit->fenced);
    array_release(&visit->settled);
}
