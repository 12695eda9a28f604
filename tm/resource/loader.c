#include "tm/resource/loader.h"

#include "tm/config/schemes.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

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

static void *load_library(const char *module)
{
    char path[PATH_MAX + 32];
    (void)snprintf(path, sizeof path, "%slibtroth-%s.so.1", own_directory, module);
    /* A program that calls troth_pq() has linked the driver already, and it must be that very one. */
    void *library = dlopen(path + strlen(own_directory), RTLD_NOW | RTLD_NOLOAD);
    return library != NULL ? library : dlopen(path, RTLD_NOW | RTLD_LOCAL);
}

const void *loader_export(const char *module, const char *needs, const char *kind, unsigned abi,
                          struct fault *fault)
{
    void *library = load_library(module);
    if (library == NULL) {
        fault_set(fault, FAULT_PERMANENT,
                  "cannot load the %s: %s; install the package libtroth-%s1, or build Troth with %s", kind,
                  dlerror(), module, needs);
        return NULL;
    }
    char symbol[32];
    (void)snprintf(symbol, sizeof symbol, "troth_%s_%s", module, kind);
    const unsigned *exported = dlsym(library, symbol);
    if (exported != NULL && *exported == abi)
        return exported;
    fault_set(fault, FAULT_PERMANENT,
              "libtroth-%s is from another release than libtroth; install both from one", module);
    return NULL;
}

const struct rm_driver *loader_driver(const char *url, struct fault *fault)
{
    const struct scheme *scheme = scheme_of(url, fault);
    return scheme == NULL ? NULL
                          : loader_export(scheme->module, scheme->needs, "driver", RM_DRIVER_ABI, fault);
}
