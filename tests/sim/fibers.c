/* fibers.c - xa/base/os.h, on fibers and a clock that jumps ahead whenever all of them are waiting. */
#undef _FORTIFY_SOURCE /* NOLINT: its longjmp refuses to change stacks. */
#include "tests/sim/sim.h"
#include "tm/api/at_exit.h"

#include <errno.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

enum { MOST_FIBERS = 256, STACK_BYTES = 256 * 1024, LONGEST_RUN_MS = 3600 * 1000, EPOCH_S = 1800000000 };

struct fiber {
    bool alive;
    bool started;
    bool is_main;
    int process;
    pthread_t id;
    const void *channel;
    int64_t wake_ms;
    void *(*run)(void *);
    void *argument;
    ucontext_t context;
    jmp_buf jump;
};

static int64_t epoch_s;
static struct fiber fibers[MOST_FIBERS];
static _Alignas(64) char stacks[MOST_FIBERS][STACK_BYTES];
static unsigned fiber_limit; /* No fiber from here on is alive. */
static struct fiber *current = fibers;
static struct {
    bool alive;
    int64_t frozen_until_ms;
} processes[MOST_PROCESSES];
static int process_count;
static pthread_t next_id;
static int64_t now_ms;

void fibers_reset(void)
{
    fibers[0].alive = fibers[0].started = processes[0].alive = true;
    fiber_limit = 1;
    process_count = 1;
    now_ms = 1;
    epoch_s = EPOCH_S;
}

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>

static void switch_stacks(struct fiber *from, struct fiber *to)
{
    if (!to->started)
        __asan_unpoison_memory_region(stacks[to - fibers], STACK_BYTES);
    to->started = true;
    swapcontext(&from->context, &to->context);
}
#else
/* Several times as fast as swapcontext, which makes a system call each time. */
static void switch_stacks(struct fiber *from, struct fiber *to)
{
    if (_setjmp(from->jump) != 0)
        return;
    if (to->started)
        _longjmp(to->jump, 1);
    to->started = true;
    setcontext(&to->context);
}
#endif

static int64_t ready_at(const struct fiber *fiber)
{
    return fiber->alive ? GREATER(fiber->wake_ms, processes[fiber->process].frozen_until_ms) : NO_DEADLINE;
}

static struct fiber *choose_next(void)
{
    for (;;) {
        int64_t soonest = servers_advance(now_ms);
        unsigned first = sim_one_in(1) ? sim_below(fiber_limit) : 0;
        for (unsigned i = 0, at = first; i < fiber_limit; i++, at = at + 1 == fiber_limit ? 0 : at + 1) {
            int64_t ready_ms = ready_at(&fibers[at]);
            if (ready_ms <= now_ms)
                return &fibers[at];
            soonest = LESSER(soonest, ready_ms);
        }
        if (soonest > LONGEST_RUN_MS) {
            sim_violate("a call never returned");
            return fibers;
        }
        now_ms = soonest;
    }
}

static void yield(void)
{
    struct fiber *from = current;
    current = choose_next();
    if (current != from)
        switch_stacks(from, current);
}

void fiber_wait(const void *channel, int64_t deadline_ms)
{
    current->channel = channel;
    current->wake_ms = deadline_ms;
    yield();
    current->channel = NULL;
}

void fiber_wake(const void *channel)
{
    for (unsigned i = 0; i < fiber_limit; i++) {
        if (fibers[i].channel == channel)
            fibers[i].wake_ms = 0;
    }
}

static size_t end_process(int process, bool silently)
{
    for (unsigned i = 1; i < fiber_limit; i++)
        fibers[i].alive &= fibers[i].process != process;
    while (!fibers[fiber_limit - 1].alive)
        fiber_limit--;
    processes[process].alive = false;
    servers_release(process, silently);
    disk_release(process);
    registry_release(process, silently);
    fiber_wake(&processes[process]);
    return heap_release(process);
}

static void run_fiber(void)
{
    current->run(current->argument);
    current->alive = false;
    fiber_wake(current);
    if (current->is_main && end_process(current->process, false) > 0)
        sim_violate("a process that closed everything leaked memory");
    yield();
}

static struct fiber *start_fiber(int process, void *(*run)(void *), void *argument)
{
    unsigned index = 1;
    while (index < fiber_limit && fibers[index].alive)
        index++;
    if (index == MOST_FIBERS)
        abort();
    struct fiber *fiber = &fibers[index];
    fiber_limit = GREATER(fiber_limit, index + 1);
    fiber->alive = true;
    fiber->started = fiber->is_main = false;
    fiber->process = process;
    fiber->id = ++next_id;
    fiber->channel = NULL;
    fiber->wake_ms = 0;
    fiber->run = run;
    fiber->argument = argument;
    getcontext(&fiber->context);
    fiber->context.uc_stack = (stack_t){.ss_sp = stacks[index], .ss_size = STACK_BYTES};
    makecontext(&fiber->context, run_fiber, 0);
    return fiber;
}

int process_start(void *(*run)(void *), void *argument)
{
    if (process_count == MOST_PROCESSES)
        abort();
    processes[process_count].alive = true;
    processes[process_count].frozen_until_ms = 0;
    start_fiber(process_count, run, argument)->is_main = true;
    return process_count++;
}

int process_current(void)
{
    return current->process;
}

bool process_is_alive(int process)
{
    return processes[process].alive;
}

void process_wait(int process)
{
    while (processes[process].alive && sim_violation()[0] == '\0')
        fiber_wait(&processes[process], NO_DEADLINE);
}

void process_freeze(int64_t duration_ms)
{
    processes[current->process].frozen_until_ms = now_ms + duration_ms;
    fiber_wait(NULL, 0);
}

void process_kill(int process)
{
    end_process(process, false);
    if (!current->alive)
        yield();
}

/* A host that loses power sends no goodbye, so the servers keep its sessions for a while. */
void process_kill_all(void)
{
    for (int process = 1; process < process_count; process++) {
        if (processes[process].alive)
            end_process(process, true);
    }
    if (!current->alive)
        yield();
}

int64_t os_now_ms(void)
{
    return now_ms;
}

int64_t os_now_us(void)
{
    return now_ms * 1000;
}

void calendar_advance(int64_t duration_s)
{
    epoch_s += duration_s;
}

int64_t os_unix_time(void)
{
    return epoch_s + now_ms / 1000;
}

void os_sleep_ms(int64_t duration_ms)
{
    fiber_wait(NULL, now_ms + duration_ms);
}

uint64_t os_random(void)
{
    return sim_random() | 1;
}

static bool *held(struct os_lock *lock)
{
    return (bool *)&lock->mutex;
}

void os_lock_init(struct os_lock *lock)
{
    *held(lock) = false;
}

void os_lock_destroy(struct os_lock *lock)
{
    if (*held(lock))
        sim_violate("a lock was destroyed while held");
}

void os_lock(struct os_lock *lock)
{
    if (sim_one_in(16))
        fiber_wait(NULL, now_ms + sim_one_in(4));
    while (*held(lock))
        fiber_wait(&lock->mutex, NO_DEADLINE);
    *held(lock) = true;
}

void os_unlock(struct os_lock *lock)
{
    *held(lock) = false;
    fiber_wake(&lock->mutex);
}

void os_wait(struct os_lock *lock, int64_t deadline_ms)
{
    os_unlock(lock);
    fiber_wait(&lock->changed, deadline_ms);
    os_lock(lock);
}

void os_wake_all(struct os_lock *lock)
{
    fiber_wake(&lock->changed);
}

int os_thread_start(struct os_thread *thread, void *(*run)(void *), void *argument)
{
    thread->started = !sim_one_in(200);
    if (thread->started)
        thread->id = start_fiber(current->process, run, argument)->id;
    return thread->started ? 0 : EAGAIN;
}

void os_thread_join(struct os_thread *thread)
{
    for (unsigned i = 1; thread->started && i < fiber_limit; i++) {
        while (fibers[i].alive && fibers[i].id == thread->id)
            fiber_wait(&fibers[i], NO_DEADLINE);
    }
    thread->started = false;
}

unsigned os_fork_count(void)
{
    return 0;
}

uint32_t os_process_id(void)
{
    return (uint32_t)current->process;
}

void os_host_name(char *name, size_t size)
{
    strncpy(name, "sim", size);
}

/* Nothing in the simulator polls, so an event needs no state. */
int os_event_open(void)
{
    return 0;
}

void os_event_set(int event)
{
    (void)event;
}

void os_event_clear(int event)
{
    (void)event;
}

void os_event_close(int event)
{
    (void)event;
}

/* A simulated process either closes its manager or is killed. */
void at_exit_add(troth_tm *tm)
{
    (void)tm;
}

void at_exit_remove(troth_tm *tm)
{
    (void)tm;
}
