#include "cli/report.h"

#include "cli/output.h"
#include "cli/patterns/messages.h"
#include "cli/patterns/resources.h"
#include "cli/patterns/runs.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { MOST_PARKED = 100 }; /* From each resource. */

struct gathering {
    json_t *report;
    bool out_of_memory;
};

const char *decision_word(troth_outcome decision)
{
    static const char *const words[] = {[TROTH_OUTCOME_UNKNOWN] = "unknown",
                                        [TROTH_OUTCOME_PENDING] = "undecided",
                                        [TROTH_OUTCOME_COMMITTED] = "commit",
                                        [TROTH_OUTCOME_ROLLED_BACK] = "rollback",
                                        [TROTH_OUTCOME_MIXED] = "mixed"};
    return words[decision];
}

static json_t *branches_report(const troth_transaction *transaction)
{
    static const char *const states[] = {[TROTH_BRANCH_ABSENT] = "absent",
                                         [TROTH_BRANCH_FINISHED] = "finished",
                                         [TROTH_BRANCH_PREPARED] = "prepared",
                                         [TROTH_BRANCH_UNREACHABLE] = "unreachable"};
    json_t *branches = json_array();
    for (size_t i = 0; i < transaction->branch_count; i++) {
        const troth_branch *branch = &transaction->branches[i];
        json_t *item = json_pack("{s:o, s:s, s:o}", "resource", json_text(branch->resource), "state",
                                 states[branch->state], "message", json_text(branch->message));
        if (json_array_append_new(branches, item) != 0) {
            json_decref(branches);
            return NULL;
        }
    }
    return branches;
}

static json_t *transaction_report(const troth_transaction *transaction)
{
    static const char *const states[] = {
        [TROTH_STANDING_FINISHED] = "finished",       [TROTH_STANDING_FOREIGN] = "foreign",
        [TROTH_STANDING_IN_PROGRESS] = "in_progress", [TROTH_STANDING_IN_DOUBT] = "in_doubt",
        [TROTH_STANDING_UNPROVABLE] = "in_doubt",     [TROTH_STANDING_HEURISTIC] = "heuristic"};
    int64_t now = time(NULL);
    json_t *age = transaction->began_at <= 0
                      ? json_null()
                      : json_integer(now > transaction->began_at ? now - transaction->began_at : 0);
    json_t *owner = transaction->process_id == 0
                        ? json_null()
                        : json_pack("{s:o, s:I, s:b}", "host", json_text(transaction->host), "pid",
                                    (json_int_t)transaction->process_id, "alive", transaction->alive);
    return json_pack("{s:o, s:s, s:s, s:o, s:o, s:o, s:o}", "id", json_text(transaction->id), "state",
                     states[transaction->standing], "decision", decision_word(transaction->decision), "age_s",
                     age, "owner", owner, "branches", branches_report(transaction), "next",
                     json_text(transaction->message));
}

json_t *problem_report(const char *resource, const char *message)
{
    return json_pack("{s:o, s:o}", "resource", json_text(resource), "message", json_text(message));
}

bool has_problem(const json_t *problems, const char *resource)
{
    for (size_t i = 0; i < json_array_size(problems); i++) {
        if (strcmp(json_member(json_array_get(problems, i), "resource"), resource) == 0)
            return true;
    }
    return false;
}

static void add(struct gathering *gathering, const char *list, json_t *item)
{
    gathering->out_of_memory |= json_array_append_new(json_object_get(gathering->report, list), item) != 0;
}

static void add_transaction(void *context, const troth_transaction *transaction)
{
    if (transaction->standing != TROTH_STANDING_FOREIGN) {
        add(context, transaction->standing == TROTH_STANDING_UNPROVABLE ? "unprovable" : "transactions",
            transaction_report(transaction));
        return;
    }
    for (size_t i = 0; i < transaction->branch_count; i++) {
        const troth_branch *branch = &transaction->branches[i];
        if (branch->state == TROTH_BRANCH_PREPARED || transaction->id[0] == '\0')
            add(context, "foreign",
                json_pack("{s:o, s:o}", "id", json_text(transaction->id), "resource",
                          json_text(branch->resource)));
    }
}

static void add_problem(void *context, const char *resource, const char *message)
{
    add(context, "problems", problem_report(resource, message));
}

struct aged {
    json_int_t age_s;
    json_t *item;
};

static int oldest_first(const void *a, const void *b)
{
    const struct aged *first = a;
    const struct aged *second = b;
    if (first->age_s != second->age_s)
        return first->age_s > second->age_s ? -1 : 1;
    return strverscmp(json_member(first->item, "id"), json_member(second->item, "id"));
}

bool sort_by_age(json_t *items)
{
    size_t count = json_array_size(items);
    struct aged *sorted = calloc(count + 1, sizeof *sorted);
    if (sorted == NULL)
        return false;
    for (size_t i = 0; i < count; i++) {
        json_t *item = json_incref(json_array_get(items, i));
        sorted[i] = (struct aged){json_integer_value(json_object_get(item, "age_s")), item};
    }
    qsort(sorted, count, sizeof *sorted, oldest_first);
    for (size_t i = 0; i < count; i++)
        json_array_set_new(items, i, sorted[i].item);
    free(sorted);
    return true;
}

static troth_result conclude(struct gathering *gathering, troth_result result, json_t **report,
                             troth_error *err)
{
    if (gathering->out_of_memory || gathering->report == NULL) {
        result = TROTH_ESYSTEM;
        if (err != NULL)
            *err = (troth_error){.code = result, .message = "out of memory"};
    }
    bool looked = result == TROTH_OK || result == TROTH_EUNSETTLED || result == TROTH_ESTORE;
    *report = looked ? gathering->report : NULL;
    if (!looked)
        json_decref(gathering->report);
    return result;
}

struct parked_search {
    struct run_search runs;
    struct message_search messages;
};

static troth_result list_parked(void *context, troth_session *session, const char *resource, troth_error *err)
{
    struct parked_search *search = context;
    troth_result result = list_runs(&search->runs, session, resource, err);
    return result == TROTH_OK ? list_messages(&search->messages, session, resource, err) : result;
}

/* Returns whether all is well with them. A backlog is in order: a working relay has one too. */
static bool add_patterns(struct gathering *gathering, const troth_config *config)
{
    struct parked_search search = {
        {.filter = TROTH_SAGA_LIST_PARKED, .limit = MOST_PARKED, .runs = json_array()},
        {.filter = TROTH_OUTBOX_LIST_PARKED,
         .limit = MOST_PARKED,
         .messages = json_array(),
         .outboxes = json_array()}};
    troth_result result = visit_pattern_resources(config, NULL, list_parked, &search,
                                                  json_object_get(gathering->report, "problems"), NULL);
    gathering->out_of_memory |= !sort_by_age(search.runs.runs) || !sort_by_age(search.messages.messages);
    json_t *members = json_pack("{s:o, s:I, s:o, s:I, s:o}", "parked_runs", search.runs.runs,
                                "parked_runs_total", (json_int_t)search.runs.total, "parked_messages",
                                search.messages.messages, "parked_messages_total",
                                (json_int_t)search.messages.total, "outboxes", search.messages.outboxes);
    gathering->out_of_memory |= json_object_update_new(gathering->report, members) != 0;
    return result == TROTH_OK && search.runs.total == 0 && search.messages.total == 0;
}

troth_result status_gather(const troth_config *config, json_t **report, troth_error *err)
{
    struct gathering gathering = {.report =
                                      json_pack("{s:b, s:[], s:[], s:[], s:[]}", "needs_attention", true,
                                                "transactions", "unprovable", "foreign", "problems")};
    troth_observer observer = {.context = &gathering, .transaction = add_transaction, .problem = add_problem};
    troth_result result = troth_inspect(config, &observer, err);
    if (!add_patterns(&gathering, config) && result == TROTH_OK)
        result = TROTH_EUNSETTLED;
    bool whole =
        !gathering.out_of_memory && sort_by_age(json_object_get(gathering.report, "transactions")) &&
        sort_by_age(json_object_get(gathering.report, "unprovable")) &&
        json_object_set_new(gathering.report, "needs_attention", json_boolean(result != TROTH_OK)) == 0;
    gathering.out_of_memory = !whole;
    return conclude(&gathering, result, report, err);
}

json_t *status_report(const troth_config *config, troth_error *err)
{
    json_t *report;
    if (status_gather(config, &report, err) != TROTH_ESTORE)
        return report;
    json_decref(report);
    return NULL;
}

static void add_record(void *context, const troth_record *record)
{
    static const char *const lists[] = {[TROTH_RECORD_OWNER] = "owners",
                                        [TROTH_RECORD_DECISION] = "decisions",
                                        [TROTH_RECORD_OUTCOME] = "outcomes",
                                        [TROTH_RECORD_MOVE] = "moves",
                                        [TROTH_RECORD_AUDIT] = "audit"};
    char at[TIME_SIZE];
    add(context, lists[record->kind],
        json_pack("{s:o, s:s, s:o, s:o, s:o, s:o, s:o}", "id", json_text(record->id), "state", record->state,
                  "at", json_text_or_null(time_text(record->at, at)), "host", json_text_or_null(record->host),
                  "pid", record->process_id == 0 ? json_null() : json_integer(record->process_id), "user",
                  json_text_or_null(record->user), "detail", json_text_or_null(record->detail)));
}

troth_result log_gather(const troth_config *config, json_t **report, troth_error *err)
{
    struct gathering gathering = {.report = json_pack("{s:[], s:[], s:[], s:[], s:[], s:[]}", "owners",
                                                      "decisions", "outcomes", "moves", "audit", "problems")};
    troth_observer observer = {.context = &gathering, .problem = add_problem, .record = add_record};
    return conclude(&gathering, troth_dump(config, &observer, err), report, err);
}

static void set_transaction(void *context, const troth_transaction *transaction)
{
    struct gathering *gathering = context;
    json_t *unprovable = json_boolean(transaction->standing == TROTH_STANDING_UNPROVABLE);
    gathering->out_of_memory |=
        json_object_update_new(gathering->report, transaction_report(transaction)) != 0 ||
        json_object_set_new(gathering->report, "unprovable", unprovable) != 0;
}

static void add_detail(void *context, const troth_detail *detail)
{
    add(context, "xids",
        json_pack("{s:o, s:o, s:o}", "resource", json_text(detail->resource), "xid",
                  json_text(detail->spelling), "blocking_unknown", json_text_or_null(detail->obstacle)));
    for (size_t i = 0; i < detail->waiter_count; i++) {
        const troth_waiter *waiter = &detail->waiters[i];
        add(context, "blocking",
            json_pack("{s:o, s:I, s:o, s:I, s:b}", "resource", json_text(detail->resource), "session",
                      (json_int_t)waiter->session, "user", json_text(waiter->user), "waited_s",
                      (json_int_t)waiter->waited_s, "certain", waiter->certain));
    }
}

troth_result show_gather(const troth_config *config, const char *id, json_t **report, troth_error *err)
{
    struct gathering gathering = {
        .report = json_pack("{s:[], s:[], s:[], s:[]}", "xids", "blocking", "audit", "problems")};
    troth_observer observer = {&gathering, set_transaction, add_problem, add_detail, add_record};
    return conclude(&gathering, troth_show(config, id, &observer, err), report, err);
}
