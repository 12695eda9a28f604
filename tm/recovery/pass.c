#include "tm/recovery/pass.h"
#include "tm/base/error.h"

#include <stdlib.h>

enum { SURVEY_ATTEMPTS = 20, SURVEY_PAUSE_MS = 25 };

static bool pass_observe(struct pass *pass, struct fault *fault)
{
    struct store *store = pass->tm->store;
    activity_release(&pass->activity);
    if (!activity_observe(pass->tm, &pass->activity))
        return fault_no_memory(fault);
    for (int attempt = 1;; attempt++) {
        survey_release(&pass->survey);
        if (!store->ops->survey(store, pass->recovery->settle ? SURVEY_REVOKE : SURVEY_LOOK, &pass->survey,
                                fault))
            return false;
        if (!pass->survey.busy || attempt == SURVEY_ATTEMPTS)
            return true;
        os_sleep_ms(SURVEY_PAUSE_MS);
    }
}

static void take_rollbacks(struct pass *pass)
{
    os_lock(&pass->tm->lock);
    pass->rollbacks = pass->tm->cleanup.rollbacks;
    pass->tm->cleanup.rollbacks = (struct array){0};
    os_unlock(&pass->tm->lock);
}

static void give_back_rollbacks(struct pass *pass)
{
    os_lock(&pass->tm->lock);
    ARRAY_EACH (const struct rollback, rollback, &pass->rollbacks)
        (void)array_append(&pass->tm->cleanup.rollbacks, rollback, sizeof *rollback);
    os_unlock(&pass->tm->lock);
    array_release(&pass->rollbacks);
}

bool pass_start(struct pass *pass, troth_tm *tm, struct recovery *recovery, struct fault *fault)
{
    *pass = (struct pass){.tm = tm, .recovery = recovery};
    pass->visits = calloc(tm->config->resource_count, sizeof *pass->visits);
    if (pass->visits == NULL)
        return fault_no_memory(fault);
    pass->visit_count = tm->config->resource_count;
    for (size_t i = 0; i < pass->visit_count; i++)
        pass->visits[i] = (struct visit){.pass = pass, .resource = &tm->resources[i]};
    if (recovery->in_background)
        take_rollbacks(pass);
    const struct store_ops *ops = tm->store->ops;
    return (!recovery->needs_store || ops->check_exists == NULL || ops->check_exists(tm->store, fault)) &&
           pass_observe(pass, fault);
}

void pass_end(struct pass *pass)
{
    give_back_rollbacks(pass);
    for (size_t i = 0; i < pass->visit_count; i++)
        visit_release(&pass->visits[i]);
    free(pass->visits);
    activity_release(&pass->activity);
    survey_release(&pass->survey);
    state_release(&pass->changes);
}

static void add_problem(struct pass *pass, const struct fault *fault)
{
    pass->out_of_memory |= !survey_add_problem(&pass->survey, fault);
}

/* Compare them one by one, since other passes may have emptied the list and added to it meanwhile. */
static bool covers_unrecorded(const struct pass *pass)
{
    ARRAY_EACH (const struct outcome, outcome, &pass->tm->cleanup.unrecorded.outcomes) {
        const struct outcome *saved = state_outcome(&pass->changes, outcome->key);
        if (saved == NULL || saved->kind < outcome->kind)
            return false;
    }
    return true;
}

static void save_changes(struct pass *pass)
{
    troth_tm *tm = pass->tm;
    struct fault fault;
    os_lock(&tm->lock);
    pass->out_of_memory |= !state_merge(&pass->changes, &tm->cleanup.unrecorded);
    os_unlock(&tm->lock);
    if (pass->out_of_memory || state_is_empty(&pass->changes))
        return;
    if (!tm->store->ops->amend(tm->store, &pass->changes, &fault)) {
        add_problem(pass, &fault);
        return;
    }
    os_lock(&tm->lock);
    if (covers_unrecorded(pass))
        state_release(&tm->cleanup.unrecorded);
    os_unlock(&tm->lock);
}

static void note_pass_done(const struct pass *pass)
{
    troth_tm *tm = pass->tm;
    os_lock(&tm->lock);
    if (!pass->recovery->retry_soon && !pass->recovery->missed_server && pass->activity.orphans.count == 0)
        tm->cleanup.passes_done = GREATER(tm->cleanup.passes_done, pass->activity.passes_wanted);
    os_unlock(&tm->lock);
}

static bool found_dead_owner(const struct pass *pass)
{
    bool found = false;
    for (size_t i = 0; i < pass->visit_count; i++)
        found |= pass->visits[i].found_dead;
    return found;
}

bool pass_examine(struct pass *pass, struct fault *fault)
{
    visit_servers(pass);
    /* An owner that came and went since the survey is unknown to it, so read the store once more. */
    if (found_dead_owner(pass)) {
        if (!pass_observe(pass, fault))
            return false;
        visit_servers(pass);
    }
    if (!pass->out_of_memory)
        collect_garbage(pass);
    if (pass->recovery->settle)
        save_changes(pass);
    if (pass->survey.busy) {
        fault_set(fault, FAULT_TRANSIENT, "another process kept part of the decision store busy; try again");
        add_problem(pass, fault);
    }
    return !pass->out_of_memory || fault_no_memory(fault);
}

void pass_examine_blindly(struct pass *pass, const struct fault *why)
{
    survey_release(&pass->survey);
    pass->blind = true;
    add_problem(pass, why);
    visit_servers(pass);
}

troth_result recovery_run(troth_tm *tm, struct recovery *recovery, troth_error *err)
{
    struct pass pass;
    struct fault fault;
    bool examined = pass_start(&pass, tm, recovery, &fault) && pass_examine(&pass, &fault);
    if (examined) {
        report_findings(&pass);
        note_pass_done(&pass);
    } else {
        recovery->retry_soon = true;
        if (recovery->logs && recovery->logged_digest != name_hash(fault.text))
            manager_log(tm, TROTH_LOG_ERROR, "recovery: %s", fault.text);
        recovery->logged_digest = name_hash(fault.text);
    }
    pass_end(&pass);
    return examined ? TROTH_OK : error_from_fault(err, TROTH_ESTORE, NULL, &fault);
}
