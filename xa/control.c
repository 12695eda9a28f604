#include "xa/control.h"

#include "xa/base/os.h"

#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

static _Thread_local struct control controls[MOST_RMIDS + 1];

/* Recovery opens and closes beside the application, and Berkeley DB does not guard its list of rmids. */
static struct os_lock opening;

int control_rmid(uint64_t key)
{
    static _Atomic uint64_t keys[MOST_RMIDS + 1];
    key |= 1; /* 0 means a free entry. */
    for (int rmid = 1; rmid <= MOST_RMIDS; rmid++) {
        uint64_t known = 0;
        if (atomic_compare_exchange_strong(&keys[rmid], &known, key) || known == key)
            return rmid;
    }
    return 0;
}

struct control *control_of(int rmid)
{
    static _Atomic uint64_t last_thread;
    if (controls[rmid].thread == 0)
        controls[rmid].thread = ++last_thread;
    return &controls[rmid];
}

static int call_with_string(int (*entry)(char *, int, long), const char *string, int rmid)
{
    char copy[MAXINFOSIZE]; /* A switch may write to it. */
    (void)snprintf(copy, sizeof copy, "%s", string);
    os_lock(&opening);
    int code = entry(copy, rmid, TMNOFLAGS);
    os_unlock(&opening);
    return code;
}

int control_open(const struct rm_vendor *vendor, int rmid)
{
    struct control *control = control_of(rmid);
    if (control->is_open)
        return XA_OK;
    int code = call_with_string(vendor->xa_switch->xa_open_entry, vendor->open_string, rmid);
    control->is_open = code == XA_OK;
    control->working_locally = false;
    return code;
}

void control_close(const struct rm_vendor *vendor, int rmid)
{
    (void)call_with_string(vendor->xa_switch->xa_close_entry, vendor->close_string, rmid);
    control_of(rmid)->is_open = false;
}

__attribute__((visibility("default"))) int ax_reg(int rmid, XID *xid, long flags)
{
    if (rmid < 1 || rmid > MOST_RMIDS || xid == NULL || flags != TMNOFLAGS)
        return TMER_INVAL;
    struct control *control = control_of(rmid);
    if (!control->is_open || control->working_locally || control->associated)
        return TMER_PROTO;
    *xid = control->in_branch ? control->xid : (XID){.formatID = -1};
    control->associated = control->in_branch;
    control->working_locally = !control->in_branch;
    return TM_OK;
}

__attribute__((visibility("default"))) int ax_unreg(int rmid, long flags)
{
    if (rmid < 1 || rmid > MOST_RMIDS || flags != TMNOFLAGS)
        return TMER_INVAL;
    struct control *control = control_of(rmid);
    bool was_working_locally = control->working_locally;
    control->working_locally = false;
    return was_working_locally ? TM_OK : TMER_PROTO;
}

/* A forked child has opened nothing. */
static void start_closed(void)
{
    memset(controls, 0, sizeof controls);
    os_lock_init(&opening);
}

__attribute__((constructor)) static void set_up(void)
{
    os_lock_init(&opening);
    pthread_atfork(NULL, NULL, start_closed);
}
