/*
 * doctor.c - examines the resources and the store, and then rehearses a prepare.
 *
 * The rehearsal is an ordinary branch of an enrolled owner, which writes nothing and is never decided. If the
 * process is killed while it is prepared, it locks no row, and any recovery rolls it back.
 */
#include "tm/admin/operator.h"
#include "tm/base/callbacks.h"
#include "tm/base/error.h"
#include "tm/store/directory/disk.h"
#include "xa/base/unwind.h"

struct doctor {
    struct rm_diagnostics diagnostics;
    troth_tm *tm;
    troth_check_fn *report;
    void *context;
    const char *subject; /* The resource being examined, or "". */
    bool unfit;          /* Whether it would refuse an ordinary connection. */
    bool stopped;
    size_t problem_count;
};

static void tell(struct doctor *doctor, troth_grade grade, const char *check, const char *message,
                 const char *fix)
{
    char safe_message[1024];
    char safe_fix[1024];
    line_format(safe_message, sizeof safe_message, "%s", message);
    line_format(safe_fix, sizeof safe_fix, "%s", fix);
    doctor->problem_count += grade == TROTH_GRADE_PROBLEM;
    if (!doctor->stopped)
        doctor->stopped =
            !report_check(doctor->report, doctor->context,
                          &(troth_check){grade, doctor->subject, check, safe_message, safe_fix});
}

static void take_diagnostic(struct rm_diagnostics *diagnostics, enum diagnostic_grade grade,
                            const char *check, const char *message, const char *fix)
{
    static const troth_grade grades[] = {[DIAGNOSTIC_FINE] = TROTH_GRADE_OK,
                                         [DIAGNOSTIC_NOTE] = TROTH_GRADE_NOTE,
                                         [DIAGNOSTIC_RISK] = TROTH_GRADE_PROBLEM,
                                         [DIAGNOSTIC_UNFIT] = TROTH_GRADE_PROBLEM};
    struct doctor *doctor = (struct doctor *)diagnostics;
    doctor->unfit |= grade == DIAGNOSTIC_UNFIT;
    tell(doctor, grades[grade], check, message, fix);
}

/* Returns whether an application could use it. */
static bool examine_resource(struct doctor *doctor, struct resource *resource)
{
    struct fault fault;
    struct rm_target target = resource_target(resource);
    target.diagnostics = &doctor->diagnostics;
    doctor->subject = resource->config->name;
    doctor->unfit = false;
    struct rm *rm = rm_create(resource->driver, &target, &fault);
    bool connected = rm != NULL && resource_connect(resource, &rm, 0, &fault);
    if (!connected)
        tell(doctor, TROTH_GRADE_PROBLEM, "connection", fault.text,
             "check that its server is up and has a connection to spare, and the address, user, password and "
             "TLS settings in the configuration");
    else if (resource->xa_switch != NULL)
        tell(doctor, TROTH_GRADE_NOTE, "connection", "its switch opens, but XA cannot show its settings",
             "check durability with the vendor's own tools");
    rm_destroy(rm);
    return connected && !doctor->unfit;
}

static void examine_medium(struct doctor *doctor)
{
    static const char *const flaws[] = {
        [DISK_IN_MEMORY] = "the directory is in memory (tmpfs), so a reboot loses every decision",
        [DISK_OVERLAY] = "the directory is on an overlay, so its decisions go when the container does",
    };
    const troth_config *config = doctor->tm->config;
    const char *flaw = flaws[disk_medium_of(config->decisions)];
    if (flaw != NULL && config->volatile_decisions)
        tell(doctor, TROTH_GRADE_NOTE, "store", flaw, "remove `volatile_decisions` before the data matters");
    else if (flaw != NULL)
        tell(doctor, TROTH_GRADE_PROBLEM, "store", flaw,
             "once `troth status` is clean, set `decisions` to a directory on a local disk or a volume, or "
             "to resource:NAME; for throwaway data, add `volatile_decisions = true`");
}

/* Returns whether an application could use it. */
static bool examine_store(struct doctor *doctor)
{
    const troth_config *config = doctor->tm->config;
    struct store *store = doctor->tm->store;
    bool is_directory = config_store_kind(config) == STORE_IN_DIRECTORY;
    struct claim claim;
    struct fault fault;
    doctor->subject = "";
    if (is_directory)
        examine_medium(doctor);
    if (!store->ops->claim(store, &claim, &fault)) {
        tell(doctor, TROTH_GRADE_PROBLEM, "store", fault.text,
             is_directory
                 ? "use a local directory that the application's user can write, and run this as that user"
                 : "check `decisions`, and that the store's server is up and fit; for a new store, run "
                   "`troth init`");
        return false;
    }
    line_format(fault.text, sizeof fault.text, "%s can be written", troth_config_store(config));
    tell(doctor, TROTH_GRADE_OK, "store", fault.text, "");
    return true;
}

static int take_step(const troth_tm *tm, struct rm *rm, enum rm_verb verb, const XID *xid)
{
    return rm_call(rm, &(struct rm_call){.verb = verb,
                                         .xid = xid,
                                         .flags = verb == RM_END ? TMSUCCESS : TMNOFLAGS,
                                         .deadline_ms = manager_server_deadline(tm)});
}

static bool prepare_and_roll_back(const troth_tm *tm, struct rm *rm, const XID *xid, struct fault *fault)
{
    static const enum rm_verb verbs[] = {RM_START, RM_END, RM_PREPARE, RM_ROLLBACK};
    int code = XA_OK;
    for (size_t i = 0; i < COUNT_OF(verbs) && code == XA_OK; i++)
        code = take_step(tm, rm, verbs[i], xid);
    if (code == XA_OK || code == XA_RDONLY)
        return true;
    *fault = *rm_fault(rm);
    if (rm_carries(rm, xid))
        (void)take_step(tm, rm, RM_ROLLBACK, xid);
    return false;
}

static bool rehearse_on(struct resource *resource, struct rm **rm, struct fault *fault)
{
    troth_tm *tm = resource->tm;
    const struct store_ops *ops = tm->store->ops;
    struct claim claim;
    if (!ops->claim(tm->store, &claim, fault) || !resource_connect(resource, rm, claim.owner, fault))
        return false;
    struct participant participant = participant_at(resource->config->name, rm_server(*rm));
    if (!ops->enroll(tm->store, claim.owner, &participant, fault) ||
        (ops->check_lease != NULL && !ops->check_lease(tm->store, claim.owner, fault)))
        return false;
    XID xid;
    gtrid_to_xid(
        &(struct gtrid){
            tm->application, {claim.owner, tm->next_sequence++}, claim.watermark, .began_at = os_unix_time()},
        participant.name, &xid);
    return prepare_and_roll_back(tm, *rm, &xid, fault);
}

static bool rehearse(struct doctor *doctor, struct resource *resource)
{
    struct rm *rm = NULL;
    struct fault fault;
    bool done = rehearse_on(resource, &rm, &fault);
    rm_destroy(rm);
    doctor->subject = resource->config->name;
    if (done)
        tell(doctor, TROTH_GRADE_OK, "prepare", "a transaction was prepared and rolled back", "");
    else
        tell(doctor, TROTH_GRADE_PROBLEM, "prepare", fault.text,
             "put that right, and run `troth recover` in case the empty trial transaction was left");
    return done;
}

static void look_for_unfinished(struct doctor *doctor)
{
    struct recovery look = {0};
    troth_error err;
    doctor->subject = "";
    if (recovery_run(doctor->tm, &look, &err) != TROTH_OK)
        tell(doctor, TROTH_GRADE_PROBLEM, "recovery", err.message, "run `troth log`");
    else if (look.unsettled_count > 0)
        tell(doctor, TROTH_GRADE_PROBLEM, "recovery", "something is unfinished, or could not be examined",
             "run `troth status`, which says what to do");
    else
        tell(doctor, TROTH_GRADE_OK, "recovery", "prepared transactions can be listed, and none is in doubt",
             "");
}

static void examine(struct doctor *doctor)
{
    troth_tm *tm = doctor->tm;
    size_t count = tm->config->resource_count;
    bool usable[TROTH_MAX_RESOURCES] = {false};
    bool all_usable = true;
    for (size_t i = 0; i < count && !doctor->stopped; i++) {
        usable[i] = examine_resource(doctor, &tm->resources[i]);
        all_usable &= usable[i];
    }
    if (doctor->stopped || !examine_store(doctor))
        return;
    bool in_good_order = true;
    for (size_t i = 0; i < count && !doctor->stopped; i++) {
        if (usable[i] && !tm->resources[i].config->read_only)
            in_good_order &= rehearse(doctor, &tm->resources[i]);
    }
    tm->store->ops->resign(tm->store, in_good_order);
    if (all_usable && !doctor->stopped)
        look_for_unfinished(doctor);
}

troth_result troth_diagnose(const troth_config *config, troth_check_fn *report, void *context,
                            troth_error *err)
{
    HOLD_CANCELLATION;
    struct doctor doctor = {.diagnostics = {take_diagnostic}, .report = report, .context = context};
    troth_result result = manager_create(config, &doctor.tm, err);
    if (result != TROTH_OK)
        return result;
    examine(&doctor);
    manager_destroy(doctor.tm);
    if (doctor.stopped)
        return error_set(err, TROTH_EUNSETTLED, "stopped before every check was made");
    return needs_attention(doctor.problem_count, "problem", err);
}
