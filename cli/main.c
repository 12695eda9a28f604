/* main.c - the troth command: options, the table of commands, and exit statuses. */
#include "cli/findings.h"
#include "cli/watch.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum exit_status { EXIT_SETTLED = 0, EXIT_UNSETTLED = 1, EXIT_USAGE = 2, EXIT_FAILED = 3 };

struct invocation {
    const char *config_path;
    const char *resource;
    const char *operand;
    bool sql;
};

typedef troth_result command_fn(troth_config *config, const struct invocation *invocation, troth_error *err);

static troth_result run_status(troth_config *config, const struct invocation *invocation, troth_error *err)
{
    struct tally tally = {0};
    (void)invocation;
    troth_result result = troth_status(config, print_finding, &tally, err);
    print_summary(&tally, result);
    return result;
}

static troth_result run_recover(troth_config *config, const struct invocation *invocation, troth_error *err)
{
    struct tally tally = {0};
    (void)invocation;
    troth_result result = troth_recover(config, print_finding, &tally, err);
    print_summary(&tally, result);
    return result;
}

static troth_result run_adopt(troth_config *config, const struct invocation *invocation, troth_error *err)
{
    size_t adopted = 0;
    troth_result result = troth_adopt(config, invocation->resource, &adopted, err);
    if (result == TROTH_OK && adopted == 0)
        printf("There was nothing to adopt.\n");
    else if (result == TROTH_OK)
        printf("Adopted. Now run `troth recover`.\n");
    return result;
}

static troth_result run_forget(troth_config *config, const struct invocation *invocation, troth_error *err)
{
    troth_result result = troth_forget(config, invocation->operand, err);
    if (result == TROTH_OK)
        printf("Forgot the heuristic outcome of %s.\n", invocation->operand);
    return result;
}

static troth_result run_init(troth_config *config, const struct invocation *invocation, troth_error *err)
{
    char *script = NULL;
    troth_result result = invocation->sql ? troth_init_sql(config, &script, err) : troth_init(config, err);
    if (result == TROTH_OK)
        fputs(invocation->sql ? script : "The decision store is ready.\n", stdout);
    free(script);
    return result;
}

static troth_result run_watch(troth_config *config, const struct invocation *invocation, troth_error *err)
{
    (void)invocation;
    return watch(config, err);
}

static const struct command {
    const char *name;
    const char *arguments;
    const char *summary;
    command_fn *run;
    bool takes_operand;
    bool takes_resource;
} commands[] = {
    {"init", "[--sql]", "create the decision store's tables, or print their SQL", run_init, false, false},
    {"watch", "", "keep settling what dead processes leave", run_watch, false, false},
    {"status", "", "list what is unfinished, and what to do about it; changes nothing", run_status, false,
     false},
    {"recover", "", "commit or roll back what dead processes left; safe at any time", run_recover, false,
     false},
    {"adopt", "[--resource NAME]", "vouch for a decision log, or a server, that was moved on purpose",
     run_adopt, false, true},
    {"forget", "ID", "stop reporting a heuristic outcome whose data was put right", run_forget, true, false},
};

enum { COMMAND_COUNT = sizeof commands / sizeof commands[0] };

static void print_help(void)
{
    printf("usage: troth [-c FILE] COMMAND\n\n");
    for (size_t i = 0; i < COMMAND_COUNT; i++)
        printf("  %-8s%-19s%s\n", commands[i].name, commands[i].arguments, commands[i].summary);
    printf("\n  -c, --config FILE          the configuration; otherwise $TROTH_CONFIG\n"
           "  -h, --help\n"
           "      --version\n\n"
           "Exit status: 0 nothing is left in doubt, 1 something needs attention,\n"
           "2 wrong usage or configuration, 3 the command could not do its work.\n");
}

static enum exit_status usage_error(const char *problem, const char *subject)
{
    fprintf(stderr, "troth: %s%s; see `troth --help`\n", problem, subject);
    return EXIT_USAGE;
}

static enum exit_status run(const struct command *command, const struct invocation *invocation)
{
    troth_config *config;
    troth_error err;
    troth_result result = troth_config_load(invocation->config_path, &config, &err);
    if (result == TROTH_OK)
        result = command->run(config, invocation, &err);
    troth_config_free(config);
    (void)fflush(stdout);
    if (result == TROTH_OK)
        return EXIT_SETTLED;
    fprintf(stderr, "troth: %s\n", err.message);
    if (result == TROTH_EUNSETTLED)
        return EXIT_UNSETTLED;
    return result == TROTH_ECONFIG || result == TROTH_EUSAGE ? EXIT_USAGE : EXIT_FAILED;
}

static enum exit_status dispatch(char *const *words, int count, struct invocation *invocation)
{
    if (count == 0)
        return usage_error("no command was given", "");
    for (const struct command *command = commands; command < commands + COMMAND_COUNT; command++) {
        if (strcmp(words[0], command->name) != 0)
            continue;
        if (count != 1 + command->takes_operand || (invocation->resource != NULL && !command->takes_resource))
            return usage_error("wrong arguments for ", command->name);
        invocation->operand = words[1];
        return run(command, invocation);
    }
    return usage_error("there is no command ", words[0]);
}

int main(int argc, char **argv)
{
    static const struct option options[] = {
        {"config", required_argument, NULL, 'c'}, {"resource", required_argument, NULL, 'r'},
        {"sql", no_argument, NULL, 's'},          {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'V'},      {NULL, 0, NULL, 0},
    };
    struct invocation invocation = {0};
    opterr = 0;
    for (int option; (option = getopt_long(argc, argv, ":c:h", options, NULL)) != -1;) {
        switch (option) {
        case 'c':
            invocation.config_path = optarg;
            break;
        case 'r':
            invocation.resource = optarg;
            break;
        case 's':
            invocation.sql = true;
            break;
        case 'h':
            print_help();
            return EXIT_SETTLED;
        case 'V':
            printf("troth %s\n", troth_version());
            return EXIT_SETTLED;
        default:
            return (int)usage_error(option == ':' ? "a value must follow " : "there is no option ",
                                    argv[optind - 1]);
        }
    }
    return (int)dispatch(argv + optind, argc - optind, &invocation);
}
