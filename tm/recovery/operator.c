/* operator.c - the public calls that ask about recovery, or steer it. */
#include "tm/error.h"
#include "tm/recovery/pass.h"
#include "xa/base/unwind.h"

#include <inttypes.h>
#include <string.h>

troth_result recovery_verdict(const struct recovery *recovery, troth_error *err)
{
    if (recovery->unsettled_count == 0)
        return TROTH_OK;
    return error_set(err, TROTH_EUNSETTLED, "%zu %s attention", recovery->unsettled_count,
                     recovery->unsettled_count == 1 ? "finding needs" : "findings need");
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
    return result != TROTH_OK ? result : recovery_verdict(&recovery, err);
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
    return run_once(config, (struct recovery){.report = report, .report_context = context}, err);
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
    const struct ledger *ledger = &pass->survey.ledger;
    const struct outcome *outcome = ledger_outcome(ledger, txid);
    const struct owner *owner = ledger_owner(ledger, txid.owner);
    bool decided = ledger_decision(ledger, txid) != NULL;
    if (outcome != NULL && outcome->kind >= OUTCOME_MIXED)
        return TROTH_OUTCOME_MIXED;
    if (outcome != NULL)
        return outcome->kind == OUTCOME_COMMITTED ? TROTH_OUTCOME_COMMITTED : TROTH_OUTCOME_ROLLED_BACK;
    if (!decided && ruling_on(ledger, txid) != TROTH_OUTCOME_UNKNOWN)
        return ruling_on(ledger, txid);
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

/* An operator's change to the store: fills in `pass->changes`, or says why not. */
typedef troth_result change_fn(struct pass *pass, const char *argument, size_t *count, troth_error *err);

static troth_result change_store(const troth_config *config, change_fn *change, const char *argument,
                                 size_t *count, troth_error *err)
{
    HOLD_CANCELLATION;
    troth_tm *tm;
    troth_result result = manager_create(config, &tm, err);
    if (result != TROTH_OK)
        return result;
    struct recovery recovery = {.settle = false};
    struct pass pass;
    struct fault fault;
    bool stored = pass_start(&pass, tm, &recovery, &fault);
    if (stored && (result = change(&pass, argument, count, err)) == TROTH_OK)
        stored = pass.out_of_memory ? fault_no_memory(&fault)
                                    : tm->store->ops->amend(tm->store, &pass.changes, &fault);
    pass_end(&pass);
    manager_destroy(tm);
    return stored ? result : error_from_fault(err, TROTH_ESTORE, NULL, &fault);
}

static troth_result forget(struct pass *pass, const char *id, size_t *count, troth_error *err)
{
    struct txid txid;
    troth_result result = parse_id(&txid, id, err);
    if (result != TROTH_OK)
        return result;
    const struct outcome *known = ledger_outcome(&pass->survey.ledger, txid);
    if (known == NULL || known->kind < OUTCOME_MIXED)
        return error_set(err, TROTH_EUSAGE,
                         "transaction %s has no heuristic outcome; `troth status` lists them", id);
    struct outcome forgotten = {.key = txid, .kind = OUTCOME_MIXED_FORGOTTEN, .at = os_unix_time()};
    pass->out_of_memory |= !ledger_put_outcome(&pass->changes, &forgotten);
    (*count)++;
    return TROTH_OK;
}

troth_result troth_forget(const troth_config *config, const char *id, troth_error *err)
{
    size_t count = 0;
    return change_store(config, forget, id, &count, err);
}

/* If the owner still runs against the original, it can yet decide what we would presume aborted. */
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

static troth_result adopt_store(struct pass *pass, const char *unused, size_t *count, troth_error *err)
{
    struct fault fault;
    troth_result result = TROTH_OK;
    (void)unused;
    visit_servers(pass);
    ARRAY_EACH (const struct owner, owner, &pass->survey.ledger.owners) {
        if (result == TROTH_OK && !owner_is_trusted(owner) && owner->state == OWNER_ACTIVE)
            result = check_not_running(pass, owner, err);
    }
    if (result == TROTH_OK && !pass->tm->store->ops->adopt(pass->tm->store, count, &fault))
        return error_from_fault(err, TROTH_ESTORE, NULL, &fault);
    return result;
}

static void move_parties(struct pass *pass, const struct owner *owner, const struct array *parties,
                         const char *name, uint64_t to)
{
    if (!owner_is_trusted(owner) || owner->neighbour || (to == 0 && owner->alive))
        return;
    ARRAY_EACH (const struct party, party, parties) {
        const struct visit *visit;
        enum whereabouts whereabouts = locate(pass, owner->key.owner, party, &visit);
        struct move move = {{owner->key.owner, name_hash(name)}, party->server, to, os_unix_time()};
        if (strcmp(party->name, name) == 0 && party->state != PARTY_DONE &&
            (whereabouts == DROPPED || whereabouts == REPLACED))
            pass->out_of_memory |= !ledger_put_move(&pass->changes, &move);
    }
}

static troth_result adopt_resource(struct pass *pass, const char *name, size_t *count, troth_error *err)
{
    const struct ledger *ledger = &pass->survey.ledger;
    const struct resource_config *resource = config_resource(pass->tm->config, name);
    const struct visit *visit =
        resource == NULL ? NULL : &pass->visits[resource - pass->tm->config->resources];
    visit_servers(pass);
    if (visit != NULL && !visit->reached)
        return error_from_fault(err, TROTH_ERESOURCE, name, &visit->obstacle);

    uint64_t to = visit == NULL ? 0 : rm_server(visit->rm);
    ARRAY_EACH (const struct owner, owner, &ledger->owners)
        move_parties(pass, owner, &owner->parties, name, to);
    ARRAY_EACH (const struct decision, decision, &ledger->decisions)
        move_parties(pass, ledger_owner(ledger, decision->key.owner), &decision->parties, name, to);
    *count = pass->changes.moves.count;
    return TROTH_OK;
}

troth_result troth_adopt(const troth_config *config, const char *resource, size_t *adopted, troth_error *err)
{
    size_t count = 0;
    troth_result result =
        change_store(config, resource == NULL ? adopt_store : adopt_resource, resource, &count, err);
    if (adopted != NULL)
        *adopted = count;
    return result;
}
