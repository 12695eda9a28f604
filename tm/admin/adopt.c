/* adopt.c - accepts, on an operator's word, a decision store or a server that has moved. */
#include "tm/admin/operator.h"
#include "tm/base/callbacks.h"
#include "tm/base/error.h"
#include "xa/base/unwind.h"

#include <inttypes.h>
#include <string.h>

struct adoption {
    const char *resource;
    bool only_checks;
    troth_finding_fn *report; /* Is called for each transaction that is written off; may be NULL. */
    void *context;
    size_t count;

    const struct visit *visit; /* To the resource, or NULL if it is no longer configured. */
};

/* Refuse if the owner still runs: it could decide, in the original log, what this copy presumes aborted. */
static troth_result check_not_running(struct pass *pass, const struct owner *owner, troth_error *err)
{
    for (size_t i = 0; i < pass->visit_count; i++) {
        const struct visit *visit = &pass->visits[i];
        const char *name = visit->resource->config->name;
        if (!visit->reached)
            return error_from_fault(err, TROTH_ERESOURCE, name, &visit->obstacle);
        int code = rm_fence(visit->rm, (struct rm_fence){owner->key.owner, 0}, false,
                            manager_server_deadline(pass->tm));
        if (code == XA_RETRY)
            return error_set(err, TROTH_EUSAGE,
                             "process %" PRIu32
                             " on %s wrote this log and is still connected to \"%s\"; stop it, "
                             "and copy the log again",
                             owner->process_id, owner->host, name);
        if (code != XA_OK)
            return error_from_fault(err, TROTH_ERESOURCE, name, rm_fault(visit->rm));
    }
    return TROTH_OK;
}

static troth_result adopt_store(struct pass *pass, struct adoption *adoption, troth_error *err)
{
    struct fault fault;
    troth_result result = TROTH_OK;
    visit_servers(pass);
    ARRAY_EACH (const struct owner, owner, &pass->survey.state.owners) {
        if (result == TROTH_OK && !owner_is_trusted(owner) && owner->state == OWNER_ACTIVE)
            result = check_not_running(pass, owner, err);
    }
    if (result == TROTH_OK && !adoption->only_checks &&
        !pass->tm->store->ops->adopt(pass->tm->store, &adoption->count, &fault))
        return error_from_fault(err, TROTH_ESTORE, NULL, &fault);
    return result;
}

/* Record a move if one of the participants was on the resource's old server. Returns that one, or NULL. */
static const struct participant *move_participant(struct pass *pass, const struct adoption *adoption,
                                                  uint64_t owner_id, const struct array *participants)
{
    const struct owner *owner = state_owner(&pass->survey.state, owner_id);
    const struct participant *moved = NULL;
    uint64_t to = adoption->visit == NULL ? 0 : rm_server(adoption->visit->rm);
    if (!owner_is_trusted(owner) || owner->neighbour || (to == 0 && owner->alive))
        return NULL;
    ARRAY_EACH (const struct participant, participant, participants) {
        const struct visit *visit;
        enum whereabouts whereabouts = locate(pass, owner_id, participant, &visit);
        if (strcmp(participant->name, adoption->resource) != 0 || participant->state == PARTICIPANT_DONE ||
            (whereabouts != DROPPED && whereabouts != REPLACED))
            continue;
        struct move move = {
            {owner_id, name_hash(participant->name)}, participant->server, to, os_unix_time()};
        pass->out_of_memory |= !state_put_move(&pass->changes, &move);
        moved = participant;
    }
    return moved;
}

/* The branches on the servers that are still there have committed, or recovery will commit them. */
static size_t list_committed(const struct pass *pass, const struct decision *decision,
                             struct branch_end ends[TROTH_MAX_RESOURCES])
{
    size_t count = 0;
    ARRAY_EACH (const struct participant, participant, &decision->participants) {
        const struct visit *visit;
        if (count == TROTH_MAX_RESOURCES || (participant->state != PARTICIPANT_DONE &&
                                             locate(pass, decision->key.owner, participant, &visit) != FOUND))
            continue;
        memcpy(ends[count].resource, participant->name, TROTH_NAME_SIZE);
        ends[count++].outcome = TROTH_OUTCOME_COMMITTED;
    }
    return count;
}

/* Record a heuristic outcome. A database dump omits prepared branches, so this one may have been lost. */
static void write_off(struct pass *pass, const struct adoption *adoption, const struct decision *decision)
{
    char id[TROTH_ID_SIZE];
    char text[256];
    struct branch_end ends[TROTH_MAX_RESOURCES];
    size_t count = list_committed(pass, decision, ends);
    txid_to_text(decision->key, id);
    line_format(text, sizeof text,
                "it was decided to commit, but resource \"%s\" %s before its part was known to be "
                "committed, so that part may be missing",
                adoption->resource, adoption->visit == NULL ? "was given up" : "moved to another server");
    struct outcome outcome = {.key = decision->key,
                              .kind = OUTCOME_MIXED,
                              .at = os_unix_time(),
                              .text = text,
                              .label = decision->label,
                              .ends = {ends, count, count}};
    pass->out_of_memory |= !state_put_outcome(&pass->changes, &outcome);
    report_finding(adoption->report, adoption->context,
                   &(troth_finding){TROTH_FOUND_HEURISTIC, id, adoption->resource, TROTH_OUTCOME_COMMITTED,
                                    text, "", decision->label.text});
}

static troth_result adopt_resource(struct pass *pass, struct adoption *adoption, troth_error *err)
{
    const struct log_state *state = &pass->survey.state;
    const struct resource_config *resource = config_resource(pass->tm->config, adoption->resource);
    const struct visit *visit =
        resource == NULL ? NULL : &pass->visits[resource - pass->tm->config->resources];
    visit_servers(pass);
    if (visit != NULL && !visit->reached)
        return error_from_fault(err, TROTH_ERESOURCE, adoption->resource, &visit->obstacle);

    adoption->visit = visit;
    ARRAY_EACH (const struct owner, owner, &state->owners)
        (void)move_participant(pass, adoption, owner->key.owner, &owner->participants);
    ARRAY_EACH (const struct decision, decision, &state->decisions) {
        const struct participant *moved =
            move_participant(pass, adoption, decision->key.owner, &decision->participants);
        if (moved != NULL && moved->state == PARTICIPANT_OPEN &&
            (visit == NULL || !visit_lists(visit, decision->key)))
            write_off(pass, adoption, decision);
    }
    adoption->count = pass->changes.moves.count;
    if (adoption->only_checks)
        state_release(&pass->changes);
    return save_changes_of(pass, err);
}

static troth_result adopt(const troth_config *config, struct adoption *adoption, troth_error *err)
{
    HOLD_CANCELLATION;
    struct operation operation;
    troth_result result = operation_start(&operation, config, false, err);
    if (result == TROTH_OK)
        result = (adoption->resource == NULL ? adopt_store : adopt_resource)(&operation.pass, adoption, err);
    operation_end(&operation);
    return result;
}

troth_result troth_adopt(const troth_config *config, const char *resource, size_t *adopted, troth_error *err)
{
    struct adoption adoption = {.resource = resource};
    troth_result result = adopt(config, &adoption, err);
    if (adopted != NULL)
        *adopted = adoption.count;
    return result;
}

troth_result troth_adopt_check(const troth_config *config, const char *resource, troth_finding_fn *report,
                               void *context, troth_error *err)
{
    return adopt(config, &(struct adoption){resource, true, report, context, 0, NULL}, err);
}
