/*
 * unwind.h - how Troth's calls meet a thread's cancellation, pthread_exit(), and C++ exceptions.
 *
 * Invariant: the stack is never unwound from the middle of a protocol step. Each public call that can wait
 * holds cancellation off, and runs the application's code in one of two ways. Its work runs where unwinding
 * is safe, under ALLOW_CANCELLATION and with ON_LEAVING to clean up. Its other callbacks run through
 * unwind_catch().
 */
#ifndef TROTH_BASE_UNWIND_H
#define TROTH_BASE_UNWIND_H

#include <pthread.h>
#include <stdbool.h>

/* Calls `function` with the variable's address however its block is left, unwinding included. */
#define ON_LEAVING(function) __attribute__((cleanup(function)))

/* For the rest of the block, a cancellation stays pending. These nest. */
#define HOLD_CANCELLATION ON_LEAVING(unwind_release) __attribute__((unused)) const int held = unwind_hold()

/* For the rest of the block, the thread can be cancelled if it could be when it called this library. */
#define ALLOW_CANCELLATION \
    ON_LEAVING(unwind_forbid) __attribute__((unused)) const struct unwind_hold allowed = unwind_allow()

/* The same as HOLD_CANCELLATION, after acting on one that is pending, for calls that a thread may loop on. */
#define CANCELLATION_POINT \
    pthread_testcancel();  \
    HOLD_CANCELLATION

/* Act on a pending cancellation, in a call that is waiting for something to do. */
void unwind_if_cancelled(void);

enum unwind_policy {
    UNWIND_DISCARD, /* An exception ends here. */
    UNWIND_RETHROW, /* It is thrown again when the public call is over. Until then, no such callback runs. */
};

/* False if `callback` did not return. A pthread_exit() in it takes effect when the public call is over. */
bool unwind_catch(void (*callback)(void *), void *argument, enum unwind_policy policy);

/* Whether a C++ exception is on its way up. A cancellation or pthread_exit() is not one. */
bool unwind_is_exception(void);

/* The kernel's name for the calling thread, and whether a thread of this process has that name. */
int thread_id(void);
bool thread_exists(int id);

/* For the macros. */
struct unwind_hold {
    unsigned depth;
    int callers_state;
};
int unwind_hold(void);
void unwind_release(const int *state);
struct unwind_hold unwind_allow(void);
void unwind_forbid(const struct unwind_hold *outer);

#endif
