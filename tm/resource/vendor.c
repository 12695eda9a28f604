/* vendor.c - loads a vendor's XA switch. */
#include "tm/resource/loader.h"
#include "xa/import.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* A function that was named by mistake may return a number. */
static bool is_mapped(void *address)
{
    unsigned char resident;
    size_t offset = (uintptr_t)address % (size_t)sysconf(_SC_PAGESIZE);
    return address != NULL && mincore((char *)address - offset, 1, &resident) == 0;
}

/* Vendors export either the switch or a function that returns it; the symbol table says which. */
static const struct xa_switch_t *switch_at(void *symbol)
{
    Dl_info library;
    ElfW(Sym) *entry = NULL;
    if (dladdr1(symbol, &library, (void **)&entry, RTLD_DL_SYMENT) == 0 || entry == NULL)
        return NULL;
    if (ELF64_ST_TYPE(entry->st_info) != STT_FUNC)
        return entry->st_size >= sizeof(struct xa_switch_t) ? symbol : NULL;
    struct xa_switch_t *(*get_switch)(void) = NULL;
    *(void **)&get_switch = symbol;
    struct xa_switch_t *entries = get_switch();
    return is_mapped(entries) ? entries : NULL;
}

/* A vendor's library looks for ax_reg among the global symbols, where a libtroth from dlopen may not be. */
static void publish_ax_calls(void)
{
    Dl_info self;
    if (dladdr(&import_driver, &self) != 0)
        (void)dlopen(self.dli_fname, RTLD_NOW | RTLD_NOLOAD | RTLD_GLOBAL);
}

static bool is_whole(const struct xa_switch_t *entries)
{
    return entries != NULL && entries->version == 0 && entries->xa_open_entry != NULL &&
           entries->xa_close_entry != NULL &&
           (entries->xa_start_entry != NULL || (entries->flags & TMREGISTER) != 0) &&
           entries->xa_end_entry != NULL && entries->xa_rollback_entry != NULL &&
           entries->xa_prepare_entry != NULL && entries->xa_commit_entry != NULL &&
           entries->xa_recover_entry != NULL && entries->xa_forget_entry != NULL;
}

const struct rm_driver *loader_vendor(const char *location, const struct xa_switch_t **xa_switch,
                                      struct fault *fault)
{
    char path[PATH_MAX];
    const char *name = strrchr(location, ':') + 1;
    (void)snprintf(path, sizeof path, "%.*s", (int)(name - 1 - location), location);
    publish_ax_calls();
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    void *symbol = library == NULL ? NULL : dlsym(library, name);
    if (symbol == NULL) {
        fault_set(fault, FAULT_PERMANENT, "cannot load the switch: %s; check its `switch = LIBRARY:SYMBOL`",
                  dlerror());
        return NULL;
    }
    *xa_switch = switch_at(symbol);
    if (is_whole(*xa_switch))
        return &import_driver;
    fault_set(fault, FAULT_PERMANENT,
              "%s is not an xa_switch_t of version 0 with every entry, nor a function that returns one",
              name);
    return NULL;
}
