/* open.c - opening and closing a manager. */
#include "tm/api/at_exit.h"
#include "tm/api/housekeeping.h"
#include "tm/api/pool.h"
#include "tm/api/queue.h"
#include "tm/base/error.h"
#include "tm/manager/cleanup.h"
#include "tm/merge/merger.h"
#include "tm/store/directory/disk.h"
#include "xa/base/unwind.h"

const char *troth_version(void)
{
    return PACKAGE_VERSION;
}

/* Only opening is refused, so that an operator can still recover what such a directory holds. */
static troth_result check_is_lasting(const troth_config *config, troth_error *err)
{
    if (config_store_kind(config) != STORE_IN_DIRECTORY || config->volatile_decisions ||
        disk_medium_of(config->decisions) != DISK_IN_MEMORY)
        return TROTH_OK;
    return error_set(
        err, TROTH_ESTORE,
        "the decisions directory %s is in memory, so a reboot could leave half a transaction; run `troth "
        "recover` if it was in use, and set `decisions` to a directory on a disk, or for throwaway "
        "data add `volatile_decisions = true` to [troth]",
        config->decisions);
}

static troth_result start(troth_tm *tm, troth_error *err)
{
    struct claim claim;
    struct fault fault;
    if (!tm->store->ops->claim(tm->store, &claim, &fault))
        return error_from_fault(err, TROTH_ESTORE, NULL, &fault);

    struct recovery recovery = {.settle = true, .borrows = true, .opens = true, .logs = true};
    troth_result result = recovery_run(tm, &recovery, err);
    if (result == TROTH_OK && recovery.refusal.code != TROTH_OK)
        result = error_copy(err, &recovery.refusal);
    if (result == TROTH_OK &&
        ((tm->merger = merger_create(tm)) == NULL || (tm->pool = pool_create(tm)) == NULL))
        result = error_no_memory(err);
    if (result == TROTH_OK && !housekeeping_start(tm, &recovery, &fault))
        result = error_from_fault(err, TROTH_ESYSTEM, NULL, &fault);
    return result;
}

troth_result troth_open_config(const troth_config *config, troth_tm **out, troth_error *err)
{
    HOLD_CANCELLATION;
    troth_result result = manager_create(config, out, err);
    if (result != TROTH_OK)
        return result;
    result = check_is_lasting((*out)->config, err);
    if (result == TROTH_OK)
        result = start(*out, err);
    if (result == TROTH_OK) {
        at_exit_add(*out);
    } else {
        troth_close(*out);
        *out = NULL;
    }
    return result;
}

troth_result troth_open_passive(const troth_config *config, troth_tm **out, troth_error *err)
{
    HOLD_CANCELLATION;
    troth_result result = manager_create(config, out, err);
    if (result == TROTH_OK)
        (*out)->passive = true;
    return result;
}

const troth_config *troth_tm_config(const troth_tm *tm)
{
    return tm->config;
}

troth_result troth_open(const char *path, troth_tm **out, troth_error *err)
{
    HOLD_CANCELLATION;
    troth_config *config;
    *out = NULL;
    troth_result result = troth_config_load(path, &config, err);
    if (result == TROTH_OK)
        result = troth_open_config(config, out, err);
    troth_config_free(config);
    return result;
}

static void stop_merging(troth_tm *tm)
{
    struct merger *merger = tm->merger;
    os_lock(&tm->lock); /* The watchdog uses it under this lock. */
    tm->merger = NULL;
    os_unlock(&tm->lock);
    merger_destroy(merger);
    queues_detach(tm);
}

void troth_close(troth_tm *tm)
{
    HOLD_CANCELLATION;
    if (manager_check(tm, NULL) != TROTH_OK)
        return;
    at_exit_remove(tm);
    pool_destroy(tm->pool);
    tm->pool = NULL;
    while (!LIST_EMPTY(&tm->sessions)) /* First, since a submitted batch may be waiting for their locks. */
        troth_session_close(LIST_FIRST(&tm->sessions));
    stop_merging(tm);
    (void)housekeeping_stop(tm, NO_DEADLINE);

    /* Once we have resigned, what we leave is a dead owner's, and can be fenced and settled as such. */
    bool in_good_order = cleanup_is_done(tm);
    tm->store->ops->resign(tm->store, in_good_order);
    if (!in_good_order)
        (void)recovery_run(tm, &(struct recovery){.settle = true, .borrows = true, .logs = true}, NULL);
    manager_destroy(tm);
}
