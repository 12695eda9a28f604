/*
 * merger.h - gathers the batches that are handed to a manager into groups, and runs them on its own threads.
 *
 * Batches with the same key wait in one lane. There is no timer: whatever has gathered while the last group
 * was running goes next. Only one group at a time takes locks on a resource, so a manager's groups never
 * deadlock with each other. One that is slow to get its locks is overtaken.
 */
#ifndef TROTH_TM_MERGE_MERGER_H
#define TROTH_TM_MERGE_MERGER_H

#include "tm/merge/submission.h"

struct merger *
merger_create(troth_tm *tm); /* NULL when memory ran out. It starts threads only as they are needed. */
/* Cancel what is waiting, and wait for the rest. False if something is still running at the deadline. */
bool merger_stop(struct merger *merger, int64_t deadline_ms);
/* It stops the merger first, and takes NULL. */
void merger_destroy(struct merger *merger);

/* Hand it over. Its `report` is called once, unless this fails. */
troth_result merger_submit(struct merger *merger, struct submission *submission, troth_error *err);
enum merger_answer { MERGER_HAS_IT, MERGER_RAN_IT, MERGER_DECLINED };
/* The same for a caller that waits. If nothing like it is under way, it runs at once, in the caller's
 * session. */
enum merger_answer merger_offer(struct merger *merger, struct submission *submission, troth_session *session);
/* End and report it if it is waiting. False if it is running, or has ended. */
bool merger_cancel(struct merger *merger, struct submission *submission);
/* End and report those that have run out of time while waiting. It never waits for a server. */
void merger_expire(struct merger *merger);

#endif
