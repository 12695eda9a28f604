/* sql.h - the rm_driver operations of every SQL driver, which is a link and a dialect. */
#ifndef TROTH_DRIVERS_SQL_H
#define TROTH_DRIVERS_SQL_H

#include "drivers/conn.h"

void sql_init(struct sql_conn *conn, const struct link *link, const struct rm_target *target);
void sql_release(struct rm_conn *base);
bool sql_connect(struct rm_conn *base, struct rm_fence fence, int64_t timeout_ms);
void sql_cut(struct rm_conn *base);
bool sql_is_broken(struct rm_conn *base);
bool sql_is_idle(struct rm_conn *base);
int sql_admit_begin(struct sql_conn *conn); /* XA_OK if the application has left the connection idle. */
int sql_check(struct rm_conn *base);
void sql_send(struct rm_conn *base, const struct rm_request *request);
int sql_collect(struct rm_conn *base);
int sql_scan(struct rm_conn *base, struct rm_scan *scan, int64_t deadline_ms);
int sql_fence(struct rm_conn *base, struct rm_fence fence, bool end_them, int64_t deadline_ms);
int sql_flush(struct rm_conn *base, enum rm_flush scope, int64_t deadline_ms);
int sql_run(struct rm_conn *base, struct rm_work *work, int64_t deadline_ms);
struct rm_activity sql_activity(struct rm_conn *base);
int sql_read_waits(struct rm_conn *base, const struct array *posts, int64_t pause_ms, struct rm_waits *waits,
                   int64_t deadline_ms);
int sql_interrupt(struct rm_conn *base, struct rm_fence fence, int64_t deadline_ms);
void sql_lend(struct rm_conn *base, int64_t deadline_ms);

/* For an rm_driver's initializer. The link adds the members that concern its handle. */
#define SQL_DRIVER                                                                                      \
    .abi = RM_DRIVER_ABI, .release = sql_release, .connect = sql_connect, .disconnect = sql_disconnect, \
    .cut = sql_cut, .is_broken = sql_is_broken, .is_idle = sql_is_idle, .check = sql_check,             \
    .send = sql_send, .collect = sql_collect, .scan = sql_scan, .fence = sql_fence, .flush = sql_flush, \
    .run = sql_run, .activity = sql_activity, .read_waits = sql_read_waits, .interrupt = sql_interrupt, \
    .lend = sql_lend

#endif
