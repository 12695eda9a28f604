#include "cli/report.h"
#include "cli/output.h"
#include "cli/patterns/items.h"

#include <time.h>

enum { MOST_PARKED = 100 }; /* From each resource. */

const char *decision_word(troth_outcome decision)
{
    static const char *const words[] = {[TROTH_OUTCOME_UNKNOWN] = "unknown",
                                        [TROTH_OUTCOME_PENDING] = "undecided",
                                        [TROTH_OUTCOME_COMMITTED] = "commit",
                                        [TROTH_OUTCOME_ROLLED_BACK] = "rollback",
                                        [TROTH_OUTCOME_MIXED] = "mixed"};
    return words[decision];
}

static json_t *json_time(int64_t unix_time)
{
    char text[TIME_SIZE];
    return json_text_or_null(time_text(unix_time, text));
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
        json_add(branches,
                 json_pack("{s:o, s:s, s:s, s:o}", "resource", json_text(branch->resource), "state",
                           states[branch->state], "outcome", decision_word(transaction->outcomes[i]),
                           "message", json_text(branch->message)));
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
    return json_pack("{s:o, s:o, s:s, s:s, s:o, s:o, s:o, s:o, s:o, s:o}", "id", json_text(transaction->id),
                     "label", json_text_or_null(transaction->label), "state", states[transaction->standing],
                     "decision", decision_word(transaction->decision), "age_s", age, "began_at",
                     json_time(transaction->began_at), "recorded_at", json_time(transaction->recorded_at),
                     "owner", owner, "branches", branches_report(transaction), "next",
                     json_text(transaction->message));
}

static void add(json_t *report, const char *list, json_t *item)
{
    json_add(json_object_get(report, list), item);
}

static void add_transaction(void *report, const troth_transaction *transaction)
{
    if (transaction->standing != TROTH_STANDING_FOREIGN) {
        add(report, transaction->standing == TROTH_STANDING_UNPROVABLE ? "unprovable" : "transactions",
            transaction_report(transaction));
        return;
    }
    for (size_t i = 0; i < transaction->branch_count; i++) {
        const troth_branch *branch = &transaction->branches[i];
        if (branch->state == TROTH_BRANCH_PREPARED || transaction->id[0] == '\0')
            add(report, "foreign",
                json_pack("{s:o, s:o}", "id", json_text(transaction->id), "resource",
                          json_text(branch->resource)));
    }
}

static void add_problem(void *report, const char *resource, const char *message)
{
    add(report, "problems", problem_report(resource, message));
}

/* Keep the report only after a result that comes with one. */
static troth_result conclude(troth_result result, json_t **report, troth_error *err)
{
    if (json_was_lost() || *report == NULL) {
        result = TROTH_ESYSTEM;
        *err = (troth_error){.code = result, .message = "out of memory"};
    }
    if (result != TROTH_OK && result != TROTH_EUNSETTLED && result != TROTH_ESTORE) {
        json_decref(*report);
        *report = NULL;
    }
    return result;
}

struct parked {
    struct search runs;
    struct search messages;
    json_t *outboxes;
    json_t *waits;
    json_t *report;
};

static troth_result list_parked(void *context, troth_session *session, const char *resource, troth_error *err)
{
    struct parked *parked = context;
    troth_result result = run_kind.list(&parked->runs, session, resource, err);
    if (result == TROTH_OK)
        result = summarize_waits(parked->waits, session, resource, err);
    if (result == TROTH_OK)
        result = message_kind.list(&parked->messages, session, resource, err);
    if (result == TROTH_OK)
        result = summarize_inboxes(parked->report, session, resource, err);
    return result == TROTH_OK ? summarize_outbox(parked->outboxes, session, resource, err) : result;
}

/* Returns false if a run or a message needs a person. A backlog does not, since a working relay has one too.
 */
static bool add_patterns(json_t *report, const troth_config *config)
{
    struct parked parked = {
        .report = report,
        .runs = {.only_parked = true, .limit = MOST_PARKED, .items = json_object_get(report, "parked_runs")},
        .messages = {.only_parked = true,
                     .limit = MOST_PARKED,
                     .items = json_object_get(report, "parked_messages")},
        .outboxes = json_object_get(report, "outboxes"),
        .waits = json_object_get(report, "waiting_runs")};
    size_t problem_count = json_count(report, "problems");
    troth_result result = visit_pattern_resources(config, NULL, list_parked, &parked,
                                                  json_object_get(report, "problems"), NULL);
    json_sort_by_age(parked.messages.items);
    json_set(report, "parked_runs_total", json_integer((json_int_t)parked.runs.total));
    json_set(report, "parked_messages_total", json_integer((json_int_t)parked.messages.total));
    return result == TROTH_OK && parked.runs.total == 0 && parked.messages.total == 0 &&
           json_number(report, "dead_letters_total") == 0 && json_count(report, "problems") == problem_count;
}

static json_t *empty_status(void)
{
    return json_pack("{s:b, s:[], s:[], s:[], s:[], s:[], s:[], s:i, s:[], s:i, s:[], s:[], s:i}",
                     "needs_attention", true, "transactions", "unprovable", "foreign", "problems",
                     "waiting_runs", "parked_runs", "parked_runs_total", 0, "parked_messages",
                     "parked_messages_total", 0, "outboxes", "inboxes", "dead_letters_total", 0);
}

troth_result status_gather(const troth_config *config, json_t **report, troth_error *err)
{
    *report = empty_status();
    troth_observer observer = {.context = *report, .transaction = add_transaction, .problem = add_problem};
    troth_result result = troth_inspect(config, &observer, err);
    if (!add_patterns(*report, config) && result == TROTH_OK)
        result = TROTH_EUNSETTLED;
    json_sort_by_age(json_object_get(*report, "transactions"));
    json_sort_by_age(json_object_get(*report, "unprovable"));
    json_set(*report, "needs_attention", json_boolean(result != TROTH_OK));
    return conclude(result, report, err);
}

json_t *status_of_failure(const troth_error *err)
{
    json_t *report = empty_status();
    add_problem(report, NULL, err->message);
    return report;
}

static void add_record(void *report, const troth_record *record)
{
    static const char *const lists[] = {[TROTH_RECORD_OWNER] = "owners",
                                        [TROTH_RECORD_DECISION] = "decisions",
                                        [TROTH_RECORD_OUTCOME] = "outcomes",
                                        [TROTH_RECORD_MOVE] = "moves",
                                        [TROTH_RECORD_AUDIT] = "audit"};
    add(report, lists[record->kind],
        json_pack("{s:o, s:o, s:s, s:o, s:o, s:o, s:o, s:o}", "id", json_text(record->id), "label",
                  json_text_or_null(record->label), "state", record->state, "at", json_time(record->at),
                  "host", json_text_or_null(record->host), "pid",
                  record->process_id == 0 ? json_null() : json_integer(record->process_id), "user",
                  json_text_or_null(record->user), "detail", json_text_or_null(record->detail)));
}

static troth_result add_drops(void *report, troth_session *session, const char *resource, troth_error *err)
{
    return troth_inbox_audit(session, resource, add_record, report, err);
}

troth_result log_gather(const troth_config *config, json_t **report, troth_error *err)
{
    *report = json_pack("{s:[], s:[], s:[], s:[], s:[], s:[]}", "owners", "decisions", "outcomes", "moves",
                        "audit", "problems");
    troth_observer observer = {.context = *report, .problem = add_problem, .record = add_record};
    troth_result result = troth_dump(config, &observer, err);
    json_t *problems = json_object_get(*report, "problems");
    if (has_rabbitmq(config) &&
        visit_pattern_resources(config, NULL, add_drops, *report, problems, NULL) != TROTH_OK &&
        result == TROTH_OK)
        result = TROTH_EUNSETTLED;
    return conclude(result, report, err);
}

static void set_transaction(void *report, const troth_transaction *transaction)
{
    bool is_unprovable = transaction->standing == TROTH_STANDING_UNPROVABLE;
    bool is_set = json_object_update_new(report, transaction_report(transaction)) == 0;
    json_set(report, "unprovable", is_set ? json_boolean(is_unprovable) : NULL);
}

static void add_detail(void *report, const troth_detail *detail)
{
    add(report, "xids",
        json_pack("{s:o, s:o, s:o}", "resource", json_text(detail->resource), "xid",
                  json_text(detail->spelling), "blocking_unknown", json_text_or_null(detail->obstacle)));
    for (size_t i = 0; i < detail->table_count; i++)
        add(report, "tables",
            json_pack("{s:o, s:o, s:b}", "resource", json_text(detail->resource), "table",
                      json_text(detail->tables[i]), "certain", detail->tables_are_certain));
    for (size_t i = 0; i < detail->waiter_count; i++) {
        const troth_waiter *waiter = &detail->waiters[i];
        add(report, "blocking",
            json_pack("{s:o, s:I, s:o, s:I, s:b}", "resource", json_text(detail->resource), "session",
                      (json_int_t)waiter->session, "user", json_text(waiter->user), "waited_s",
                      (json_int_t)waiter->waited_s, "certain", waiter->certain));
    }
}

troth_result show_gather(const troth_config *config, const char *id, json_t **report, troth_error *err)
{
    *report = json_pack("{s:o, s:[], s:[], s:[], s:[], s:[]}", "store", json_text(troth_config_store(config)),
                        "xids", "tables", "blocking", "audit", "problems");
    troth_observer observer = {*report, set_transaction, add_problem, add_detail, add_record};
    return conclude(troth_show(config, id, &observer, err), report, err);
}
