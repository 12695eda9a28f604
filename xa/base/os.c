#include "xa/base/os.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/random.h>
#include <sys/utsname.h>
#include <time.h>
#include <unistd.h>

static atomic_uint fork_count;

static struct timespec timespec_of(int64_t ms)
{
    return (struct timespec){.tv_sec = ms / 1000, .tv_nsec = ms % 1000 * 1000000};
}

int64_t os_now_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

int64_t os_now_ms(void)
{
    return os_now_us() / 1000;
}

int64_t os_unix_time(void)
{
    return time(NULL);
}

void os_sleep_ms(int64_t duration_ms)
{
    struct timespec left = timespec_of(duration_ms);
    while (nanosleep(&left, &left) != 0 && errno == EINTR)
        continue;
}

uint64_t os_random(void)
{
    uint64_t value = 0;
    return getrandom(&value, sizeof value, 0) == sizeof value ? value : 0;
}

void os_lock_init(struct os_lock *lock)
{
    *lock = (struct os_lock){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&lock->changed, &monotonic);
    pthread_condattr_destroy(&monotonic);
}

void os_lock_destroy(struct os_lock *lock)
{
    pthread_cond_destroy(&lock->changed);
    pthread_mutex_destroy(&lock->mutex);
}

void os_lock(struct os_lock *lock)
{
    pthread_mutex_lock(&lock->mutex);
}

void os_unlock(struct os_lock *lock)
{
    pthread_mutex_unlock(&lock->mutex);
}

void os_wait(struct os_lock *lock, int64_t deadline_ms)
{
    struct timespec deadline = timespec_of(deadline_ms);
    if (deadline_ms == NO_DEADLINE)
        pthread_cond_wait(&lock->changed, &lock->mutex);
    else
        pthread_cond_timedwait(&lock->changed, &lock->mutex, &deadline);
}

void os_wake_all(struct os_lock *lock)
{
    pthread_cond_broadcast(&lock->changed);
}

int os_thread_start(struct os_thread *thread, void *(*run)(void *), void *argument)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int errnum = pthread_create(&thread->id, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    thread->started = errnum == 0;
    return errnum;
}

void os_thread_join(struct os_thread *thread)
{
    if (thread->started)
        pthread_join(thread->id, NULL);
    thread->started = false;
}

int os_event_open(void)
{
    return eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
}

void os_event_set(int event)
{
    (void)eventfd_write(event, 1);
}

void os_event_clear(int event)
{
    (void)eventfd_read(event, &(eventfd_t){0});
}

void os_event_close(int event)
{
    close(event);
}

static void count_fork(void)
{
    fork_count++;
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, count_fork);
}

unsigned os_fork_count(void)
{
    return fork_count;
}

uint32_t os_process_id(void)
{
    return (uint32_t)getpid();
}

void os_host_name(char *name, size_t size)
{
    struct utsname system;
    (void)snprintf(name, size, "%s", uname(&system) == 0 ? system.nodename : "");
}
