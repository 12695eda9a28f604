#include "cli/view.h"

#include <string.h>

static const char *meaning_of(const char *word)
{
    static const char *const meanings[][2] = {
        {"in_doubt", "in doubt"},
        {"in_progress", "in progress"},
        {"heuristic", "heuristic: part of it may have committed and part not"},
        {"foreign", "foreign: another application's"},
        {"rollback", "roll back"},
        {"undecided", "none yet"},
        {"prepared", "prepared, and holding locks"},
    };
    for (size_t i = 0; i < COUNT_OF(meanings); i++) {
        if (strcmp(meanings[i][0], word) == 0)
            return meanings[i][1];
    }
    return word;
}

const char *branch_text(const json_t *transaction, const json_t *branch)
{
    bool took_part = member_is(branch, "state", "finished") || member_is(transaction, "decision", "mixed");
    if (member_is(branch, "state", "prepared") || member_is(branch, "state", "unreachable"))
        return meaning_of(json_member(branch, "state"));
    if (member_is(branch, "outcome", "commit"))
        return took_part ? "committed" : "committed, if it took part";
    if (member_is(branch, "outcome", "rollback"))
        return took_part ? "rolled back" : "rolled back, if it took part";
    if (member_is(branch, "outcome", "mixed"))
        return "may have kept part of its work";
    if (member_is(transaction, "state", "in_progress") || member_is(transaction, "state", "foreign"))
        return "not prepared";
    return "committed, rolled back or took no part; only its data can tell";
}

void view_member(FILE *stream, const char *label, const json_t *object, const char *key)
{
    if (member_is(object, key, ""))
        return;
    fputs(label, stream);
    say_value(stream, TONE_PLAIN, json_member(object, key));
    fputc('\n', stream);
}

void view_transaction(FILE *stream, const json_t *transaction, bool unprovable)
{
    const json_t *age = json_object_get(transaction, "age_s");
    const json_t *owner = json_object_get(transaction, "owner");
    char text[AGE_SIZE];
    bool calm = member_is(transaction, "state", "in_progress") || member_is(transaction, "state", "finished");
    say_value(stream, TONE_STRONG, json_member(transaction, "id"));
    say(stream, calm ? TONE_GOOD : TONE_BAD, "  %s\n",
        unprovable ? "unprovable" : meaning_of(json_member(transaction, "state")));
    view_member(stream, "  label:    ", transaction, "label");
    if (json_is_integer(age))
        say(stream, TONE_PLAIN, "  began:    %s, %s ago\n", json_member(transaction, "began_at"),
            age_text(json_integer_value(age), text));
    view_member(stream, "  recorded: ", transaction, "recorded_at");
    if (json_is_object(owner))
        say(stream, TONE_PLAIN, "  process:  %lld on %s, %s\n", json_number(owner, "pid"),
            json_member(owner, "host"), json_flag(owner, "alive") ? "running" : "gone");
    say(stream, TONE_PLAIN, "  decision: %s\n", meaning_of(json_member(transaction, "decision")));
    JSON_EACH (branch, json_object_get(transaction, "branches"))
        say(stream, TONE_PLAIN, "  on %s: %s\n", json_member(branch, "resource"),
            branch_text(transaction, branch));
    if (!member_is(transaction, "next", ""))
        say(stream, TONE_PLAIN, "  %s\n", json_member(transaction, "next"));
}

void view_problems(const json_t *report)
{
    JSON_EACH (problem, json_object_get(report, "problems")) {
        say(stdout, TONE_BAD, "problem with %s: ",
            member_is(problem, "resource", "") ? "the decision store" : json_member(problem, "resource"));
        say(stdout, TONE_PLAIN, "%s\n", json_member(problem, "message"));
    }
}

void view_list(const json_t *report, const char *list, const char *title, const char *const *keys)
{
    if (json_count(report, list) == 0)
        return;
    say(stdout, TONE_STRONG, "%s\n", title);
    print_table(json_object_get(report, list), keys);
    putchar('\n');
}

void view_audit(const json_t *report)
{
    view_list(report, "audit", "Audit: uses of `troth resolve` and `troth inbox drop`",
              (const char *[]){"at", "state", "user", "host", "id", "label", "detail", NULL});
}

const char *word_at(const char *const *words, size_t count, unsigned index)
{
    return index < count ? words[index] : "unknown";
}
