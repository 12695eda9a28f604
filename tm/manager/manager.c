#include "tm/manager/manager.h"

#include "tm/base/error.h"
#include "tm/store/sql/table.h"
#include "xa/base/unwind.h"

#include <stdlib.h>

static troth_result load_drivers(troth_tm *tm, troth_error *err)
{
    for (size_t i = 0; i < tm->config->resource_count; i++) {
        struct resource *resource = &tm->resources[i];
        struct fault fault;
        resource->tm = tm;
        resource->config = &tm->config->resources[i];
        resource->password_callback =
            (struct password_callback){troth_config_password, tm->config, resource->config->name};
        (void)troth_config_dialect(tm->config, resource->config->name, &resource->dialect, NULL);
        resource->connect_timeout_ms = LESSER(tm->config->server_timeout_ms, LONGEST_CONNECT_MS);
        if (!resource_load(resource, &fault))
            return error_from_config_fault(err, resource->config->name, &fault);
    }
    return TROTH_OK;
}

static struct registry *create_registry(troth_tm *tm, struct fault *fault)
{
    if (tm->store_resource != NULL)
        return table_registry_create(tm->store_resource, fault);
    struct registry *registry = etcd_registry_create(tm->config->decisions, fault);
    if (registry != NULL)
        registry->password.callback =
            (struct password_callback){troth_config_password, tm->config, TROTH_PASSWORD_OF_ETCD};
    return registry;
}

static troth_result create_store(troth_tm *tm, troth_error *err)
{
    const troth_config *config = tm->config;
    const struct resource_config *holder = config_store_resource(config);
    if (config_store_kind(config) == STORE_IN_DIRECTORY) {
        tm->store = directory_store_create(config->decisions);
    } else {
        struct fault fault;
        tm->store_resource = holder == NULL ? NULL : &tm->resources[holder - config->resources];
        struct registry *registry = create_registry(tm, &fault);
        if (registry == NULL)
            return error_from_config_fault(err, holder == NULL ? NULL : holder->name, &fault);
        tm->store = shared_store_create(registry, create_registry(tm, &fault), tm->application,
                                        config->server_timeout_ms, config->heartbeat_ms);
    }
    if (tm->store == NULL)
        return error_no_memory(err);
    tm->store->host = config->host[0] != '\0' ? config->host : NULL;
    return TROTH_OK;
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
    if (tm->store != NULL)
        tm->store->ops->destroy(tm->store);
    for (size_t i = 0; tm->config != NULL && i < tm->config->resource_count; i++)
        resource_release(&tm->resources[i]);
    troth_config_free(tm->config);
    array_release(&tm->cleanup.orphans);
    array_release(&tm->cleanup.rollbacks);
    state_release(&tm->cleanup.unrecorded);
    os_lock_destroy(&tm->lock);
    free(tm);
}

troth_result manager_check(const troth_tm *tm, troth_error *err)
{
    if (tm == NULL)
        return error_set(err, TROTH_EUSAGE,
                         "the handle is NULL; check the result of the call that opened it");
    if (tm->fork_count != os_fork_count())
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

void manager_enter(troth_tm *tm, struct in_flight *entry, uint64_t owner)
{
    os_lock(&tm->lock);
    entry->txid = (struct txid){owner, tm->next_sequence++};
    LIST_INSERT_HEAD(&tm->in_flight, entry, link);
    if (tm->wakes_at_begin)
        os_wake_all(&tm->lock);
    os_unlock(&tm->lock);
}

void manager_leave(struct in_flight *entry)
{
    if (entry->link.le_prev != NULL)
        LIST_REMOVE(entry, link);
    entry->link.le_prev = NULL;
}

void manager_note_prepared(troth_tm *tm, struct txid txid)
{
    struct in_flight *entry;
    os_lock(&tm->lock);
    LIST_FOREACH (entry, &tm->in_flight, link) {
        if (txid_compare(entry->txid, txid) == 0)
            entry->seen_prepared_ms = os_now_ms();
    }
    os_unlock(&tm->lock);
}

void troth_stats(const troth_tm *tm, troth_counters *counters)
{
    stats_read(&tm->stats, counters);
}
