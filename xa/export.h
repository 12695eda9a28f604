/* export.h - a driver as a synchronous xa_switch_t, for other transaction managers. */
#ifndef TROTH_XA_EXPORT_H
#define TROTH_XA_EXPORT_H

#include "xa/driver.h"

int export_open(const struct rm_driver *driver, const char *open_string, int rmid, long flags);
int export_close(char *close_string, int rmid, long flags);
int export_start(XID *xid, int rmid, long flags);
int export_end(XID *xid, int rmid, long flags);
int export_rollback(XID *xid, int rmid, long flags);
int export_prepare(XID *xid, int rmid, long flags);
int export_commit(XID *xid, int rmid, long flags);
int export_recover(XID *xids, long count, int rmid, long flags);
int export_forget(XID *xid, int rmid, long flags);
int export_complete(int *handle, int *result, int rmid, long flags);

/* The calling thread's native handle for `rmid`, or NULL if it has not opened it. */
void *export_handle(int rmid);
/* Why the calling thread's last call failed. */
const char *export_error(void);

#define EXPORTED_SWITCH(rm_name, open_entry)                                                          \
    {                                                                                                 \
        rm_name, TMNOMIGRATE, 0, open_entry, export_close, export_start, export_end, export_rollback, \
            export_prepare, export_commit, export_recover, export_forget, export_complete             \
    }

#endif
