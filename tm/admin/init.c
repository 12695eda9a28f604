/* init.c - creating the decision store. */
#include "tm/base/error.h"
#include "tm/manager/manager.h"
#include "tm/store/sql/table.h"
#include "xa/base/unwind.h"

troth_result troth_init(const troth_config *config, troth_error *err)
{
    HOLD_CANCELLATION;
    troth_tm *tm;
    struct fault fault;
    troth_result result = manager_create(config, &tm, err);
    if (result != TROTH_OK)
        return result;
    if (tm->store->ops->set_up != NULL && !tm->store->ops->set_up(tm->store, &fault))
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
