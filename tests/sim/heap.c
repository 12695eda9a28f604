/* heap.c - gives each simulated process its own allocations, to lose when it is killed. Linked with --wrap.
 */
#include "tests/sim/sim.h"

#include <string.h>

struct allocation {
    struct allocation *next;
    struct allocation **link_to_self;
    size_t size;
    _Alignas(16) char bytes[];
};

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names. */
void *__real_malloc(size_t size);
void __real_free(void *bytes);
void *__wrap_malloc(size_t size);
void *__wrap_calloc(size_t count, size_t size);
void *__wrap_realloc(void *bytes, size_t size);
char *__wrap_strdup(const char *text);
void __wrap_free(void *bytes);

static struct allocation *allocations[MOST_PROCESSES];
static unsigned successes_left; /* Before one failure; 0 if none is coming. */

void heap_fail_soon(void)
{
    successes_left = 1 + sim_below(24);
}

void heap_stop_failing(void)
{
    successes_left = 0;
}

void *__wrap_malloc(size_t size)
{
    if (process_current() != 0 && successes_left > 0 && --successes_left == 0) {
        sim_trace("malloc fails");
        successes_left = sim_one_in(2);
        return NULL;
    }
    struct allocation **head = &allocations[process_current()];
    struct allocation *allocation = __real_malloc(sizeof *allocation + size);
    *allocation = (struct allocation){*head, head, size};
    if (*head != NULL)
        (*head)->link_to_self = &allocation->next;
    *head = allocation;
    return allocation->bytes;
}

static struct allocation *allocation_of(void *bytes)
{
    return (void *)((char *)bytes - offsetof(struct allocation, bytes));
}

void __wrap_free(void *bytes)
{
    if (bytes == NULL)
        return;
    struct allocation *allocation = allocation_of(bytes);
    *allocation->link_to_self = allocation->next;
    if (allocation->next != NULL)
        allocation->next->link_to_self = allocation->link_to_self;
    __real_free(allocation);
}

void *__wrap_calloc(size_t count, size_t size)
{
    void *bytes = __wrap_malloc(count * size);
    return bytes == NULL ? NULL : memset(bytes, 0, count * size);
}

void *__wrap_realloc(void *bytes, size_t size)
{
    void *moved = __wrap_malloc(size);
    if (moved != NULL && bytes != NULL) {
        memcpy(moved, bytes, LESSER(size, allocation_of(bytes)->size));
        __wrap_free(bytes);
    }
    return moved;
}

char *__wrap_strdup(const char *text)
{
    char *copy = __wrap_malloc(strlen(text) + 1);
    return copy == NULL ? NULL : memcpy(copy, text, strlen(text) + 1);
}

size_t heap_release(int process)
{
    size_t count = 0;
    for (; allocations[process] != NULL; count++)
        __wrap_free(allocations[process]->bytes);
    return count;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
