/* load.c - the part of the etcd store that is in libtroth. The rest is a module, since it needs libcurl. */
#include "tm/resource/loader.h"
#include "tm/store/shared/registry.h"

struct registry *etcd_registry_create(const char *url, struct fault *fault)
{
    const struct registry_module *module =
        loader_export("etcd", "libcurl and jansson", "module", REGISTRY_ABI, fault);
    return module == NULL ? NULL : module->create(url, fault);
}
