/* init.c - creating the decision store. */
#include "tm/base/error.h"
#include "tm/manager/manager.h"
#include "tm/store/sql/table.h"
#include "xa/base/unwind.h"

/* A store that cannot be read may be one that is yet to be created. */
static bool older_is_running(struct store *store)
{
    struct survey survey = {0};
    struct fault unused;
    bool is_running = false;
    if (store->ops->survey(store, SURVEY_LOOK, &survey, &unused)) {
        ARRAY_EACH (const struct owner, owner, &survey.state.owners)
            is_running |= owner->alive && owner->proof < PROOF_GAPS &&
                          state_history(&survey.state, owner->key.owner) == NULL;
    }
    survey_release(&survey);
    return is_running;
}

troth_result troth_init(const troth_config *config, troth_error *err)
{
    HOLD_CANCELLATION;
    troth_tm *tm;
    struct fault fault;
    troth_result result = manager_create(config, &tm, err);
    if (result != TROTH_OK)
        return result;
    if (older_is_running(tm->store))
        result = error_set(err, TROTH_ESTORE, OLDER_IS_RUNNING);
    else if (tm->store->ops->set_up != NULL && !tm->store->ops->set_up(tm->store, &fault))
        result = error_from_fault(err, TROTH_ESTORE, NULL, &fault);
    manager_destroy(tm);
    return result;
}

troth_result troth_init_sql(const troth_config *config, char **out, troth_error *err)
{
    HOLD_CANCELLATION;
    troth_tm *tm;
    struct buffer script = {0};
    *out = NULL;
    troth_result result = manager_create(config, &tm, err);
    if (result != TROTH_OK)
        return result;
    buffer_add_text(&script, "");
    if (tm->store_resource != NULL)
        table_describe(tm->store_resource, &script);
    manager_destroy(tm);
    if (script.failed) {
        buffer_release(&script);
        return error_no_memory(err);
    }
    *out = script.data;
    return TROTH_OK;
}
