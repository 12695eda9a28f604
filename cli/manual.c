/* manual.c - the man page and the bash completion, written from the table of commands. */
#include "cli/help.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

static void print_roff(const char *text)
{
    for (const char *c = text; *c != '\0'; c++) {
        if (*c == '.' && (c == text || c[-1] == '\n'))
            fputs("\\&", stdout);
        if (*c == '\\' || *c == '-')
            fputs(*c == '-' ? "\\-" : "\\e", stdout);
        else if (*c == '\'' || *c == '`')
            fputs(*c == '`' ? "\\(ga" : "\\(aq", stdout);
        else
            putchar(*c);
    }
}

static void print_roff_options(const struct option_spec *options)
{
    for (const struct option_spec *option = options; option->name != NULL; option++) {
        fputs(".TP\n\\fB\\-\\-", stdout);
        print_roff(option->name);
        printf("\\fR \\fI%s\\fR\n", option->value == NULL ? "" : option->value);
        print_roff(option->help);
        putchar('\n');
    }
}

static void print_roff_command(const struct command *command)
{
    printf(".SS troth %s ", command->name);
    print_roff(command->operands == NULL ? "" : command->operands);
    printf("\n%c", toupper(command->summary[0]));
    print_roff(command->summary + 1);
    fputs(".\n", stdout);
    print_roff(command->details);
    print_roff_options(command->options);
    fputs(".PP\n.EX\n", stdout);
    print_roff(command->examples);
    fputs(".EE\n", stdout);
}

void help_manual(void)
{
    printf(".TH TROTH 1 \"\" \"Troth %s\"\n"
           ".SH NAME\ntroth \\- see, settle and run transactions that span databases\n"
           ".SH SYNOPSIS\n\\fBtroth\\fR [\\fB\\-c\\fR \\fIFILE\\fR] \\fICOMMAND\\fR [\\fIOPTION\\fR...]\n"
           ".SH DESCRIPTION\n",
           troth_version());
    print_roff(help_introduction);
    fputs(".SH OPTIONS\n", stdout);
    print_roff_options(common_options);
    fputs(".SH COMMANDS\n", stdout);
    for (const struct command *const *command = commands; *command != NULL; command++)
        print_roff_command(*command);
    fputs(".SH EXIT STATUS\n", stdout);
    print_roff(help_exit_statuses);
    fputs(".SH ENVIRONMENT\n.TP\n.B TROTH_CONFIG\nThe configuration file, if no option names one.\n"
          ".TP\n.B NO_COLOR\nIf not empty, a terminal gets no colour either.\n",
          stdout);
}

static void print_option_words(const struct option_spec *options)
{
    for (const struct option_spec *option = options; option->name != NULL; option++)
        printf(" --%s", option->name);
}

static void print_valued_options(const struct option_spec *options)
{
    for (const struct option_spec *option = options; option->name != NULL; option++) {
        if (option->value != NULL)
            printf("|--%s", option->name);
    }
}

/* Where it offers nothing, as for an option's value, bash falls back on file names. */
void help_completion(void)
{
    fputs("# bash completion for troth(1)\n_troth() {\n"
          "    local typed=${COMP_WORDS[COMP_CWORD]} name='' words='' i\n"
          "    COMPREPLY=()\n"
          "    for ((i = 1; i < COMP_CWORD; i++)); do\n"
          "        case ${COMP_WORDS[i]} in\n        =|-c",
          stdout);
    print_valued_options(common_options);
    for (const struct command *const *command = commands; *command != NULL; command++)
        print_valued_options((*command)->options);
    fputs(")\n            [[ ${COMP_WORDS[i + 1]} == = ]] || ((++i < COMP_CWORD)) || return 0 ;;\n"
          "        -*|help) ;;\n"
          "        *) name+=\"${COMP_WORDS[i]} \" ;;\n"
          "        esac\n    done\n",
          stdout);
    for (const struct command *const *command = commands; *command != NULL; command++) {
        const char *name = (*command)->name;
        int first = (int)strcspn(name, " ");
        printf("    case $name in '') words+=' %.*s' ;; '%s '*) words+='", first, name, name);
        print_option_words((*command)->options);
        if (name[first] != '\0')
            printf("' ;; '%.*s ') words+='%s", first, name, name + first);
        fputs("' ;; esac\n", stdout);
    }
    fputs("    [[ $typed != -* ]] || words+='", stdout);
    print_option_words(common_options);
    fputs("'\n    mapfile -t COMPREPLY < <(compgen -W \"$words\" -- \"$typed\")\n"
          "}\ncomplete -o default -F _troth troth\n",
          stdout);
}
