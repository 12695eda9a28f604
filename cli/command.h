/* command.h - a command is data: its name, help and options come from one place. */
#ifndef TROTH_CLI_COMMAND_H
#define TROTH_CLI_COMMAND_H

#include <stdio.h>
#include <troth/troth.h>

enum { MOST_OPTIONS = 12 };

struct option_spec {
    const char *name;
    const char *value; /* What the help calls its value, or NULL if it takes none. */
    const char *help;
};

/* An option as it was given. One that takes no value has "". */
struct given {
    const char *name;
    const char *value;
};

struct call {
    troth_config *config;
    bool json;
    FILE *out;    /* For text: standard output, or with --json NULL. */
    FILE *prompt; /* For what a person is asked to confirm: the same, or with --json standard error. */
    char *const *operands;
    struct given *options; /* In order; one may repeat. */
    size_t option_count;
    troth_error err; /* Printed, unless the command returns TROTH_OK. */
};

struct command {
    const char *name; /* One word, or two. */
    const char
        *operands; /* As the help shows them, one word each or "[X...]"; or NULL. --all replaces them. */
    const char *summary;  /* One line. */
    const char *details;  /* Whole lines, under 100 columns. */
    const char *examples; /* The same. */
    struct option_spec options[MOST_OPTIONS];
    troth_result (*run)(struct call *call);
};

/* The option's last value, or NULL. */
const char *call_option(const struct call *call, const char *name);
/* Fill in `call->err`, and return `code`. */
__attribute__((format(printf, 3, 4))) troth_result call_fail(struct call *call, troth_result code,
                                                             const char *format, ...);
/* These read an option, and return false with `call->err` if it is wrong. An absent count stays as it is. */
bool read_count(struct call *call, const char *option, size_t most, size_t *count);
bool read_time(struct call *call, const char *option, const char *otherwise, int64_t *ms);
enum { USER_SIZE = 128 };
void name_user(char user[USER_SIZE]); /* Who runs the command, for an audit record. */
/* TROTH_OK if --yes was given, or the person at the terminal agrees to what has just been printed. */
troth_result call_confirm(struct call *call);

#endif
