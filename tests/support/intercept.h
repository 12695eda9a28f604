/*
 * intercept.h - see, fail, or die at the calls by which the libraries reach the servers and the disk.
 *
 * The test program defines these C library functions itself, and so takes the libraries' calls.
 */
#ifndef TROTH_TESTS_INTERCEPT_H
#define TROTH_TESTS_INTERCEPT_H

#include <stddef.h>

enum call_kind { CALL_SEND, CALL_RECV, CALL_PWRITE, CALL_FDATASYNC };
enum call_moment { BEFORE_CALL, AFTER_CALL };

struct call {
    enum call_kind kind;
    enum call_moment moment;
    int fd;
    const void *data; /* What is sent or written; NULL for the other calls. */
    size_t size;
};

/*
 * Runs before and after each call, on whichever thread makes it. Return 0, or an errno to fail the call with:
 * beforehand, the call is not made; afterwards, it has had its effect all the same.
 */
typedef int intercept_fn(const struct call *call);

void intercept_set(intercept_fn *hook); /* NULL removes it. */
/* Be killed just after this thread's send or write of that number, counting from 0. With -1, never. */
void intercept_die_after(int fatal_call);

#endif
