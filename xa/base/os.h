/*
 * os.h - the clock, random numbers, threads and the process, as the rest of Troth sees them.
 *
 * The simulator links its own version of these functions, so the protocol reaches them no other way.
 */
#ifndef TROTH_BASE_OS_H
#define TROTH_BASE_OS_H

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define NO_DEADLINE INT64_MAX

int64_t os_now_ms(void);    /* Monotonic: for deadlines. */
int64_t os_now_us(void);    /* The same clock: for measuring. */
int64_t os_unix_time(void); /* Seconds: for ages shown to people, never for safety. */
void os_sleep_ms(int64_t duration_ms);
uint64_t os_random(void); /* Never 0, unless the kernel gave none. */

/* A mutex with its condition. */
struct os_lock {
    pthread_mutex_t mutex;
    pthread_cond_t changed;
};

void os_lock_init(struct os_lock *lock);
void os_lock_destroy(struct os_lock *lock);
void os_lock(struct os_lock *lock);
void os_unlock(struct os_lock *lock);
void os_wait(struct os_lock *lock, int64_t deadline_ms);
void os_wake_all(struct os_lock *lock);

struct os_thread {
    pthread_t id;
    bool started;
};

/* The thread blocks every signal, so the application's handlers never run on it. Returns an errno. */
int os_thread_start(struct os_thread *thread, void *(*run)(void *), void *argument);
void os_thread_join(struct os_thread *thread); /* Does nothing to one that never started. */

/* A descriptor that is readable from the time that it is set until it is cleared. -1 and errno on failure. */
int os_event_open(void);
void os_event_set(int event);
void os_event_clear(int event);
void os_event_close(int event);

/* Changes in a forked child, which can thereby tell inherited objects from its own. */
unsigned os_fork_count(void);
uint32_t os_process_id(void);
void os_host_name(char *name, size_t size);

#endif
