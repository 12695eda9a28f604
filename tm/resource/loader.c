#include "tm/resource/loader.h"

#include "tm/base/error.h"
#include "tm/config/config.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static const struct module {
    const char *scheme;
    const char *name;
    const char *needs;
    troth_dialect dialect;
} modules[] = {
    {"postgresql://", "pq", "libpq", TROTH_DIALECT_POSTGRESQL},
    {"postgres://", "pq", "libpq", TROTH_DIALECT_POSTGRESQL},
    {"mysql://", "mysql", "libmariadb or libmysqlclient", TROTH_DIALECT_MYSQL},
    {"mariadb://", "mysql", "libmariadb or libmysqlclient", TROTH_DIALECT_MYSQL},
    {"odbc:", "odbc", "unixODBC", TROTH_DIALECT_NONE},
};

static char own_directory[PATH_MAX];

/* Drivers sit beside this library, installed or in the build tree. Its path may be a relative one. */
__attribute__((constructor)) static void find_own_directory(void)
{
    Dl_info self;
    if (dladdr(own_directory, &self) == 0 || realpath(self.dli_fname, own_directory) == NULL)
        own_directory[0] = '\0';
    char *slash = strrchr(own_directory, '/');
    if (slash != NULL)
        slash[1] = '\0';
}

static const struct module *module_of(const char *url, struct fault *fault)
{
    for (size_t i = 0; i < COUNT_OF(modules); i++) {
        if (strncasecmp(url, modules[i].scheme, strlen(modules[i].scheme)) == 0)
            return &modules[i];
    }
    fault_set(fault, FAULT_PERMANENT,
              "url must start with postgresql://, postgres://, mysql://, mariadb:// or odbc:");
    return NULL;
}

bool loader_check_url(const char *url, struct fault *fault)
{
    return module_of(url, fault) != NULL;
}

static void *load_library(const struct module *module)
{
    char path[PATH_MAX + 32];
    (void)snprintf(path, sizeof path, "%slibtroth-%s.so.1", own_directory, module->name);
    /* A program that calls troth_pq() has linked the driver already, and it must be that very one. */
    void *library = dlopen(path + strlen(own_directory), RTLD_NOW | RTLD_NOLOAD);
    return library != NULL ? library : dlopen(path, RTLD_NOW | RTLD_LOCAL);
}

/* What a module exports starts with the number of the interface that it was built for. */
static const void *load_export(const struct module *module, const char *kind, unsigned abi,
                               struct fault *fault)
{
    void *library = load_library(module);
    if (library == NULL) {
        fault_set(fault, FAULT_PERMANENT,
                  "cannot load the %s: %s; install the package libtroth-%s1, or build Troth with %s", kind,
                  dlerror(), module->name, module->needs);
        return NULL;
    }
    char symbol[32];
    (void)snprintf(symbol, sizeof symbol, "troth_%s_%s", module->name, kind);
    const unsigned *exported = dlsym(library, symbol);
    if (exported != NULL && *exported == abi)
        return exported;
    fault_set(fault, FAULT_PERMANENT,
              "libtroth-%s is from another release than libtroth; install both from one", module->name);
    return NULL;
}

const struct rm_driver *loader_driver(const char *url, struct fault *fault)
{
    const struct module *module = module_of(url, fault);
    return module == NULL ? NULL : load_export(module, "driver", RM_DRIVER_ABI, fault);
}

struct registry *loader_etcd(const char *url, struct fault *fault)
{
    static const struct module etcd = {.name = "etcd", .needs = "libcurl and jansson"};
    const struct registry_module *module = load_export(&etcd, "module", REGISTRY_ABI, fault);
    return module == NULL ? NULL : module->create(url, fault);
}

troth_result troth_config_dialect(const troth_config *config, const char *resource, troth_dialect *dialect,
                                  troth_error *err)
{
    struct fault fault;
    const struct resource_config *found = config == NULL ? NULL : config_resource(config, resource);
    if (found == NULL)
        return error_set(err, TROTH_EUSAGE, "the configuration has no [resource %s]",
                         resource == NULL ? "" : resource);
    const struct module *module = found->url == NULL ? NULL : module_of(found->url, &fault);
    *dialect = module == NULL ? TROTH_DIALECT_NONE : module->dialect;
    return TROTH_OK;
}
