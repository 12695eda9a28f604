/* config.h - the settings, and the rules for each, whether they come from a file or from code. */
#ifndef TROTH_TM_CONFIG_CONFIG_H
#define TROTH_TM_CONFIG_CONFIG_H

#include "tm/base/api.h"
#include "xa/base/fault.h"

enum { DEFAULT_TIMEOUT_MS = 60000, DEFAULT_SERVER_TIMEOUT_MS = 30000, LONGEST_CONNECT_MS = 5000 };

#define NO_RESOURCE_FORMAT "the configuration has no [resource %s]"

struct resource_config {
    char name[TROTH_NAME_SIZE];
    char *url; /* Or else these, for a vendor's switch: */
    char *xa_switch;
    char *open_string;
    char *close_string;
    char *direct_url; /* Reaches the same database as `url`, around a pooler. Or NULL. */
    bool read_only;
    bool patterns;
};

struct troth_config {
    char name[TROTH_NAME_SIZE];
    char *decisions;                      /* An absolute path, resource:NAME, or an etcd URL. */
    char bare_decisions[TROTH_NAME_SIZE]; /* As it was written, if that could be a resource's name. */
    bool volatile_decisions;              /* The directory may be one that a reboot empties. */
    char *broker;                         /* Or NULL. Only libtroth-patterns reads it. */
    int64_t timeout_ms;                   /* 0 if not set, or TROTH_NO_TIMEOUT. */
    int64_t server_timeout_ms;
    int64_t heartbeat_ms; /* 0 if not set. */
    char host[65];        /* Empty if not set. */
    size_t pool_size;
    int64_t pool_idle_timeout_ms;
    size_t resource_count;
    struct resource_config resources[TROTH_MAX_RESOURCES];

    troth_log_fn *log;
    void *log_context;
    troth_connect_fn *on_connect;
    void *connect_context;
    troth_password_fn *on_password;
    void *password_context;
    troth_trace_fn *on_trace;
    void *trace_context;
};

/* Find or add a section. `*resource` is NULL for [troth]. */
bool config_section(troth_config *config, const char *title, struct resource_config **resource,
                    struct fault *fault);

/* A relative path is taken from `base_directory`, which is NULL for the working directory. */
struct config_entry {
    troth_config *config;
    struct resource_config *resource;
    const char *key;
    const char *value;
    const char *base_directory;
};
bool config_assign(struct config_entry entry, struct fault *fault);

bool config_check_complete(const troth_config *config, struct fault *fault);
troth_config *config_copy(const troth_config *config);
const struct resource_config *config_resource(const troth_config *config, const char *name);

enum store_kind { STORE_IN_DIRECTORY, STORE_IN_TABLE, STORE_IN_ETCD };
enum store_kind config_store_kind(const troth_config *config);
/* The resource that holds the store, or NULL. */
const struct resource_config *config_store_resource(const troth_config *config);

#endif
