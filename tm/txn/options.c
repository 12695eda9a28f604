#include "tm/txn/options.h"

#include "tm/base/error.h"

static troth_result read_names(const troth_config *config, const char *const *names, uint64_t *resources,
                               troth_error *err)
{
    for (; names != NULL && *names != NULL; names++) {
        const struct resource_config *found = config_resource(config, *names);
        if (found == NULL)
            return error_set(err, TROTH_EUSAGE, NO_RESOURCE_FORMAT, *names);
        *resources |= BIT64(found - config->resources);
    }
    return TROTH_OK;
}

static troth_result read_read_only(const troth_config *config, const char *const *names, uint64_t *resources,
                                   troth_error *err)
{
    troth_result result = read_names(config, names, resources, err);
    for (size_t i = 0; result == TROTH_OK && i < config->resource_count; i++) {
        const struct resource_config *resource = &config->resources[i];
        *resources |= resource->read_only ? BIT64(i) : 0;
        if ((*resources & BIT64(i)) != 0 && resource->xa_switch != NULL)
            result = error_set(err, TROTH_EUSAGE,
                               "resource \"%s\" cannot be read-only: XA has no way to enforce that",
                               resource->name);
    }
    return result;
}

troth_result options_read(const troth_tm *tm, const troth_options *given, struct txn_options *options,
                          troth_error *err)
{
    static const troth_options defaults;
    static const enum rm_isolation isolations[] = {
        [TROTH_ISOLATION_DEFAULT] = RM_ISOLATION_DEFAULT,
        [TROTH_READ_COMMITTED] = RM_READ_COMMITTED,
        [TROTH_REPEATABLE_READ] = RM_REPEATABLE_READ,
        [TROTH_SERIALIZABLE] = RM_SERIALIZABLE,
    };
    const troth_config *config = tm->config;
    given = given == NULL ? &defaults : given;
    int64_t usual_ms = config->timeout_ms != 0 ? config->timeout_ms : DEFAULT_TIMEOUT_MS;
    *options = (struct txn_options){.timeout_ms = given->timeout_ms != 0 ? given->timeout_ms : usual_ms,
                                    .not_after_ms = NO_DEADLINE};
    if (given->version != 0)
        return error_set(err, TROTH_EUSAGE,
                         "the options' version is not 0; zero the structure before filling it in");
    if ((unsigned)given->isolation > TROTH_SERIALIZABLE || given->timeout_ms < TROTH_NO_TIMEOUT)
        return error_set(err, TROTH_EUSAGE, "the options' isolation or timeout_ms is out of range");
    options->isolation = isolations[given->isolation];
    troth_result result = read_names(config, given->start, &options->start, err);
    return result != TROTH_OK ? result : read_read_only(config, given->read_only, &options->read_only, err);
}

int64_t deadline_after(int64_t duration_ms)
{
    int64_t now = os_now_ms();
    return duration_ms == TROTH_NO_TIMEOUT || duration_ms > NO_DEADLINE - now ? NO_DEADLINE
                                                                              : now + duration_ms;
}

int64_t options_deadline(const struct txn_options *options)
{
    return LESSER(deadline_after(options->timeout_ms), options->not_after_ms);
}

bool options_are_cancelled(const struct txn_options *options)
{
    return options->is_cancelled != NULL && *options->is_cancelled;
}
