#include "xa/control.h"

#include "xa/base/os.h"

#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/queue.h>

static _Thread_local struct control controls[MOST_RMIDS + 1];
static _Thread_local struct vendor_failure failures[FAILURE_SOURCE_COUNT];

enum { STUCK_MS = 1000 };

/* A call of xa_open or xa_close that is under way. */
struct opening {
    LIST_ENTRY(opening) link;
    const struct xa_switch_t *xa_switch;
    int64_t excludes_until_ms;
};

static struct os_lock lock;
static LIST_HEAD(, opening) openings;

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

static const struct opening *rival_of(const struct xa_switch_t *xa_switch)
{
    const struct opening *other;
    LIST_FOREACH (other, &openings, link) {
        if (other->xa_switch->xa_open_entry == xa_switch->xa_open_entry &&
            os_now_ms() < other->excludes_until_ms)
            return other;
    }
    return NULL;
}

/*
 * Recovery opens and closes beside the application, and a library may not guard its list of rmids. So its
 * calls take turns, but pass one that seems to be waiting for a server. Berkeley DB has no server, and is
 * known not to guard its list, so its calls always wait.
 */
static void begin_opening(struct opening *opening)
{
    bool is_berkeley = strncmp(opening->xa_switch->name, "Berkeley DB", strlen("Berkeley DB")) == 0;
    os_lock(&lock);
    for (const struct opening *rival; (rival = rival_of(opening->xa_switch)) != NULL;)
        os_wait(&lock, rival->excludes_until_ms);
    opening->excludes_until_ms = is_berkeley ? NO_DEADLINE : os_now_ms() + STUCK_MS;
    LIST_INSERT_HEAD(&openings, opening, link);
    os_unlock(&lock);
}

static int call_with_string(const struct rm_vendor *vendor, int (*entry)(char *, int, long),
                            const char *string, int rmid)
{
    struct opening opening = {.xa_switch = vendor->xa_switch};
    char copy[MAXINFOSIZE]; /* A switch may write to it. */
    (void)snprintf(copy, sizeof copy, "%s", string);
    begin_opening(&opening);
    int code = entry(copy, rmid, TMNOFLAGS);
    os_lock(&lock);
    LIST_REMOVE(&opening, link);
    os_wake_all(&lock);
    os_unlock(&lock);
    return code;
}

int control_open(const struct rm_vendor *vendor, int rmid)
{
    struct control *control = control_of(rmid);
    if (control->is_open)
        return XA_OK;
    int code = call_with_string(vendor, vendor->xa_switch->xa_open_entry, vendor->open_string, rmid);
    control->is_open = code == XA_OK;
    control->registers = (vendor->xa_switch->flags & TMREGISTER) != 0;
    control->working_locally = false;
    return code;
}

int control_close(const struct rm_vendor *vendor, int rmid)
{
    int code = call_with_string(vendor, vendor->xa_switch->xa_close_entry, vendor->close_string, rmid);
    control_of(rmid)->is_open = false;
    return code;
}

void control_note_failure(enum failure_source source, enum failure_grade grade, const struct fault *fault)
{
    if (grade > failures[source].grade)
        failures[source] = (struct vendor_failure){grade, *fault};
}

const struct vendor_failure *control_failure(enum failure_source source)
{
    return &failures[source];
}

void control_clear_failures(void)
{
    failures[FAILURE_IN_USE].grade = failures[FAILURE_IN_CLOSING].grade = FAILURE_NONE;
}

__attribute__((visibility("default"))) int ax_reg(int rmid, XID *xid, long flags)
{
    if (rmid < 1 || rmid > MOST_RMIDS || xid == NULL || flags != TMNOFLAGS)
        return TMER_INVAL;
    struct control *control = control_of(rmid);
    if (control->is_open && !control->registers)
        return TMER_TMERR;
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
    if (control->is_open && !control->registers)
        return TMER_TMERR;
    bool was_working_locally = control->working_locally;
    control->working_locally = false;
    return was_working_locally ? TM_OK : TMER_PROTO;
}

/* A forked child has opened nothing. */
static void start_closed(void)
{
    memset(controls, 0, sizeof controls);
    LIST_INIT(&openings);
    os_lock_init(&lock);
}

__attribute__((constructor)) static void set_up(void)
{
    os_lock_init(&lock);
    pthread_atfork(NULL, NULL, start_closed);
}
