/* cluster.h - the three etcd members that scripts/sandbox runs in $TROTH_SANDBOX, numbered from 1. */
#ifndef TROTH_TESTS_CLUSTER_H
#define TROTH_TESTS_CLUSTER_H

enum { CLUSTER_SIZE = 3 };

/* Create the cluster if there is none, and start every member that is not running. */
void cluster_up(void);

/* The URL that keeps keys under /`prefix`, with the members in order. It lasts as long as a text(). */
const char *cluster_url(const char *prefix);

int cluster_leader(void); /* Waits for one. */
void cluster_kill(int member);
void cluster_start(int member); /* Waits until it serves, unless it is the only one running. */

#endif
