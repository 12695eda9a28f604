#include "tests/faults/allocator.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the allocators' own names. */
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t nmemb, size_t size);
void *__libc_realloc(void *ptr, size_t size);
/* A sanitizer has these, and must see every allocation. */
__attribute__((weak)) void *__interceptor_malloc(size_t size);
__attribute__((weak)) void *__interceptor_calloc(size_t nmemb, size_t size);
__attribute__((weak)) void *__interceptor_realloc(void *ptr, size_t size);

/* LeakSanitizer knows the dynamic linker's allocations by their caller, which is now this file. */
__attribute__((visibility("default"))) const char *__lsan_default_suppressions(void);
const char *__lsan_default_suppressions(void)
{
    return "leak:ld-linux";
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

/* They run before a sanitizer is ready. */
#if __has_attribute(disable_sanitizer_instrumentation)
#define UNCHECKED __attribute__((disable_sanitizer_instrumentation, no_sanitize("address", "thread")))
#else
#define UNCHECKED __attribute__((no_sanitize("address", "thread")))
#endif
#define ALLOCATOR UNCHECKED __attribute__((visibility("default"), noinline))
#define REAL(name) (__interceptor_##name != NULL ? __interceptor_##name : __libc_##name)

static _Thread_local int allocations_left; /* Until the one that fails; 0 if none is to. */

void allocator_refuse(int nth)
{
    allocations_left = nth;
}

bool allocator_relent(void)
{
    bool refused = allocations_left == 0;
    allocations_left = 0;
    return refused;
}

/* Each answer is remembered, since dladdr is slow and hashing a password allocates thousands of times. */
UNCHECKED static bool counts(const void *caller)
{
    static _Thread_local struct answer {
        const void *caller;
        bool counts;
    } answers[251];
    struct answer *answer = &answers[(size_t)caller % (sizeof answers / sizeof *answers)];
    Dl_info place;
    if (answer->caller != caller)
        *answer = (struct answer){caller, dladdr(caller, &place) != 0 &&
                                              (strstr(place.dli_fname, "/libtroth") != NULL ||
                                               strstr(place.dli_fname, "/libjansson") != NULL)};
    return answer->counts;
}

UNCHECKED static bool is_refused(const void *caller)
{
    if (allocations_left == 0 || !counts(caller) || --allocations_left > 0)
        return false;
    errno = ENOMEM;
    return true;
}

ALLOCATOR void *malloc(size_t size)
{
    return is_refused(__builtin_return_address(0)) ? NULL : REAL(malloc)(size);
}

ALLOCATOR void *calloc(size_t nmemb, size_t size)
{
    return is_refused(__builtin_return_address(0)) ? NULL : REAL(calloc)(nmemb, size);
}

ALLOCATOR void *realloc(void *ptr, size_t size)
{
    return is_refused(__builtin_return_address(0)) ? NULL : REAL(realloc)(ptr, size);
}
