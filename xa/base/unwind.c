#include "xa/base/unwind.h"

#include <errno.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>
#include <unwind.h>

/* These are in the C++ runtime, and are NULL in a program that has none. */
extern int cxx_uncaught_exceptions(void) __asm__("_ZSt19uncaught_exceptionsv") __attribute__((weak));
extern void *cxx_begin_catch(void *exception) __asm__("__cxa_begin_catch") __attribute__((weak));
extern void cxx_end_catch(void) __asm__("__cxa_end_catch") __attribute__((weak));

/* It is not static, because link-time optimisation could then rename it, and only assembly refers to it. */
_Unwind_Reason_Code unwind_personality(int version, _Unwind_Action actions, _Unwind_Exception_Class language,
                                       struct _Unwind_Exception *exception, struct _Unwind_Context *context);

struct catcher {
    jmp_buf landing;
    enum unwind_policy policy;
};

static _Thread_local struct {
    struct unwind_hold hold;
    struct catcher *catcher;
    struct _Unwind_Exception *postponed;
    int id;
} self;

int unwind_hold(void)
{
    int state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
    if (self.hold.depth++ == 0)
        self.hold.callers_state = state;
    return state;
}

static void resume_postponed(void)
{
    struct _Unwind_Exception *exception = self.postponed;
    self.postponed = NULL;
    if (exception == NULL)
        return;
    (void)_Unwind_Resume_or_Rethrow(exception);
    abort(); /* The application catches it nowhere, which C++ answers in the same way. */
}

void unwind_release(const int *state)
{
    pthread_setcancelstate(*state, NULL);
    if (--self.hold.depth == 0)
        resume_postponed();
}

struct unwind_hold unwind_allow(void)
{
    struct unwind_hold outer = self.hold;
    self.hold.depth = 0;
    if (outer.depth > 0)
        pthread_setcancelstate(outer.callers_state, NULL);
    return outer;
}

void unwind_forbid(const struct unwind_hold *outer)
{
    if (outer->depth > 0)
        pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
    self.hold = *outer;
}

void unwind_if_cancelled(void)
{
    ALLOW_CANCELLATION;
    pthread_testcancel();
}

bool unwind_is_exception(void)
{
    return cxx_uncaught_exceptions != NULL && cxx_uncaught_exceptions() > 0;
}

static void discard(struct _Unwind_Exception *exception)
{
    if (cxx_begin_catch == NULL || cxx_end_catch == NULL) {
        _Unwind_DeleteException(exception);
        return;
    }
    (void)cxx_begin_catch(exception);
    cxx_end_catch();
}

/*
 * C has no `catch`, so this is the personality routine of one, as the Itanium C++ ABI defines it. The
 * unwinder first asks whether the frame handles the exception, and calls again once the frames below are
 * cleaned up.
 */
__attribute__((used)) _Unwind_Reason_Code unwind_personality(int version, _Unwind_Action actions,
                                                             _Unwind_Exception_Class language,
                                                             struct _Unwind_Exception *exception,
                                                             struct _Unwind_Context *context)
{
    (void)version, (void)language, (void)context;
    if ((actions & _UA_SEARCH_PHASE) != 0)
        return _URC_HANDLER_FOUND;
    if ((actions & _UA_FORCE_UNWIND) != 0 || self.catcher->policy == UNWIND_RETHROW)
        self.postponed = exception;
    else
        discard(exception);
    longjmp(self.catcher->landing, 1);
}

__attribute__((noinline)) static void call_in_catching_frame(void (*callback)(void *), void *argument)
{
#if defined(__GCC_HAVE_DWARF2_CFI_ASM) && !defined(__arm__)
    __asm__ volatile(".cfi_personality 0x1b, unwind_personality"); /* 0x1b: a 4-byte relative address. */
#endif
    callback(argument);
    __asm__ volatile("" ::: "memory"); /* A tail call would remove this frame. */
}

bool unwind_catch(void (*callback)(void *), void *argument, enum unwind_policy policy)
{
    struct catcher catcher = {.policy = policy};
    struct catcher *const outer = self.catcher;
    if (policy == UNWIND_RETHROW && self.postponed != NULL)
        return false;
    self.catcher = &catcher;
    if (setjmp(catcher.landing) != 0) {
        self.catcher = outer;
        return false;
    }
    call_in_catching_frame(callback, argument);
    self.catcher = outer;
    return true;
}

int thread_id(void)
{
    if (self.id == 0)
        self.id = gettid();
    return self.id;
}

bool thread_exists(int id)
{
    return id == thread_id() || tgkill(getpid(), id, 0) == 0 || errno != ESRCH;
}

static void forget_id(void)
{
    self.id = 0;
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, forget_id);
}
