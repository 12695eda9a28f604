#include "cli/commands.h"
#include "cli/patterns/items.h"
#include "cli/report.h"
#include "cli/topics.h"

#include <stdint.h>

enum { MOST_SHOWN = 10 };

static void print_remainder(const struct topic *topic, size_t count, size_t shown)
{
    if (count > shown)
        printf("... and %zu more; `%s` lists them.\n\n", count - shown, topic_lister(topic));
}

/* Returns how many items the topic has. */
static size_t print_topic(const json_t *report, const char *name, const char *title, size_t most)
{
    const struct topic *topic = topic_named(name);
    size_t count = topic_count(topic, report);
    size_t shown = 0;
    if (count > 0 && topic->total != NULL)
        say(stdout, TONE_STRONG, "%s (%zu)\n\n", title, count);
    else if (count > 0)
        say(stdout, TONE_STRONG, "%s\n\n", title);
    const json_t *item;
    for (size_t index = 0; shown < most && (item = topic_next(topic, report, &index)) != NULL; shown++) {
        if (topic == topic_named("parked_runs"))
            run_kind.view(stdout, item);
        else if (topic == topic_named("parked_messages"))
            message_kind.view(stdout, item);
        else
            view_transaction(stdout, item, topic == topic_named("unprovable"));
        putchar('\n');
    }
    print_remainder(topic, count, shown);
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
    print_remainder(topic_named("foreign"), count, most);
}

static void print_backlogs(const json_t *outboxes)
{
    char age[AGE_SIZE];
    JSON_EACH (outbox, outboxes) {
        if (member_is(outbox, "state", "waiting"))
            say(stdout, TONE_PLAIN, "The outbox in %s has a backlog of %lld; the oldest has waited %s.\n",
                json_member(outbox, "resource"), json_number(outbox, "backlog"),
                age_text(json_number(outbox, "age_s"), age));
    }
}

static void print_inboxes(const json_t *inboxes)
{
    JSON_EACH (inbox, inboxes) {
        json_int_t dead = json_number(inbox, "dead_letters");
        if (dead + json_number(inbox, "retrying") + json_number(inbox, "held") +
                json_number(inbox, "queued") ==
            0)
            continue;
        say(stdout, TONE_PLAIN, "The inbox of ");
        say_value(stdout, TONE_STRONG, json_member(inbox, "queue"));
        say(stdout, TONE_PLAIN, " in %s has %lld retrying and %lld held", json_member(inbox, "resource"),
            json_number(inbox, "retrying"), json_number(inbox, "held"));
        if (json_is_integer(json_object_get(inbox, "queued")))
            say(stdout, TONE_PLAIN, ", with %lld in its queue", json_number(inbox, "queued"));
        say(stdout, TONE_PLAIN, ".\n");
        if (dead > 0)
            say(stdout, TONE_BAD, "  Dead letters, which are waiting for a person: %lld.\n", dead);
    }
}

static const json_t *first_of(const json_t *report, const char *topic)
{
    return topic_next(topic_named(topic), report, &(size_t){0});
}

static void print_next(const json_t *report)
{
    const json_t *item;
    if (first_of(report, "problem") != NULL)
        say(stdout, TONE_STRONG,
            "Next: put each problem above right, then run `troth recover`. It is always safe.\n");
    else if (first_of(report, "in_doubt") != NULL)
        say(stdout, TONE_STRONG, "Next: run `troth recover`. It is always safe.\n");
    else if ((item = first_of(report, "unprovable")) != NULL ||
             (item = first_of(report, "heuristic")) != NULL)
        say(stdout, TONE_STRONG, "Next: run `troth show %s`.\n", json_member(item, "id"));
    else if ((item = first_of(report, "parked_runs")) != NULL)
        say(stdout, TONE_STRONG, "Next: run `troth saga show %s`.\n", json_member(item, "operands"));
    else if ((item = first_of(report, "parked_messages")) != NULL)
        say(stdout, TONE_STRONG, "Next: put its error right, then run `%s`.\n", json_member(item, "next"));
    else if ((item = first_of(report, "dead_letters")) != NULL)
        say(stdout, TONE_STRONG, "Next: run `troth inbox list --dead %s`.\n", json_member(item, "operands"));
}

static void print(const json_t *report, size_t most)
{
    size_t running =
        print_topic(report, "in_progress", "In progress. Their processes will finish them.", most);
    print_foreign(json_object_get(report, "foreign"), most);
    size_t in_doubt = print_topic(
        report, "in_doubt", "Stopped in mid-commit. The right outcome is known, and nothing is lost.", most);
    size_t unprovable =
        print_topic(report, "unprovable",
                    "Stopped in mid-commit, and this decision store cannot prove the outcome.", most);
    size_t heuristic =
        print_topic(report, "heuristic", "Finished behind Troth's back. A person must check the data.", most);
    print_topic(report, "parked_runs", "Parked runs of sagas and TCC", most);
    print_topic(report, "parked_messages", "Parked messages, which are waiting for a person", most);
    view_waits(json_object_get(report, "waiting_runs"));
    print_backlogs(json_object_get(report, "outboxes"));
    print_inboxes(json_object_get(report, "inboxes"));
    if (!json_flag(report, "needs_attention")) {
        say(stdout, TONE_GOOD, "Nothing is in doubt.\n");
        return;
    }
    view_problems(report);
    printf("Transactions: %zu in doubt, %zu unprovable, %zu heuristic, %zu in progress.\n", in_doubt,
           unprovable, heuristic, running);
    print_next(report);
}

static troth_result run(struct call *call)
{
    json_t *report;
    troth_result result = status_gather(call->config, &report, &call->err);
    if (result == TROTH_EUNSETTLED)
        call->err.message[0] = '\0'; /* The next step is to be the last line. */
    if (report != NULL && !call->json)
        print(report, call_option(call, "all") != NULL ? SIZE_MAX : MOST_SHOWN);
    return deliver(call, result, report, NULL);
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
