/* traffic.h - threads that each move 1 at a time on an account of their own, and count what they were told.
 */
#ifndef TROTH_TESTS_STORES_TRAFFIC_H
#define TROTH_TESTS_STORES_TRAFFIC_H

#include <troth/troth.h>

enum { TRAFFIC_THREADS = 12, ENDLESSLY = -1 };

/* Each thread makes this many attempts. Half of them use batches. The accounts are 1 to TRAFFIC_THREADS. */
void traffic_start(troth_tm *tm, int attempts);
int traffic_committed(void);
int traffic_failed(void);     /* Rolled back, or never begun. */
void traffic_wind_down(void); /* Let each thread end after the transfer that it is making. */
void traffic_stop(void);      /* Safe to repeat. */
/* Stop, and assert that the accounts show exactly the commits, those that were in doubt included. */
void traffic_audit(void);

#endif
