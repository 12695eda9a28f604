/* export.h - a driver as a synchronous xa_switch_t, for other transaction managers. */
#ifndef TROTH_XA_EXPORT_H
#define TROTH_XA_EXPORT_H

#include "xa/join/driver.h"

enum export_style {
    EXPORT_PLAIN,
    EXPORT_DETACHED,
    EXPORT_DYNAMIC, /* Detached, and registering with the monitor when its handle is fetched. */
};

/* `joins` makes it a joinable switch, and is NULL for the others. */
int export_open(const struct rm_driver *driver, const struct join_driver *joins, enum export_style style,
                const char *open_string, int rmid, long flags);
int export_close(char *close_string, int rmid, long flags);
int export_start(XID *xid, int rmid, long flags);
int export_end(XID *xid, int rmid, long flags);
int export_rollback(XID *xid, int rmid, long flags);
int export_prepare(XID *xid, int rmid, long flags);
int export_commit(XID *xid, int rmid, long flags);
int export_recover(XID *xids, long count, int rmid, long flags);
int export_forget(XID *xid, int rmid, long flags);
int export_complete(int *handle, int *result, int rmid, long flags);

bool export_endurox_joins(void); /* False if it is set to start a new branch for each visit. */

enum { ONLY_RMID = -1 }; /* For applications whose monitor chooses the rmid. */

/* The calling thread's native handle for `rmid`, or NULL if it has none that is safe to use. */
void *export_handle(int rmid);
/* Why the calling thread's last call failed. */
const char *export_error(void);

#endif
