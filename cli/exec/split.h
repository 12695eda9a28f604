/* split.h - finds the statements in a script, by the lexical rules of its server. */
#ifndef TROTH_CLI_EXEC_SPLIT_H
#define TROTH_CLI_EXEC_SPLIT_H

#include "sql/dialect.h"

struct script {
    const struct dialect *dialect;
    char *at; /* What is left. The text is changed in place. */
    const char *end;
    size_t lines_passed;
    size_t line;      /* Of the last statement, or of the mistake. */
    size_t dump_line; /* Where the dump that is being read starts, or 0 outside one. */
    bool dump_has_crlf;
    bool awaits_dump;    /* MariaDB's tool has written its first line, but not yet the dump's settings. */
    const char *mistake; /* Its cause and the next step, or NULL. */
};

/* The next statement, without its semicolon. NULL at the end, or after a mistake. */
const char *script_next(struct script *script);

#endif
