#include "tm/admin/inspect.h"

#include "tm/base/error.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int visit_run(const struct visit *visit, struct buffer *sql, struct rows *rows)
{
    struct rm_statement statement = {.sql = sql->data, .sql_hash = sql->failed ? 0 : name_hash(sql->data)};
    struct rm_statement *statements[] = {&statement};
    struct rm_work work = {.statements = {statements, 1, 1}};
    int code =
        sql->failed ? XAER_RMERR : rm_run(visit->rm, &work, manager_server_deadline(visit->resource->tm));
    if (code == XA_OK && rows != NULL)
        *rows = statement.rows;
    else
        rows_release(&statement.rows);
    buffer_release(sql);
    return code;
}

static void take_note(void *context, const troth_finding *finding)
{
    struct inspection *inspection = context;
    char *message = strdup(finding->message);
    struct note *note = message == NULL ? NULL : array_push(&inspection->notes, sizeof *note);
    if (note == NULL) {
        inspection->pass.out_of_memory = true;
        free(message);
        return;
    }
    *note = (struct note){.kind = finding->kind, .decision = finding->decision, .message = message};
    (void)snprintf(note->id, sizeof note->id, "%s", finding->id);
    (void)snprintf(note->xid, sizeof note->xid, "%s", finding->xid);
    (void)snprintf(note->resource, sizeof note->resource, "%s", finding->resource);
}

/* A scan only counts the prepared branches whose names are not XIDs. Replace that note with one for each. */
static void name_the_unnamed(struct inspection *inspection, const struct visit *visit)
{
    const char *resource = visit->resource->config->name;
    const struct rm_catalog *catalog = visit->resource->driver->catalog;
    struct buffer sql = {0};
    struct rows names = {0};
    XID xid;
    if (!visit->reached || visit->scan.unnamed_count == 0 || catalog == NULL)
        return;
    buffer_add_text(&sql, catalog->list_names);
    if (visit_run(visit, &sql, &names) != XA_OK)
        return;
    ARRAY_EACH (struct note, note, &inspection->notes) {
        if (note->kind == TROTH_FOUND_FOREIGN && note->id[0] == '\0' &&
            strcmp(note->resource, resource) == 0) {
            free(note->message);
            array_remove(&inspection->notes, note, sizeof *note);
            break;
        }
    }
    for (size_t row = 0; row < rows_count(&names); row++) {
        struct buffer name = {0};
        bool has_name = catalog->add_name(&name, &names, row);
        const char *id = has_name && !name.failed ? name.data : "";
        inspection->pass.out_of_memory |= name.failed;
        if (!xid_from_text(&xid, id))
            take_note(inspection, &(troth_finding){TROTH_FOUND_FOREIGN, id, resource, TROTH_OUTCOME_UNKNOWN,
                                                   FOREIGN_MESSAGE, id, ""});
        buffer_release(&name);
    }
    rows_release(&names);
}

static int note_order(const void *a, const void *b)
{
    const struct note *first = a;
    const struct note *second = b;
    int order = strcmp(first->id, second->id);
    return order != 0 ? order : strcmp(first->resource, second->resource);
}

troth_result inspection_start(struct inspection *inspection, troth_tm *tm, bool needs_store, troth_error *err)
{
    struct pass *pass = &inspection->pass;
    struct fault fault;
    *inspection = (struct inspection){
        .recovery = {.needs_store = needs_store, .report = take_note, .report_context = inspection}};
    bool examined = pass_start(pass, tm, &inspection->recovery, &fault) && pass_examine(pass, &fault);
    if (!examined)
        pass_examine_blindly(pass, &fault);
    report_findings(pass);
    for (size_t i = 0; i < pass->visit_count; i++)
        name_the_unnamed(inspection, &pass->visits[i]);
    if (inspection->notes.count > 0)
        qsort(inspection->notes.items, inspection->notes.count, sizeof(struct note), note_order);
    if (pass->out_of_memory)
        return error_no_memory(err);
    return examined ? TROTH_OK : error_from_fault(err, TROTH_ESTORE, NULL, &fault);
}

void inspection_end(struct inspection *inspection)
{
    ARRAY_EACH (struct note, note, &inspection->notes)
        free(note->message);
    array_release(&inspection->notes);
    pass_end(&inspection->pass);
}

static troth_standing standing_of(troth_finding_kind kind)
{
    switch (kind) {
    case TROTH_FOUND_FOREIGN:
        return TROTH_STANDING_FOREIGN;
    case TROTH_FOUND_LIVE:
        return TROTH_STANDING_IN_PROGRESS;
    case TROTH_FOUND_UNPROVABLE:
        return TROTH_STANDING_UNPROVABLE;
    case TROTH_FOUND_HEURISTIC:
        return TROTH_STANDING_HEURISTIC;
    default:
        return TROTH_STANDING_IN_DOUBT;
    }
}

static troth_branch *branch_on(struct report *report, const char *resource)
{
    size_t *count = &report->transaction.branch_count;
    for (size_t i = 0; i < *count; i++) {
        if (strcmp(report->branches[i].resource, resource) == 0)
            return &report->branches[i];
    }
    *count = LESSER(*count + 1, COUNT_OF(report->branches));
    report->branches[*count - 1] = (troth_branch){resource, TROTH_BRANCH_ABSENT, "", ""};
    return &report->branches[*count - 1];
}

/* Give each resource's branch a default state, which add_note() may then replace. */
static void presume_branches(const struct pass *pass, struct report *report)
{
    const struct decision *decision = state_decision(&pass->survey.state, report->txid);
    const struct array *participants = decision == NULL ? &(struct array){0} : &decision->participants;
    for (size_t i = 0; i < pass->visit_count; i++) {
        troth_branch *branch = branch_on(report, pass->visits[i].resource->config->name);
        if (!pass->visits[i].reached)
            *branch =
                (troth_branch){branch->resource, TROTH_BRANCH_UNREACHABLE, "", pass->visits[i].obstacle.text};
    }
    ARRAY_EACH (const struct participant, participant, participants) {
        const struct visit *visit;
        bool found = locate(pass, report->txid.owner, participant, &visit) == FOUND;
        if (participant->state == PARTICIPANT_DONE || (found && !visit_lists(visit, report->txid)))
            branch_on(report, found ? visit->resource->config->name : participant->name)->state =
                TROTH_BRANCH_FINISHED;
    }
}

static void open_report(const struct pass *pass, const char *id, struct report *report)
{
    troth_transaction *transaction = &report->transaction;
    (void)snprintf(report->id, sizeof report->id, "%s", id);
    report->label = (struct label){0};
    *transaction = (troth_transaction){.id = report->id,
                                       .host = "",
                                       .branches = report->branches,
                                       .message = "",
                                       .label = report->label.text,
                                       .outcomes = report->outcomes};
    if (!txid_from_text(&report->txid, id)) {
        report->txid = (struct txid){0};
        return;
    }
    const struct owner *owner = state_owner(&pass->survey.state, report->txid.owner);
    if (owner != NULL) {
        transaction->process_id = owner->process_id;
        transaction->host = owner->host;
        transaction->alive = owner->alive;
    }
    const struct outcome *outcome = state_outcome(&pass->survey.state, report->txid);
    transaction->recorded_at = outcome == NULL ? 0 : outcome->at;
    report->label = label_from_bytes(state_label(&pass->survey.state, report->txid), LONGEST_LABEL);
    transaction->decision = outcome_in(pass, report->txid);
    presume_branches(pass, report);
}

static void add_note(const struct pass *pass, const struct note *note, struct report *report)
{
    troth_transaction *transaction = &report->transaction;
    struct gtrid gtrid;
    XID xid;
    bool prepared = note->xid[0] != '\0';
    /* The most urgent note speaks for the transaction. In a tie, prefer one about an unreachable branch. */
    if (standing_of(note->kind) > transaction->standing ||
        (standing_of(note->kind) == transaction->standing && !prepared)) {
        transaction->standing = standing_of(note->kind);
        transaction->decision = note->decision;
        transaction->message = note->message;
    }
    transaction->alive |= note->kind == TROTH_FOUND_LIVE && transaction->process_id != 0;
    if (transaction->decision <= TROTH_OUTCOME_PENDING &&
        state_decision(&pass->survey.state, report->txid) != NULL)
        transaction->decision = TROTH_OUTCOME_COMMITTED;
    if (transaction->decision == TROTH_OUTCOME_UNKNOWN)
        transaction->decision = resolution_on(&pass->survey.state, report->txid);
    if (prepared && xid_from_text(&xid, note->xid) && gtrid_from_xid(&gtrid, &xid) == GTRID_CURRENT) {
        transaction->began_at = gtrid.began_at;
        report->label = gtrid.label;
    }
    if (note->resource[0] == '\0')
        return;
    troth_branch *branch = branch_on(report, note->resource);
    if (prepared)
        *branch = (troth_branch){note->resource, TROTH_BRANCH_PREPARED, note->xid, note->message};
    else if (branch->state == TROTH_BRANCH_ABSENT)
        *branch = (troth_branch){note->resource, TROTH_BRANCH_UNREACHABLE, "", note->message};
}

/* What became of a branch that is not prepared. An operator's order proves nothing about such a one. */
static troth_outcome end_of_branch(const struct log_state *state, const struct report *report,
                                   const char *resource)
{
    const struct outcome *outcome = state_outcome(state, report->txid);
    troth_outcome decision = report->transaction.decision;
    if (outcome != NULL && outcome->kind >= OUTCOME_MIXED) {
        ARRAY_EACH (const struct branch_end, end, &outcome->ends) {
            if (strcmp(end->resource, resource) == 0)
                return end->outcome;
        }
        return TROTH_OUTCOME_UNKNOWN;
    }
    if (state_decision(state, report->txid) != NULL)
        return TROTH_OUTCOME_COMMITTED;
    bool is_proved = report->txid.owner != 0 && decision > TROTH_OUTCOME_PENDING &&
                     resolution_on(state, report->txid) == TROTH_OUTCOME_UNKNOWN;
    return is_proved ? decision : TROTH_OUTCOME_UNKNOWN;
}

static void close_report(const struct pass *pass, struct report *report)
{
    for (size_t i = 0; i < report->transaction.branch_count; i++) {
        const troth_branch *branch = &report->branches[i];
        if (branch->state == TROTH_BRANCH_PREPARED)
            report->outcomes[i] = TROTH_OUTCOME_PENDING;
        else if (branch->state == TROTH_BRANCH_UNREACHABLE)
            report->outcomes[i] = TROTH_OUTCOME_UNKNOWN;
        else
            report->outcomes[i] = end_of_branch(&pass->survey.state, report, branch->resource);
    }
}

const struct visit *inspection_visit(const struct inspection *inspection, const troth_branch *branch)
{
    const troth_config *config = inspection->pass.tm->config;
    assert(branch->state == TROTH_BRANCH_PREPARED); /* Any other may be on a resource that was dropped. */
    return &inspection->pass.visits[config_resource(config, branch->resource) - config->resources];
}

/* The XID of one of our branches names its whole transaction, and a foreign name may look like an id. */
static const char *canonical_id(const struct inspection *inspection, const char *id, char room[TROTH_ID_SIZE])
{
    struct txid txid;
    ARRAY_EACH (const struct note, note, &inspection->notes) {
        if (id[0] != '\0' && strcmp(note->xid, id) == 0)
            return note->id;
    }
    if (!txid_from_text(&txid, id))
        return id;
    txid_to_text(txid, room);
    return room;
}

void inspection_find(const struct inspection *inspection, const char *id, struct report *report)
{
    char room[TROTH_ID_SIZE];
    id = canonical_id(inspection, id, room);
    open_report(&inspection->pass, id, report);
    ARRAY_EACH (const struct note, note, &inspection->notes) {
        if (id[0] != '\0' && strcmp(note->id, id) == 0)
            add_note(&inspection->pass, note, report);
    }
    close_report(&inspection->pass, report);
}

bool inspection_next(const struct inspection *inspection, size_t *index, struct report *report)
{
    const struct note *notes = inspection->notes.items;
    while (*index < inspection->notes.count && notes[*index].kind == TROTH_FOUND_PROBLEM)
        ++*index;
    if (*index == inspection->notes.count)
        return false;
    const char *id = notes[*index].id;
    open_report(&inspection->pass, id, report);
    do
        add_note(&inspection->pass, &notes[(*index)++], report);
    while (id[0] != '\0' && *index < inspection->notes.count && strcmp(notes[*index].id, id) == 0);
    close_report(&inspection->pass, report);
    return true;
}
