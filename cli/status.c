#include "cli/commands.h"
#include "cli/patterns/messages.h"
#include "cli/patterns/runs.h"
#include "cli/report.h"
#include "cli/view.h"

#include <stdint.h>

enum { MOST_SHOWN = 10 };

static void print_remainder(size_t count, size_t most)
{
    if (count > most)
        printf("... and %zu more; `troth status --all` lists them.\n\n", count - most);
}

/* A NULL state is any. Returns how many there are. */
static size_t print_group(const json_t *transactions, const char *state, const char *title, size_t most)
{
    const json_t *transaction;
    size_t i;
    size_t count = 0;
    json_array_foreach(transactions, i, transaction)
    {
        if (state != NULL && !member_is(transaction, "state", state))
            continue;
        if (count == 0)
            say(stdout, TONE_STRONG, "%s\n\n", title);
        if (count++ < most) {
            view_transaction(stdout, transaction, state == NULL);
            putchar('\n');
        }
    }
    print_remainder(count, most);
    return count;
}

static void print_foreign(const json_t *foreign, size_t most)
{
    size_t count = json_array_size(foreign);
    if (count == 0)
        return;
    say(stdout, TONE_STRONG,
        "Prepared by other applications (foreign). These hold locks too; Troth leaves them alone.\n");
    for (size_t i = 0; i < count && i < most; i++) {
        const json_t *branch = json_array_get(foreign, i);
        say(stdout, TONE_PLAIN, "  on %s: ", json_member(branch, "resource"));
        say_value(stdout, TONE_PLAIN,
                  member_is(branch, "id", "") ? "(names that cannot be listed)" : json_member(branch, "id"));
        putchar('\n');
    }
    printf("If one was abandoned, `troth show ID` says what it blocks, and `troth resolve` finishes it.\n\n");
    print_remainder(count, most);
}

static const struct parked_kind {
    const char *list;
    const char *total;
    const char *title;
    const char *lister;
    void (*view)(FILE *stream, const json_t *item);
} parked_kinds[] = {
    {"parked_runs", "parked_runs_total", "Parked runs of sagas and TCC", "troth saga list --parked",
     view_run},
    {"parked_messages", "parked_messages_total", "Parked messages", "troth outbox list --parked",
     view_message},
};

static void print_parked(const json_t *report, const struct parked_kind *kind, size_t most)
{
    const json_t *items = json_object_get(report, kind->list);
    size_t total = (size_t)json_integer_value(json_object_get(report, kind->total));
    size_t shown = LESSER(json_array_size(items), most);
    if (total > 0)
        say(stdout, TONE_STRONG, "%s (%zu). They are waiting for a person.\n\n", kind->title, total);
    for (size_t i = 0; i < shown; i++) {
        kind->view(stdout, json_array_get(items, i));
        putchar('\n');
    }
    if (total > shown)
        printf("... and %zu more; `%s` lists them.\n\n", total - shown, kind->lister);
}

static void print_backlogs(const json_t *outboxes)
{
    const json_t *outbox;
    size_t i;
    char age[AGE_SIZE];
    json_array_foreach(outboxes, i, outbox)
    {
        if (member_is(outbox, "state", "waiting"))
            say(stdout, TONE_PLAIN, "The outbox in %s has a backlog of %lld; the oldest has waited %s.\n",
                json_member(outbox, "resource"), json_integer_value(json_object_get(outbox, "backlog")),
                age_text(json_integer_value(json_object_get(outbox, "age_s")), age));
    }
}

static const char *first_id(const json_t *transactions, const char *state)
{
    const json_t *transaction;
    size_t i;
    json_array_foreach(transactions, i, transaction)
    {
        if (member_is(transaction, "state", state))
            return json_member(transaction, "id");
    }
    return NULL;
}

static void print_next(const json_t *report)
{
    const json_t *transactions = json_object_get(report, "transactions");
    const json_t *parked = json_array_get(json_object_get(report, "parked_runs"), 0);
    const json_t *message = json_array_get(json_object_get(report, "parked_messages"), 0);
    const char *for_a_person = first_id(json_object_get(report, "unprovable"), "in_doubt");
    for_a_person = for_a_person != NULL ? for_a_person : first_id(transactions, "heuristic");
    if (json_array_size(json_object_get(report, "problems")) > 0)
        say(stdout, TONE_STRONG,
            "Next: put each problem above right, then run `troth recover`. It is always safe.\n");
    else if (first_id(transactions, "in_doubt") != NULL)
        say(stdout, TONE_STRONG, "Next: run `troth recover`. It is always safe.\n");
    else if (for_a_person != NULL)
        say(stdout, TONE_STRONG, "Next: run `troth show %s`.\n", for_a_person);
    else if (parked != NULL)
        say(stdout, TONE_STRONG, "Next: run `troth saga show %s`.\n", json_member(parked, "operands"));
    else if (message != NULL)
        say(stdout, TONE_STRONG, "Next: put its error right, then run `%s`.\n", json_member(message, "next"));
}

static void print_at_most(const json_t *report, size_t most)
{
    const json_t *transactions = json_object_get(report, "transactions");
    size_t running =
        print_group(transactions, "in_progress", "In progress. Their processes will finish them.", most);
    print_foreign(json_object_get(report, "foreign"), most);
    size_t in_doubt =
        print_group(transactions, "in_doubt",
                    "Stopped in mid-commit. The right outcome is known, and nothing is lost.", most);
    size_t unprovable =
        print_group(json_object_get(report, "unprovable"), NULL,
                    "Stopped in mid-commit, and this decision store cannot prove the outcome.", most);
    size_t heuristic = print_group(transactions, "heuristic",
                                   "Finished behind Troth's back. A person must check the data.", most);
    for (size_t i = 0; i < COUNT_OF(parked_kinds); i++)
        print_parked(report, &parked_kinds[i], most);
    print_backlogs(json_object_get(report, "outboxes"));
    if (!json_is_true(json_object_get(report, "needs_attention"))) {
        say(stdout, TONE_GOOD, "Nothing is in doubt.\n");
        return;
    }
    view_problems(report);
    printf("Transactions: %zu in doubt, %zu unprovable, %zu heuristic, %zu in progress.\n", in_doubt,
           unprovable, heuristic, running);
    print_next(report);
}

static void print_oldest(const json_t *report)
{
    print_at_most(report, MOST_SHOWN);
}

static void print_all(const json_t *report)
{
    print_at_most(report, SIZE_MAX);
}

static troth_result run(struct call *call)
{
    json_t *report;
    troth_result result = status_gather(call->config, &report, &call->err);
    if (result == TROTH_EUNSETTLED)
        call->err.message[0] = '\0'; /* The next step is to be the last line. */
    return deliver_with(result, call, report, call_option(call, "all") != NULL ? print_all : print_oldest);
}

const struct command status_command = {
    .name = "status",
    .summary = "list what is unfinished, and what to do about it",
    .details = "It changes nothing, and shows what it can while a server or the decision store is down.\n",
    .examples = "  troth status\n"
                "  troth status --json | jq -r '.unprovable[].id'\n",
    .options = {{"all", NULL, "list everything, not only the ten oldest of each kind"}},
    .run = run,
};
