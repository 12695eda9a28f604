#include "tm/manager/manager.h"

#include "tm/base/error.h"
#include "tm/resource/loader.h"
#include "tm/store/sql/table.h"
#include "xa/base/unwind.h"

#include <stdlib.h>

enum { ROLLBACKS_PER_SWEEP = 1024, MOST_ROLLBACKS = 64 * ROLLBACKS_PER_SWEEP };

static troth_result load_drivers(troth_tm *tm, troth_error *err)
{
    for (size_t i = 0; i < tm->config->resource_count; i++) {
        struct resource *resource = &tm->resources[i];
        struct fault fault;
        resource->tm = tm;
        resource->config = &tm->config->resources[i];
        resource->driver = resource->config->url != NULL
                               ? loader_driver(resource->config->url, &fault)
                               : loader_vendor(resource->config->xa_switch, &resource->xa_switch, &fault);
        if (resource->driver != NULL)
            resource->spare = resource_create_rm(resource, &fault);
        if (resource->spare == NULL)
            return error_from_config_fault(err, resource->config->name, &fault);
    }
    return TROTH_OK;
}

static troth_result create_store(troth_tm *tm, troth_error *err)
{
    const troth_config *config = tm->config;
    const struct resource_config *site = config_store_resource(config);
    if (config_store_kind(config) == STORE_IN_DIRECTORY) {
        tm->store = directory_store_create(config->decisions);
    } else {
        struct fault fault;
        tm->store_resource = site == NULL ? NULL : &tm->resources[site - config->resources];
        struct registry *registry = site == NULL ? loader_etcd(config->decisions, &fault)
                                                 : table_registry_create(tm->store_resource, &fault);
        if (registry == NULL)
            return error_from_config_fault(err, site == NULL ? NULL : site->name, &fault);
        tm->store = shared_store_create(registry, tm->application, config->server_timeout_ms);
    }
    return tm->store == NULL ? error_no_memory(err) : TROTH_OK;
}

troth_result manager_create(const troth_config *config, troth_tm **out, troth_error *err)
{
    struct fault fault;
    *out = NULL;
    if (config == NULL)
        return error_set(err, TROTH_EUSAGE, "the configuration is NULL");
    if (!config_check_complete(config, &fault))
        return error_from_fault(err, TROTH_ECONFIG, NULL, &fault);
    troth_tm *tm = calloc(1, sizeof *tm + config->resource_count * sizeof tm->resources[0]);
    if (tm == NULL)
        return error_no_memory(err);

    os_lock_init(&tm->lock);
    tm->application = name_hash(config->name);
    tm->fork_count = os_fork_count();
    tm->next_sequence = 1;
    tm->next_connection = 1;
    tm->config = config_copy(config);
    if (tm->config == NULL) {
        manager_destroy(tm);
        return error_no_memory(err);
    }
    troth_result result = load_drivers(tm, err);
    if (result == TROTH_OK)
        result = create_store(tm, err);
    if (result == TROTH_OK)
        *out = tm;
    else
        manager_destroy(tm);
    return result;
}

void manager_destroy(troth_tm *tm)
{
    for (size_t i = 0; tm->config != NULL && i < tm->config->resource_count; i++)
        rm_destroy(tm->resources[i].spare);
    if (tm->store != NULL)
        tm->store->ops->destroy(tm->store);
    troth_config_free(tm->config);
    array_release(&tm->orphans);
    array_release(&tm->rollbacks);
    state_release(&tm->unrecorded);
    os_lock_destroy(&tm->lock);
    free(tm);
}

troth_result manager_check(const troth_tm *tm, troth_error *err)
{
    if (tm == NULL)
        return error_set(err, TROTH_EUSAGE,
                         "the handle is NULL; check the result of the call that opened it");
    if (manager_is_inherited(tm))
        return error_set(err, TROTH_EUSAGE,
                         "this handle was opened before fork(); call troth_open() in the child");
    return TROTH_OK;
}

struct log_line {
    const troth_config *config;
    troth_log_level level;
    char message[1280];
};

static void call_on_log(void *argument)
{
    const struct log_line *line = argument;
    line->config->log(line->config->log_context, line->level, line->message);
}

void manager_log(const troth_tm *tm, troth_log_level level, const char *format, ...)
{
    if (tm->config->log == NULL)
        return;
    struct log_line line = {.config = tm->config, .level = level};
    va_list args;
    va_start(args, format);
    line_vformat(line.message, sizeof line.message, format, args);
    va_end(args);
    (void)unwind_catch(call_on_log, &line, UNWIND_DISCARD);
}

void manager_log_warning_of(const struct resource *resource, struct rm *rm)
{
    struct fault warning;
    if (rm_take_warning(rm, &warning))
        manager_log(resource->tm, TROTH_LOG_WARNING, "resource \"%s\": %s", resource->config->name,
                    warning.text);
}

int64_t manager_server_deadline(const troth_tm *tm)
{
    return os_now_ms() + tm->config->server_timeout_ms;
}

struct rm_target resource_target(const struct resource *resource)
{
    const struct resource_config *config = resource->config;
    return (struct rm_target){
        .url = config->url,
        .read_only = config->read_only,
        .vendor = {resource->xa_switch, config->name, config->open_string == NULL ? "" : config->open_string,
                   config->close_string == NULL ? "" : config->close_string},
    };
}

struct rm *resource_create_rm(const struct resource *resource, struct fault *fault)
{
    struct rm_target target = resource_target(resource);
    return rm_create(resource->driver, &target, fault);
}

bool resource_connect(struct resource *resource, struct rm **rm, uint64_t owner, struct fault *fault)
{
    troth_tm *tm = resource->tm;
    if (*rm == NULL && (*rm = resource_create_rm(resource, fault)) == NULL)
        return false;
    if (rm_state(*rm) != RM_CLOSED)
        return true;
    struct rm_fence fence = {.owner = owner};
    while (fence.connection == 0)
        fence.connection = tm->next_connection++;
    if (rm_open(*rm, fence, LESSER(tm->config->server_timeout_ms, LONGEST_CONNECT_MS)))
        return true;
    *fault = *rm_fault(*rm);
    return false;
}

void manager_add_rollback(troth_tm *tm, struct rollback rollback)
{
    os_lock(&tm->lock);
    struct rollback *added =
        tm->rollbacks.count < MOST_ROLLBACKS ? array_push(&tm->rollbacks, sizeof *added) : NULL;
    if (added != NULL)
        *added = rollback;
    if (added != NULL && tm->rollbacks.count % ROLLBACKS_PER_SWEEP == 0) {
        tm->sweeps_wanted++;
        os_wake_all(&tm->lock);
    }
    os_unlock(&tm->lock);
}

bool manager_record_mixed(troth_tm *tm, struct txid txid, const char *text)
{
    char id[TROTH_ID_SIZE];
    char own_text[sizeof((troth_error *)NULL)->message];
    line_format(own_text, sizeof own_text, "%s", text);
    txid_to_text(txid, id);
    manager_log(tm, TROTH_LOG_ERROR, "transaction %s has a heuristic outcome: %s", id, text);

    struct outcome outcome = {.key = txid, .kind = OUTCOME_MIXED, .at = os_unix_time(), .text = own_text};
    struct fault fault;
    if (tm->store->ops->amend(tm->store, &(struct log_state){.outcomes = {&outcome, 1, 1}}, &fault))
        return true;
    manager_log(tm, TROTH_LOG_ERROR, "cannot record that yet: %s", fault.text);
    os_lock(&tm->lock);
    (void)state_put_outcome(&tm->unrecorded, &outcome);
    tm->sweeps_wanted++;
    os_wake_all(&tm->lock);
    os_unlock(&tm->lock);
    return false;
}
