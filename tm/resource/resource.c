#include "tm/resource/resource.h"

#include "tm/resource/loader.h"

bool resource_load(struct resource *resource, struct fault *fault)
{
    const struct resource_config *config = resource->config;
    os_lock_init(&resource->reserve.lock);
    resource->driver = config->url != NULL ? loader_driver(config->url, fault)
                                           : loader_vendor(config->xa_switch, &resource->xa_switch, fault);
    return resource->driver != NULL &&
           (resource->reserve.rm = resource_create_direct_rm(resource, fault)) != NULL;
}

void resource_release(struct resource *resource)
{
    if (resource->config == NULL)
        return;
    rm_destroy(resource->reserve.rm);
    os_lock_destroy(&resource->reserve.lock);
}

struct rm_target resource_target(const struct resource *resource)
{
    const struct resource_config *config = resource->config;
    return (struct rm_target){
        .url = config->url,
        .password_callback = resource->password_callback,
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

struct rm *resource_create_direct_rm(const struct resource *resource, struct fault *fault)
{
    struct rm_target target = resource_target(resource);
    if (resource->config->direct_url != NULL)
        target.url = resource->config->direct_url;
    return rm_create(resource->driver, &target, fault);
}

bool resource_connect(struct resource *resource, struct rm **rm, uint64_t owner, struct fault *fault)
{
    static _Atomic uint32_t last_number; /* One count for all resources, since two may share a server. */
    if (rm_is_open(*rm))
        return true;
    if (*rm == NULL && (*rm = resource_create_rm(resource, fault)) == NULL)
        return false;
    struct rm_fence fence = {.owner = owner};
    while (fence.connection == 0)
        fence.connection = ++last_number;
    if (!rm_open(*rm, fence, resource->connect_timeout_ms)) {
        *fault = *rm_fault(*rm);
        /* The password worked before, and a rotation changes the server and the secret at different times. */
        if (fault->detail.may_be_rotation && resource->server != 0) {
            fault->kind = FAULT_TRANSIENT;
            fault->detail.cause = CAUSE_UNREACHABLE;
        }
        return false;
    }
    resource->server = rm_server(*rm);
    return true;
}

/* Recovery would never find the branches of another database. A pooler that is down does not hold it up. */
static bool compare_urls(struct resource *resource, const struct rm *direct, struct fault *fault)
{
    struct rm *pooled = NULL;
    bool connected = resource_connect(resource, &pooled, os_random(), fault);
    bool agree = connected && rm_server(pooled) == rm_server(direct);
    rm_destroy(pooled);
    if (!connected)
        return fault->kind != FAULT_PERMANENT;
    resource->urls_agree = agree;
    return agree || fault_set(fault, FAULT_PERMANENT,
                              "url and direct_url reach different databases; point both at the same one");
}

bool resource_connect_directly(struct resource *resource, struct rm **rm, uint64_t owner, struct fault *fault)
{
    if (*rm == NULL && (*rm = resource_create_direct_rm(resource, fault)) == NULL)
        return false;
    if (!resource_connect(resource, rm, owner, fault))
        return false;
    if (resource->config->direct_url == NULL || resource->urls_agree || compare_urls(resource, *rm, fault))
        return true;
    rm_close(*rm);
    return false;
}

bool resource_reconnect(struct resource *resource, struct rm **rm, struct fault *fault)
{
    if (rm_is_open(*rm) && (rm_is_broken(*rm) || rm_server(*rm) != resource->server))
        rm_close(*rm);
    return rm_is_open(*rm) || resource_connect_directly(resource, rm, os_random(), fault);
}
