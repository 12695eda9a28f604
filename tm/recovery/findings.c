/* findings.c - tells what a pass did, and what it had to leave, with the cause and the next step. */
#include "tm/base/callbacks.h"
#include "tm/recovery/pass.h"
#include "xa/xid.h"

#include <inttypes.h>
#include <string.h>

enum { MESSAGE_SIZE = 1280 };

struct audience {
    const struct pass *pass;
    bool reporting;
    bool logging;
    uint64_t digest;
    size_t unsettled_count;
    bool retry_soon;
    bool missed_server;
};

static troth_finding found(troth_finding_kind kind, const char *id, const char *resource,
                           troth_outcome decision)
{
    return (troth_finding){kind, id, resource, decision, .message = "", .xid = "", .label = ""};
}

static troth_finding labelled(const struct label *label, troth_finding finding)
{
    finding.label = label->text;
    return finding;
}

static troth_finding as(troth_finding_kind kind, troth_outcome decision, troth_finding finding)
{
    finding.kind = kind;
    finding.decision = decision;
    return finding;
}

static void log_finding(const troth_tm *tm, const troth_finding *finding)
{
    bool settled = finding->kind <= TROTH_FOUND_ROLLED_BACK;
    bool needs_person = finding->kind == TROTH_FOUND_UNPROVABLE || finding->kind == TROTH_FOUND_HEURISTIC;
    troth_log_level level = needs_person ? TROTH_LOG_ERROR : TROTH_LOG_WARNING;
    char aside[LABEL_ASIDE_SIZE];
    if (settled || finding->kind >= TROTH_FOUND_IN_DOUBT)
        manager_log(tm, settled ? TROTH_LOG_INFO : level, "recovery: %s%s%s%s%s%s%s%s",
                    *finding->id ? "transaction " : "", finding->id, label_aside(finding->label, aside),
                    *finding->id ? ": " : "", *finding->resource ? "resource \"" : "", finding->resource,
                    *finding->resource ? "\": " : "", finding->message);
}

PRINTF_LIKE(3, 4) static void tell(struct audience *audience, troth_finding finding, const char *format, ...)
{
    const struct recovery *recovery = audience->pass->recovery;
    char message[MESSAGE_SIZE];
    va_list args;
    va_start(args, format);
    line_vformat(message, sizeof message, format, args);
    va_end(args);
    finding.message = message;

    if (finding.kind >= TROTH_FOUND_IN_DOUBT) {
        audience->unsettled_count++;
        audience->digest += name_hash(finding.id) ^ name_hash(finding.resource) ^ name_hash(message);
    }
    if (audience->reporting && recovery->report != NULL)
        report_finding(recovery->report, recovery->report_context, &finding);
    if (audience->logging)
        log_finding(audience->pass->tm, &finding);
}

static troth_outcome decision_of(const struct judgement *judgement)
{
    return judgement->standing == STANDING_COMMIT ? TROTH_OUTCOME_COMMITTED : TROTH_OUTCOME_ROLLED_BACK;
}

/* The resource that the branch was started on, unless it is someone else's or no longer configured. */
static void name_resource(const struct pass *pass, const struct visit *visit, const XID *xid, char *name)
{
    xid_resource(xid, name);
    if (config_resource(pass->tm->config, name) == NULL)
        memcpy(name, visit->resource->config->name, TROTH_NAME_SIZE);
}

static void tell_settled(struct audience *audience, const struct visit *visit,
                         const struct settled_branch *branch)
{
    char id[TROTH_ID_SIZE];
    char resource[TROTH_NAME_SIZE];
    struct gtrid gtrid;
    (void)gtrid_from_xid(&gtrid, &branch->xid);
    txid_to_text(branch->txid, id);
    name_resource(audience->pass, visit, &branch->xid, resource);
    if (branch->committed)
        tell(audience,
             labelled(&gtrid.label, found(TROTH_FOUND_COMMITTED, id, resource, TROTH_OUTCOME_COMMITTED)),
             "committed, as its process had decided");
    else
        tell(audience,
             labelled(&gtrid.label, found(TROTH_FOUND_ROLLED_BACK, id, resource, TROTH_OUTCOME_ROLLED_BACK)),
             "rolled back, since its process never decided to commit");
}

void log_settled(const struct pass *pass, const struct visit *visit, const struct settled_branch *branch)
{
    tell_settled(&(struct audience){.pass = pass, .logging = pass->recovery->logs}, visit, branch);
}

void report_settled(const struct pass *pass, const struct visit *visit, const struct settled_branch *branch)
{
    tell_settled(&(struct audience){.pass = pass, .reporting = true}, visit, branch);
}

static void tell_in_doubt(struct audience *audience, const struct visit *visit, troth_finding finding)
{
    const char *verb = finding.decision == TROTH_OUTCOME_COMMITTED ? "commit it" : "roll it back";
    audience->retry_soon = true;
    if (!audience->pass->recovery->settle)
        tell(audience, finding, "run `troth recover` to %s and free its locks", verb);
    else if (visit->obstacle.text[0] == '\0')
        tell(audience, finding,
             "cannot %s until the server session that began it has ended; a running application tries again "
             "by itself, or else run `troth recover` again",
             verb);
    else
        tell(audience, finding, "cannot %s yet: %s; run `troth recover` again once that is put right", verb,
             visit->obstacle.text);
}

static void tell_branch(struct audience *audience, const struct visit *visit, const XID *xid)
{
    struct judgement judgement = judge_branch(audience->pass, xid);
    char id[XID_TEXT_SIZE];
    char resource[TROTH_NAME_SIZE];
    char text[XID_TEXT_SIZE];
    troth_finding finding =
        labelled(&judgement.label, found(TROTH_FOUND_LIVE, id, resource, TROTH_OUTCOME_PENDING));
    finding.xid = text;
    xid_to_text(xid, text);
    name_resource(audience->pass, visit, xid, resource);
    if (judgement.standing == STANDING_FOREIGN || judgement.txid.owner == 0)
        xid_to_text(xid, id);
    else
        txid_to_text(judgement.txid, id);

    if (judgement.standing == STANDING_FOREIGN) {
        tell(audience, as(TROTH_FOUND_FOREIGN, TROTH_OUTCOME_UNKNOWN, finding), FOREIGN_MESSAGE);
    } else if (judgement.standing == STANDING_LIVE) {
        tell(audience, finding, "process %" PRIu32 " on %s is running, and will finish it",
             judgement.owner->process_id, judgement.owner->host);
    } else if (judgement.standing != STANDING_UNPROVABLE) {
        tell_in_doubt(audience, visit, as(TROTH_FOUND_IN_DOUBT, decision_of(&judgement), finding));
    } else if (!audience->pass->blind && judgement.txid.owner != 0 && !judgement.came_back &&
               !visit_has_fenced(visit, judgement.txid.owner)) {
        tell(audience, finding, "its process is still connected, and uses another decision store");
    } else {
        tell(audience, as(TROTH_FOUND_UNPROVABLE, TROTH_OUTCOME_UNKNOWN, finding),
             "left alone, and holding locks, because %s (the store is %s)", judgement.doubt,
             troth_config_store(audience->pass->tm->config));
    }
}

/* Two resources on one MySQL server each list all of its branches. */
static bool repeats_earlier_visit(const struct pass *pass, const struct visit *visit)
{
    for (const struct visit *earlier = pass->visits; earlier < visit; earlier++) {
        if (earlier->reached && earlier->server == visit->server &&
            (visit->scan.xids.count == 0 || rm_scan_has(&earlier->scan, visit->scan.xids.items)))
            return true;
    }
    return false;
}

static void tell_visit(struct audience *audience, const struct visit *visit)
{
    const char *name = visit->resource->config->name;
    if (!visit->reached) {
        audience->missed_server = true;
        tell(audience, found(TROTH_FOUND_PROBLEM, "", name, TROTH_OUTCOME_UNKNOWN),
             "%s; whatever is prepared there waits until it can be reached", visit->obstacle.text);
        return;
    }
    if (repeats_earlier_visit(audience->pass, visit))
        return;
    ARRAY_EACH (const XID, xid, &visit->scan.xids)
        tell_branch(audience, visit, xid);
    if (visit->scan.unnamed_count > 0)
        tell(audience, found(TROTH_FOUND_FOREIGN, "", name, TROTH_OUTCOME_UNKNOWN),
             "%zu more, prepared by another application under names that are not XIDs; left alone",
             visit->scan.unnamed_count);
}

/* Why a participant that is still open could not be examined, if that is not told elsewhere. */
static bool explain_participant(struct audience *audience, struct txid txid,
                                const struct participant *participant, char *why, size_t size)
{
    const struct visit *visit;
    enum whereabouts whereabouts = locate(audience->pass, txid.owner, participant, &visit);
    if (whereabouts != FOUND && state_owner(&audience->pass->survey.state, txid.owner)->neighbour)
        return false;
    switch (whereabouts) {
    case DROPPED:
        line_format(
            why, size,
            "the configuration no longer has this resource; put it back, or if its server is gone for "
            "good, run `troth adopt --resource %s`",
            participant->name);
        return true;
    case REPLACED:
        line_format(why, size,
                    "this name now leads to another server; point it back, or if the data moved with it, run "
                    "`troth adopt --resource %s`",
                    participant->name);
        return true;
    case UNREACHED:
        line_format(why, size, "the server cannot be reached; bring it back, then run `troth recover`");
        return txid.sequence != 0;
    case FOUND:
        audience->retry_soon = true;
        line_format(why, size, "%s%s%s; run `troth recover` again",
                    visit->flushes[RM_FLUSH_COMMITS] == FLUSH_FAILED
                        ? "a failover of the server could still bring it back"
                        : "its session on the server is not known to have ended",
                    visit->obstacle.text[0] != '\0' ? ": " : "", visit->obstacle.text);
        return txid.sequence != 0 ? !visit_lists(visit, txid) : !visit_lists_owner(visit, txid.owner);
    default:
        return false;
    }
}

static void tell_decision(struct audience *audience, const struct decision *decision)
{
    const struct owner *owner = state_owner(&audience->pass->survey.state, decision->key.owner);
    if (!owner_is_trusted(owner) || is_in_flight(&audience->pass->activity, owner, decision->key))
        return;
    char id[TROTH_ID_SIZE];
    char why[MESSAGE_SIZE];
    txid_to_text(decision->key, id);
    ARRAY_EACH (const struct participant, participant, &decision->participants) {
        if (participant->state == PARTICIPANT_OPEN &&
            explain_participant(audience, decision->key, participant, why, sizeof why))
            tell(audience,
                 labelled(&decision->label,
                          found(TROTH_FOUND_IN_DOUBT, id, participant->name, TROTH_OUTCOME_COMMITTED)),
                 "decided to commit, and may still be prepared here, but %s", why);
    }
}

static void tell_owner(struct audience *audience, const struct owner *owner)
{
    if (owner->state > OWNER_REVOKED || owner->alive || !owner_is_trusted(owner))
        return;
    char why[MESSAGE_SIZE];
    ARRAY_EACH (const struct participant, participant, &owner->participants) {
        if (participant->state == PARTICIPANT_OPEN &&
            explain_participant(audience, owner->key, participant, why, sizeof why))
            tell(audience, found(TROTH_FOUND_PROBLEM, "", participant->name, TROTH_OUTCOME_UNKNOWN),
                 "process %" PRIu32 " on %s died and may have left branches here, but %s", owner->process_id,
                 owner->host, why);
    }
}

static void tell_all(struct audience *audience)
{
    const struct pass *pass = audience->pass;
    const troth_finding problem = found(TROTH_FOUND_PROBLEM, "", "", TROTH_OUTCOME_UNKNOWN);
    ARRAY_EACH (const struct fault, fault, &pass->survey.problems) {
        audience->retry_soon |= fault->kind != FAULT_PERMANENT;
        tell(audience, problem, "%s", fault->text);
    }
    for (size_t i = 0; i < pass->visit_count; i++)
        tell_visit(audience, &pass->visits[i]);
    ARRAY_EACH (const struct decision, decision, &pass->survey.state.decisions)
        tell_decision(audience, decision);
    ARRAY_EACH (const struct owner, owner, &pass->survey.state.owners)
        tell_owner(audience, owner);
    ARRAY_EACH (const struct outcome, outcome, &pass->survey.state.outcomes) {
        char id[TROTH_ID_SIZE];
        if (outcome->kind != OUTCOME_MIXED)
            continue;
        txid_to_text(outcome->key, id);
        tell(audience, labelled(&outcome->label, found(TROTH_FOUND_HEURISTIC, id, "", TROTH_OUTCOME_MIXED)),
             "%s; once the data is right, run `troth forget %s`", outcome->text == NULL ? "" : outcome->text,
             id);
    }
}

void report_findings(const struct pass *pass)
{
    struct recovery *recovery = pass->recovery;
    struct audience count = {.pass = pass}; /* The first walk learns whether the log has heard all this. */
    tell_all(&count);
    recovery->unsettled_count = count.unsettled_count;
    recovery->retry_soon = count.retry_soon || pass->survey.busy;
    recovery->missed_server = count.missed_server;

    bool logging = recovery->logs && count.digest != recovery->logged_digest;
    recovery->logged_digest = count.digest;
    if (logging || recovery->report != NULL)
        tell_all(&(struct audience){.pass = pass, .reporting = true, .logging = logging});
}
