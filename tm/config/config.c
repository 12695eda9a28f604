#include "tm/config/config.h"

#include "tm/base/error.h"
#include "tm/base/txid.h"
#include "tm/config/schemes.h"
#include "xa/base/buffer.h"
#include "xa/base/duration.h"
#include "xa/base/unwind.h"
#include "xa/url.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#define NAME_RULE "1 to 40 letters, digits, '_', '-' or '.'"

enum { DEFAULT_POOL_SIZE = 20, LARGEST_POOL_SIZE = 10000, DEFAULT_POOL_IDLE_TIMEOUT_MS = 60 * 1000 };

troth_result troth_config_new(troth_config **out, troth_error *err)
{
    *out = calloc(1, sizeof **out);
    if (*out == NULL)
        return error_no_memory(err);
    (*out)->server_timeout_ms = DEFAULT_SERVER_TIMEOUT_MS;
    (*out)->pool_size = DEFAULT_POOL_SIZE;
    (*out)->pool_idle_timeout_ms = DEFAULT_POOL_IDLE_TIMEOUT_MS;
    return TROTH_OK;
}

void troth_config_free(troth_config *config)
{
    if (config == NULL)
        return;
    for (size_t i = 0; i < config->resource_count; i++) {
        free(config->resources[i].url);
        free(config->resources[i].direct_url);
        free(config->resources[i].xa_switch);
        free(config->resources[i].open_string);
        free(config->resources[i].close_string);
    }
    free(config->decisions);
    free(config->broker);
    free(config);
}

static bool own_text(char **text)
{
    return *text == NULL || (*text = strdup(*text)) != NULL;
}

troth_config *config_copy(const troth_config *config)
{
    troth_config *copy = malloc(sizeof *copy);
    if (copy == NULL)
        return NULL;
    *copy = *config;
    bool whole = own_text(&copy->decisions);
    whole = own_text(&copy->broker) && whole;
    for (size_t i = 0; i < copy->resource_count; i++) {
        struct resource_config *resource = &copy->resources[i];
        char **texts[] = {&resource->url, &resource->direct_url, &resource->xa_switch, &resource->open_string,
                          &resource->close_string};
        for (size_t k = 0; k < COUNT_OF(texts); k++)
            whole = own_text(texts[k]) && whole;
    }
    if (whole)
        return copy;
    troth_config_free(copy);
    return NULL;
}

void troth_config_on_log(troth_config *config, troth_log_fn *log, void *context)
{
    config->log = log;
    config->log_context = context;
}

void troth_config_on_connect(troth_config *config, troth_connect_fn *connect, void *context)
{
    config->on_connect = connect;
    config->connect_context = context;
}

void troth_config_on_password(troth_config *config, troth_password_fn *fetch, void *context)
{
    config->on_password = fetch;
    config->password_context = context;
}

struct password_request {
    const troth_config *config;
    const char *name;
    char *password;
    size_t size;
    bool succeeded;
};

static void call_on_password(void *argument)
{
    struct password_request *request = argument;
    const troth_config *config = request->config;
    request->succeeded =
        config->on_password(config->password_context, request->name, request->password, request->size);
}

bool troth_config_password(const troth_config *config, const char *name, char *password, size_t size)
{
    HOLD_CANCELLATION;
    if (size == 0)
        return false;
    password[0] = '\0';
    struct password_request request = {config, name, password, size, .succeeded = false};
    return config->on_password == NULL ||
           (unwind_catch(call_on_password, &request, UNWIND_DISCARD) && request.succeeded);
}

void troth_config_on_trace(troth_config *config, troth_trace_fn *trace, void *context)
{
    config->on_trace = trace;
    config->trace_context = context;
}

const struct resource_config *config_resource(const troth_config *config, const char *name)
{
    for (size_t i = 0; name != NULL && i < config->resource_count; i++) {
        if (strcmp(config->resources[i].name, name) == 0)
            return &config->resources[i];
    }
    return NULL;
}

bool config_section(troth_config *config, const char *title, struct resource_config **resource,
                    struct fault *fault)
{
    *resource = NULL;
    if (strcasecmp(title, "troth") == 0)
        return true;
    size_t word_length = strcspn(title, " \t");
    if (word_length != strlen("resource") || strncasecmp(title, "resource", word_length) != 0)
        return fault_set(fault, FAULT_PERMANENT, "unknown section [%.60s]; use [troth] or [resource NAME]",
                         strchr(title, '@') == NULL && strchr(title, '=') == NULL ? title : "...");

    const char *name = title + word_length + strspn(title + word_length, " \t");
    if (!name_is_valid(name))
        return fault_set(fault, FAULT_PERMANENT,
                         "a resource's name must be " NAME_RULE ", as in [resource orders]");
    const struct resource_config *known = config_resource(config, name);
    if (known == NULL && config->resource_count == TROTH_MAX_RESOURCES)
        return fault_set(fault, FAULT_PERMANENT, "there are more than %d resources", TROTH_MAX_RESOURCES);
    *resource =
        &config->resources[known == NULL ? config->resource_count++ : (size_t)(known - config->resources)];
    (void)snprintf((*resource)->name, sizeof(*resource)->name, "%s", name);
    return true;
}

static bool replace_text(char **text, const char *value, struct fault *fault)
{
    char *copy = strdup(value);
    if (copy == NULL)
        return fault_no_memory(fault);
    free(*text);
    *text = copy;
    return true;
}

/* Each set_ function checks a value, and stores it in `field`, which its row of `keys` names. */
static bool set_name(void *field, const struct config_entry *entry, struct fault *fault)
{
    if (!name_is_valid(entry->value))
        return fault_set(fault, FAULT_PERMANENT, "name must be " NAME_RULE);
    (void)snprintf(field, TROTH_NAME_SIZE, "%s", entry->value);
    return true;
}

/* The path is made absolute now, since the program may change its directory later. */
static bool replace_path(char **text, const struct config_entry *entry, struct fault *fault)
{
    const char *value = entry->value;
    char here[PATH_MAX];
    struct buffer path = {0};
    if (value[0] != '/' && entry->base_directory == NULL && getcwd(here, sizeof here) == NULL)
        return fault_errno(fault, errno, "cannot find the working directory");
    if (value[0] != '/')
        buffer_printf(&path, "%s/", entry->base_directory == NULL ? here : entry->base_directory);
    buffer_add_text(&path, value);
    bool set = path.failed ? fault_no_memory(fault) : replace_text(text, path.data, fault);
    buffer_release(&path);
    return set;
}

#define TABLE_PREFIX "resource:"

static bool starts_with(const char *text, const char *prefix)
{
    return strncasecmp(text, prefix, strlen(prefix)) == 0;
}

static enum store_kind kind_of_store(const char *decisions)
{
    if (starts_with(decisions, TABLE_PREFIX))
        return STORE_IN_TABLE;
    return starts_with(decisions, "etcd://") || starts_with(decisions, "etcds://") ? STORE_IN_ETCD
                                                                                   : STORE_IN_DIRECTORY;
}

enum store_kind config_store_kind(const troth_config *config)
{
    return kind_of_store(config->decisions);
}

const char *troth_config_resource(const troth_config *config, size_t index)
{
    return index < config->resource_count ? config->resources[index].name : NULL;
}

bool troth_config_has_patterns(const troth_config *config, const char *resource)
{
    const struct resource_config *found = config_resource(config, resource);
    return found != NULL && found->patterns;
}

const char *troth_config_store(const troth_config *config)
{
    if (config->decisions == NULL)
        return "";
    /* A URL may hold a password. */
    return config_store_kind(config) == STORE_IN_ETCD ? "etcd" : config->decisions;
}

const struct resource_config *config_store_resource(const troth_config *config)
{
    if (config_store_kind(config) != STORE_IN_TABLE)
        return NULL;
    const char *name = config->decisions + strlen(TABLE_PREFIX);
    return config_resource(config, name + strspn(name, " \t"));
}

static bool replace_url(char **text, const char *url, struct fault *fault)
{
    return url_check_password_place(url, fault) && replace_text(text, url, fault);
}

static bool set_decisions(void *field, const struct config_entry *entry, struct fault *fault)
{
    const char *value = entry->value;
    (void)snprintf(entry->config->bare_decisions, TROTH_NAME_SIZE, "%s", name_is_valid(value) ? value : "");
    if (kind_of_store(value) != STORE_IN_DIRECTORY)
        return replace_url(field, value, fault);
    /* A slip such as "etcd:host" must not quietly become a directory on a disk that is thrown away. */
    if ((starts_with(value, "resource") && strchr(value, '/') == NULL) || value[0] == '\0' ||
        value[0] == '~' || value[strcspn(value, ":/")] == ':' || strstr(value, "://") != NULL)
        return fault_set(fault, FAULT_PERMANENT,
                         "decisions must be the path of a directory, such as /var/lib/shop/troth or "
                         "${HOME}/troth, or resource:NAME, or etcd://HOST:2379");
    return replace_path(field, entry, fault);
}

static bool set_broker(void *field, const struct config_entry *entry, struct fault *fault)
{
    static const char *const schemes[] = {"amqp://", "amqps://", "http://", "https://"};
    for (size_t i = 0; i < COUNT_OF(schemes); i++) {
        if (starts_with(entry->value, schemes[i]))
            return replace_url(field, entry->value, fault);
    }
    return fault_set(fault, FAULT_PERMANENT, "broker must start with amqp://, amqps://, http:// or https://");
}

const char *troth_config_name(const troth_config *config)
{
    return config->name;
}

const char *troth_config_broker(const troth_config *config)
{
    return config->broker;
}

static bool set_timeout(void *field, const struct config_entry *entry, struct fault *fault)
{
    int64_t ms = strcasecmp(entry->value, "none") == 0 ? TROTH_NO_TIMEOUT : duration_ms_of(entry->value);
    if (ms == 0)
        return fault_set(fault, FAULT_PERMANENT,
                         "timeout must be `none`, or a time such as 500ms, 60s or 5m");
    *(int64_t *)field = ms;
    return true;
}

static bool set_duration(void *field, const struct config_entry *entry, struct fault *fault)
{
    int64_t ms = duration_ms_of(entry->value);
    if (ms == 0)
        return fault_set(fault, FAULT_PERMANENT, "%s must be a time such as 500ms, 30s or 5m", entry->key);
    *(int64_t *)field = ms;
    return true;
}

static bool set_heartbeat(void *field, const struct config_entry *entry, struct fault *fault)
{
    int64_t ms = duration_ms_of(entry->value);
    if (ms < 400 || ms > INT64_C(3600) * 1000)
        return fault_set(fault, FAULT_PERMANENT, "heartbeat must be a time from 400ms to 60m, such as 30s");
    *(int64_t *)field = ms;
    return true;
}

static bool set_host(void *field, const struct config_entry *entry, struct fault *fault)
{
    size_t length = strlen(entry->value);
    if (length == 0 || length >= sizeof entry->config->host || strpbrk(entry->value, " \t") != NULL)
        return fault_set(fault, FAULT_PERMANENT, "host must be a name of 1 to 64 bytes, with no spaces");
    memcpy(field, entry->value, length + 1);
    return true;
}

static bool set_pool_size(void *field, const struct config_entry *entry, struct fault *fault)
{
    char *end;
    long size = strtol(entry->value, &end, 10);
    if (*end != '\0' || size < 1 || size > LARGEST_POOL_SIZE)
        return fault_set(fault, FAULT_PERMANENT, "pool_size must be a number from 1 to %d",
                         LARGEST_POOL_SIZE);
    *(size_t *)field = (size_t)size;
    return true;
}

static bool set_url(void *field, const struct config_entry *entry, struct fault *fault)
{
    return scheme_of(entry->value, fault) != NULL && replace_url(field, entry->value, fault);
}

/* The dynamic linker searches for a bare library name. A relative path is made absolute, like any other. */
static bool set_switch(void *field, const struct config_entry *entry, struct fault *fault)
{
    const char *colon = strrchr(entry->value, ':');
    if (colon == NULL || colon == entry->value || colon[1] == '\0')
        return fault_set(fault, FAULT_PERMANENT,
                         "switch must be LIBRARY:SYMBOL, such as libdb-5.3.so:db_xa_switch");
    if (strchr(entry->value, '/') == NULL)
        return replace_text(field, entry->value, fault);
    return replace_path(field, entry, fault);
}

static bool set_xa_string(void *field, const struct config_entry *entry, struct fault *fault)
{
    if (strlen(entry->value) >= MAXINFOSIZE)
        return fault_set(fault, FAULT_PERMANENT, "XA allows this string at most %d bytes", MAXINFOSIZE - 1);
    return replace_text(field, entry->value, fault);
}

static bool set_flag(void *field, const struct config_entry *entry, struct fault *fault)
{
    static const char *const words[] = {"false", "true", "no", "yes", "off", "on", "0", "1"};
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (strcasecmp(entry->value, words[i]) == 0) {
            *(bool *)field = i % 2 == 1;
            return true;
        }
    }
    return fault_set(fault, FAULT_PERMANENT, "%s must be true or false", entry->key);
}

static const struct key {
    bool of_resource;
    const char *name;
    bool (*set)(void *field, const struct config_entry *entry, struct fault *fault);
    size_t offset; /* Of the field, in the section's struct. */
} keys[] = {
    {false, "name", set_name, offsetof(troth_config, name)},
    {false, "decisions", set_decisions, offsetof(troth_config, decisions)},
    {false, "timeout", set_timeout, offsetof(troth_config, timeout_ms)},
    {false, "server_timeout", set_duration, offsetof(troth_config, server_timeout_ms)},
    {false, "heartbeat", set_heartbeat, offsetof(troth_config, heartbeat_ms)},
    {false, "host", set_host, offsetof(troth_config, host)},
    {false, "broker", set_broker, offsetof(troth_config, broker)},
    {false, "volatile_decisions", set_flag, offsetof(troth_config, volatile_decisions)},
    {false, "pool_size", set_pool_size, offsetof(troth_config, pool_size)},
    {false, "pool_idle_timeout", set_duration, offsetof(troth_config, pool_idle_timeout_ms)},
    {true, "url", set_url, offsetof(struct resource_config, url)},
    {true, "direct_url", set_url, offsetof(struct resource_config, direct_url)},
    {true, "read_only", set_flag, offsetof(struct resource_config, read_only)},
    {true, "switch", set_switch, offsetof(struct resource_config, xa_switch)},
    {true, "open", set_xa_string, offsetof(struct resource_config, open_string)},
    {true, "close", set_xa_string, offsetof(struct resource_config, close_string)},
    {true, "patterns", set_flag, offsetof(struct resource_config, patterns)},
};

bool config_assign(struct config_entry entry, struct fault *fault)
{
    bool of_resource = entry.resource != NULL;
    char *section = of_resource ? (char *)entry.resource : (char *)entry.config;
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        if (keys[i].of_resource == of_resource && strcasecmp(keys[i].name, entry.key) == 0) {
            entry.key = keys[i].name; /* Messages spell the key as the manual does. */
            return keys[i].set(section + keys[i].offset, &entry, fault);
        }
    }
    char known[256] = "";
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        if (keys[i].of_resource == of_resource)
            line_format(known, sizeof known, "%s%s%s", known, known[0] ? ", " : "", keys[i].name);
    }
    /* Quote the key only if it looks like one, since it could be a piece of a URL with a password. */
    return fault_set(fault, FAULT_PERMANENT, "unknown key \"%s\" in [%s%s], which takes: %s",
                     name_is_valid(entry.key) ? entry.key : "...", of_resource ? "resource " : "troth",
                     of_resource ? entry.resource->name : "", known);
}

troth_result troth_config_set(troth_config *config, const char *section, const char *key, const char *value,
                              troth_error *err)
{
    if (config == NULL || section == NULL || key == NULL || value == NULL)
        return error_set(err, TROTH_EUSAGE,
                         "troth_config_set needs a configuration, a section, a key and a value");
    struct config_entry entry = {.config = config, .key = key, .value = value};
    struct fault fault;
    size_t resource_count = config->resource_count;
    if (config_section(config, section, &entry.resource, &fault) && config_assign(entry, &fault))
        return TROTH_OK;
    config->resource_count = resource_count;
    return error_from_config_fault(err, NULL, &fault);
}

static bool check_resource(const struct resource_config *resource, struct fault *fault)
{
    if (resource->url == NULL && resource->xa_switch == NULL)
        return fault_set(fault, FAULT_PERMANENT, "[resource %s] has no url; add one, or a switch",
                         resource->name);
    if (resource->direct_url != NULL &&
        (resource->url == NULL ||
         strncasecmp(resource->url, resource->direct_url, strcspn(resource->url, ":") + 1) != 0))
        return fault_set(fault, FAULT_PERMANENT,
                         "[resource %s] has a direct_url, so it needs a url with the same scheme",
                         resource->name);
    if (resource->url != NULL &&
        (resource->xa_switch != NULL || resource->open_string != NULL || resource->close_string != NULL))
        return fault_set(fault, FAULT_PERMANENT,
                         "[resource %s] has a url, so it takes no switch, open or close", resource->name);
    if (resource->xa_switch != NULL && resource->read_only)
        return fault_set(fault, FAULT_PERMANENT,
                         "[resource %s] cannot be read_only: XA has no way to enforce that", resource->name);
    return true;
}

bool config_check_complete(const troth_config *config, struct fault *fault)
{
    if (config->name[0] == '\0')
        return fault_set(
            fault, FAULT_PERMANENT,
            "[troth] has no name; add `name = ...`, which tells this application's work from others'");
    if (config->decisions == NULL)
        return fault_set(
            fault, FAULT_PERMANENT,
            "[troth] has no decisions; add `decisions = DIRECTORY`, on a disk that outlives a crash");
    if (config->resource_count == 0)
        return fault_set(fault, FAULT_PERMANENT,
                         "there is no resource; add a [resource NAME] section with a url");
    if (config_store_kind(config) == STORE_IN_TABLE && config_store_resource(config) == NULL)
        return fault_set(fault, FAULT_PERMANENT,
                         "decisions = resource:NAME must name one of the [resource NAME] sections");
    if (config_resource(config, config->bare_decisions) != NULL)
        return fault_set(
            fault, FAULT_PERMANENT,
            "`decisions = %s` is ambiguous; write resource:%s for a table in that resource, or ./%s "
            "for a directory",
            config->bare_decisions, config->bare_decisions, config->bare_decisions);
    for (size_t i = 0; i < config->resource_count; i++) {
        if (!check_resource(&config->resources[i], fault))
            return false;
    }
    return true;
}

troth_result troth_config_dialect(const troth_config *config, const char *resource, troth_dialect *dialect,
                                  troth_error *err)
{
    struct fault fault;
    const struct resource_config *found = config == NULL ? NULL : config_resource(config, resource);
    if (found == NULL)
        return error_set(err, TROTH_EUSAGE, NO_RESOURCE_FORMAT, resource == NULL ? "" : resource);
    const struct scheme *scheme = found->url == NULL ? NULL : scheme_of(found->url, &fault);
    *dialect = scheme == NULL ? TROTH_DIALECT_NONE : scheme->dialect;
    return TROTH_OK;
}
