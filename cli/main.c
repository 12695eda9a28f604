/* main.c - the troth command: finding the command, reading its options, and the exit status. */
#include "cli/help.h"
#include "cli/output.h"

#include <getopt.h>
#include <stdlib.h>
#include <string.h>

enum exit_status { EXIT_DONE, EXIT_UNSETTLED, EXIT_USAGE, EXIT_FAILED, EXIT_IN_DOUBT };

enum { LONG_OPTION = 1000, ALL_OPTIONS = 2 * MOST_OPTIONS + 1 };

static size_t add_options(struct option *known, size_t count, const struct option_spec *specs)
{
    for (; specs->name != NULL; specs++)
        known[count++] = (struct option){specs->name, specs->value == NULL ? no_argument : required_argument,
                                         NULL, LONG_OPTION};
    return count;
}

/* With no command, stop at the first operand. Afterwards the operands start at `optind`. */
static troth_result read_options(struct call *call, const struct command *command, int argc, char **argv)
{
    struct option known[ALL_OPTIONS] = {0};
    size_t count = add_options(known, 0, common_options);
    if (command != NULL)
        add_options(known, count, command->options);
    optind = opterr = 0;
    for (int index = 0, option;
         (option = getopt_long(argc, argv, command == NULL ? "+:c:h" : ":c:h", known, &index)) != -1;) {
        const char *word = argv[optind - 1];
        if (option == ':' || option == '?')
            return call_fail(call, TROTH_EUSAGE, "%s %.*s; see `troth %s%s--help`",
                             option == ':' ? "a value must follow" : "there is no option",
                             (int)strcspn(word, "="), word, command == NULL ? "" : command->name,
                             command == NULL ? "" : " ");
        const char *name = option == LONG_OPTION ? known[index].name : option == 'c' ? "config" : "help";
        call->options[call->option_count++] = (struct given){name, optarg == NULL ? "" : optarg};
    }
    call->json = call_option(call, "json") != NULL;
    call->out = call->json ? NULL : stdout;
    call->prompt = call->json ? stderr : stdout;
    return TROTH_OK;
}

/* Returns how many of the words name the command, or 0. */
static int words_naming(const struct command *command, char *const *words)
{
    size_t length = strcspn(command->name, " ");
    if (strlen(words[0]) != length || strncmp(words[0], command->name, length) != 0)
        return 0;
    if (command->name[length] == '\0')
        return 1;
    return words[1] != NULL && strcmp(words[1], command->name + length + 1) == 0 ? 2 : 0;
}

static troth_result refuse_command(struct call *call, char *const *words)
{
    char both[64];
    snprintf(both, sizeof both, "%s %s", words[0], words[1] == NULL ? "" : words[1]);
    const char *nearest = help_suggest(both) != NULL ? help_suggest(both) : help_suggest(words[0]);
    if (nearest != NULL)
        return call_fail(call, TROTH_EUSAGE, "there is no command %s; did you mean `troth %s`?", words[0],
                         nearest);
    return call_fail(call, TROTH_EUSAGE, "there is no command %s; see `troth --help`", words[0]);
}

static bool print_help_or_version(const struct call *call, const struct command *command)
{
    if (call_option(call, "version") != NULL)
        printf("troth %s\n", troth_version());
    else if (call_option(call, "help") == NULL)
        return false;
    else if (command == NULL)
        help_all();
    else
        help_command(command);
    return true;
}

static bool print_document(const char *name)
{
    if (strcmp(name, "manual") == 0)
        help_manual();
    else if (strcmp(name, "completion") == 0)
        help_completion();
    else
        return false;
    return true;
}

static int count_words(const char *text)
{
    int count = 0;
    for (; text != NULL; text = strchr(text + 1, ' '))
        count++;
    return count;
}

/* `argv[0]` is the last word of the command's name. */
static troth_result run(struct call *call, const struct command *command, int argc, char **argv)
{
    troth_result result = read_options(call, command, argc, argv);
    if (result != TROTH_OK || print_help_or_version(call, command))
        return result;
    call->operands = argv + optind;
    bool takes_any = command->operands != NULL && strstr(command->operands, "...") != NULL;
    if (!takes_any &&
        argc - optind != (call_option(call, "all") != NULL ? 0 : count_words(command->operands)))
        return call_fail(call, TROTH_EUSAGE, "wrong arguments for %s, which takes %s; see `troth %s --help`",
                         command->name, command->operands == NULL ? "only options" : command->operands,
                         command->name);
    result = troth_config_load(call_option(call, "config"), &call->config, &call->err);
    if (result == TROTH_OK)
        result = command->run(call);
    troth_config_free(call->config);
    return result;
}

static troth_result dispatch(struct call *call, int argc, char **argv)
{
    troth_result result = read_options(call, NULL, argc, argv);
    if (result != TROTH_OK)
        return result;
    int first = optind;
    if (first < argc && strcmp(argv[first], "help") == 0 && ++first <= argc)
        call->options[call->option_count++] = (struct given){"help", ""};
    for (const struct command *const *command = commands; first < argc && *command != NULL; command++) {
        int last = first + words_naming(*command, argv + first) - 1;
        if (last >= first)
            return run(call, *command, argc - last, argv + last);
    }
    if ((first < argc && call_option(call, "help") != NULL && print_document(argv[first])) ||
        print_help_or_version(call, NULL))
        return TROTH_OK;
    return first < argc ? refuse_command(call, argv + first)
                        : call_fail(call, TROTH_EUSAGE, "no command was given; see `troth --help`");
}

static enum exit_status exit_status_of(troth_result result)
{
    switch (result) {
    case TROTH_OK:
        return EXIT_DONE;
    case TROTH_EUNSETTLED:
        return EXIT_UNSETTLED;
    case TROTH_EUSAGE:
    case TROTH_ECONFIG:
        return EXIT_USAGE;
    case TROTH_IN_DOUBT:
    case TROTH_MIXED:
        return EXIT_IN_DOUBT;
    default:
        return EXIT_FAILED;
    }
}

int main(int argc, char **argv)
{
    size_t most_options = 1; /* Short ones can share a word. */
    for (int i = 0; i < argc; i++)
        most_options += strlen(argv[i]);
    struct call call = {.options = calloc(most_options, sizeof *call.options)};
    troth_result result =
        call.options == NULL ? call_fail(&call, TROTH_ESYSTEM, "out of memory") : dispatch(&call, argc, argv);
    free(call.options);
    bool written = fflush(stdout) == 0 && !ferror(stdout);
    if (result != TROTH_OK && call.err.message[0] != '\0')
        say(stderr, TONE_PLAIN, "troth: %s\n", call.err.message);
    else if (result == TROTH_OK && !written)
        fputs("troth: the command did its work, but its output could not be written\n", stderr);
    return (int)(result == TROTH_OK && !written ? EXIT_UNSETTLED : exit_status_of(result));
}
