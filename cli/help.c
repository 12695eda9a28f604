#include "cli/help.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

enum { LONGEST_NAME = 32, MOST_SLIPS = 2 };

const struct option_spec common_options[] = {
    {"config", "FILE", "the configuration, also as -c FILE; otherwise $TROTH_CONFIG"},
    {"json", NULL, "print JSON, for scripts"},
    {"help", NULL, "explain, with examples"},
    {"version", NULL, "print the version"},
    {NULL, NULL, NULL},
};

const char help_introduction[] = "If rows are locked and you do not know why, start with `troth status`.\n";

const char help_exit_statuses[] = "0 done, and nothing is left in doubt; 1 something needs attention;\n"
                                  "2 wrong usage or configuration; 3 the command could not do its work;\n"
                                  "4 the outcome of a write is in doubt or mixed, so do not repeat it.\n";

static void print_options(const struct option_spec *options)
{
    for (const struct option_spec *option = options; option->name != NULL; option++) {
        int width = printf("  --%s %s", option->name, option->value == NULL ? "" : option->value);
        printf("%*s%s\n", width < 24 ? 24 - width : 1, "", option->help);
    }
}

void help_all(void)
{
    printf("usage: troth [-c FILE] COMMAND [OPTION...]\n\n%s\n", help_introduction);
    for (const struct command *const *command = commands; *command != NULL; command++)
        printf("  %-14s%s\n", (*command)->name, (*command)->summary);
    printf("\n");
    print_options(common_options);
    printf("\n`troth COMMAND --help` has details and examples. `troth help manual` prints the man page, and\n"
           "`troth help completion` the completion for bash.\n\nExit status: %s",
           help_exit_statuses);
}

void help_command(const struct command *command)
{
    printf("usage: troth %s%s%s [OPTION...]\n\n%c%s.\n\n%s\nOptions:\n", command->name,
           command->operands == NULL ? "" : " ", command->operands == NULL ? "" : command->operands,
           toupper(command->summary[0]), command->summary + 1, command->details);
    print_options(command->options);
    print_options(common_options);
    printf("\nExamples:\n%s", command->examples);
}

/* How many letters must be added, dropped or changed. */
static size_t distance(const char *typed, const char *name)
{
    size_t costs[LONGEST_NAME + 1];
    size_t length = strnlen(name, LONGEST_NAME);
    for (size_t i = 0; i <= length; i++)
        costs[i] = i;
    for (; *typed != '\0'; typed++) {
        size_t diagonal = costs[0]++;
        for (size_t i = 1; i <= length; i++) {
            size_t changed = diagonal + (tolower((unsigned char)*typed) != name[i - 1]);
            size_t shifted = 1 + (costs[i] < costs[i - 1] ? costs[i] : costs[i - 1]);
            diagonal = costs[i];
            costs[i] = changed < shifted ? changed : shifted;
        }
    }
    return costs[length];
}

const char *help_suggest(const char *typed)
{
    const char *nearest = NULL;
    size_t least = MOST_SLIPS + 1;
    for (const struct command *const *command = commands; *command != NULL; command++) {
        const char *name = (*command)->name;
        size_t slips = strncmp(name, typed, strlen(typed)) == 0 ? MOST_SLIPS : distance(typed, name);
        nearest = slips < least ? name : nearest;
        least = slips < least ? slips : least;
    }
    return nearest;
}
