/* allocator.h - a malloc that fails once, on request. The client libraries' allocations never count. */
#ifndef TROTH_TESTS_FAULTS_ALLOCATOR_H
#define TROTH_TESTS_FAULTS_ALLOCATOR_H

#include <stdbool.h>

/* Fail the `nth` from now that Troth makes on this thread, itself or through jansson. */
void allocator_refuse(int nth);
bool allocator_relent(void); /* Returns whether it came to that. */

#endif
