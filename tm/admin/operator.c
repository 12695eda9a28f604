/* operator.c - what the operator's calls share, and the short ones: recover, look up and forget. */
#include "tm/admin/operator.h"

#include "tm/base/error.h"
#include "xa/base/unwind.h"

troth_result operation_start(struct operation *operation, const troth_config *config, bool needs_store,
                             troth_error *err)
{
    troth_tm *tm;
    struct fault fault;
    *operation = (struct operation){.recovery.needs_store = needs_store};
    troth_result result = manager_create(config, &tm, err);
    if (result == TROTH_OK && !pass_start(&operation->pass, tm, &operation->recovery, &fault))
        return error_from_fault(err, TROTH_ESTORE, NULL, &fault);
    return result;
}

void operation_end(struct operation *operation)
{
    troth_tm *tm = operation->pass.tm;
    if (tm == NULL)
        return;
    pass_end(&operation->pass);
    manager_destroy(tm);
}

troth_result save_changes_of(struct pass *pass, troth_error *err)
{
    struct store *store = pass->tm->store;
    struct fault fault;
    if (pass->out_of_memory)
        fault_no_memory(&fault);
    else if (state_is_empty(&pass->changes) || store->ops->amend(store, &pass->changes, &fault))
        return TROTH_OK;
    return error_from_fault(err, TROTH_ESTORE, NULL, &fault);
}

troth_result needs_attention(size_t count, const char *noun, troth_error *err)
{
    if (count == 0)
        return TROTH_OK;
    return error_set(err, TROTH_EUNSETTLED, "%zu %s%s attention", count, noun,
                     count == 1 ? " needs" : "s need");
}

static troth_result run_once(const troth_config *config, struct recovery recovery, troth_error *err)
{
    HOLD_CANCELLATION;
    troth_tm *tm;
    troth_result result = manager_create(config, &tm, err);
    if (result != TROTH_OK)
        return result;
    result = recovery_run(tm, &recovery, err);
    manager_destroy(tm);
    return result != TROTH_OK ? result : needs_attention(recovery.unsettled_count, "finding", err);
}

troth_result troth_recover(const troth_config *config, troth_finding_fn *report, void *context,
                           troth_error *err)
{
    return run_once(config, (struct recovery){.settle = true, .report = report, .report_context = context},
                    err);
}

troth_result troth_recover_check(const troth_config *config, troth_finding_fn *report, void *context,
                                 troth_error *err)
{
    return run_once(config,
                    (struct recovery){.needs_store = true, .report = report, .report_context = context}, err);
}

static troth_result parse_id(struct txid *txid, const char *id, troth_error *err)
{
    if (txid_from_text(txid, id))
        return TROTH_OK;
    return error_set(err, TROTH_EUSAGE,
                     "that is not a transaction's id, which looks like 7f3a09c2d41e88b5-192");
}

troth_outcome outcome_in(const struct pass *pass, struct txid txid)
{
    const struct log_state *state = &pass->survey.state;
    const struct outcome *outcome = state_outcome(state, txid);
    const struct owner *owner = state_owner(state, txid.owner);
    bool decided = state_decision(state, txid) != NULL;
    if (outcome != NULL && outcome->kind >= OUTCOME_MIXED)
        return TROTH_OUTCOME_MIXED;
    if (outcome != NULL)
        return outcome->kind == OUTCOME_COMMITTED ? TROTH_OUTCOME_COMMITTED : TROTH_OUTCOME_ROLLED_BACK;
    if (!decided && resolution_on(state, txid) != TROTH_OUTCOME_UNKNOWN)
        return resolution_on(state, txid);
    if (!owner_is_trusted(owner))
        return pass->survey.busy ? TROTH_OUTCOME_PENDING : TROTH_OUTCOME_UNKNOWN;
    /* A running process's decision may not be durable yet. */
    if (is_in_flight(&pass->activity, owner, txid))
        return decided || owner->mine ? TROTH_OUTCOME_PENDING : TROTH_OUTCOME_UNKNOWN;
    if (decided && (owner->mine || owner->state != OWNER_ACTIVE))
        return TROTH_OUTCOME_COMMITTED;
    return owner->mine || owner->state > OWNER_REVOKED ? TROTH_OUTCOME_UNKNOWN : TROTH_OUTCOME_PENDING;
}

static troth_result look_up(troth_tm *tm, struct txid txid, troth_outcome *outcome, troth_error *err)
{
    struct recovery recovery = {.settle = true};
    struct pass pass;
    struct fault fault;
    bool observed = pass_start(&pass, tm, &recovery, &fault);
    *outcome = observed ? outcome_in(&pass, txid) : TROTH_OUTCOME_UNKNOWN;
    pass_end(&pass);
    return observed ? TROTH_OK : error_from_fault(err, TROTH_ESTORE, NULL, &fault);
}

troth_result troth_lookup(troth_tm *tm, const char *id, troth_outcome *outcome, troth_error *err)
{
    HOLD_CANCELLATION;
    struct txid txid;
    *outcome = TROTH_OUTCOME_UNKNOWN;
    troth_result result = manager_check(tm, err);
    if (result == TROTH_OK && (result = parse_id(&txid, id, err)) == TROTH_OK)
        result = look_up(tm, txid, outcome, err);
    if (result != TROTH_OK || *outcome != TROTH_OUTCOME_PENDING)
        return result;
    result = recovery_run(tm, &(struct recovery){.settle = true}, err);
    return result != TROTH_OK ? result : look_up(tm, txid, outcome, err);
}

static troth_result forget(struct pass *pass, const char *id, troth_error *err)
{
    struct txid txid;
    troth_result result = parse_id(&txid, id, err);
    if (result != TROTH_OK)
        return result;
    const struct outcome *known = state_outcome(&pass->survey.state, txid);
    if (known == NULL || known->kind < OUTCOME_MIXED)
        return error_set(err, TROTH_EUSAGE,
                         "transaction %s has no heuristic outcome; `troth status` lists them", id);
    struct outcome forgotten = {.key = txid,
                                .kind = OUTCOME_MIXED_FORGOTTEN,
                                .at = os_unix_time(),
                                .label = known->label,
                                .ends = known->ends};
    pass->out_of_memory |= !state_put_outcome(&pass->changes, &forgotten);
    return save_changes_of(pass, err);
}

troth_result troth_forget(const troth_config *config, const char *id, troth_error *err)
{
    HOLD_CANCELLATION;
    struct operation operation;
    troth_result result = operation_start(&operation, config, true, err);
    if (result == TROTH_OK)
        result = forget(&operation.pass, id, err);
    operation_end(&operation);
    return result;
}
