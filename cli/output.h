/* output.h - what goes to a terminal or a pipe. Text from a server or a user goes through here. */
#ifndef TROTH_CLI_OUTPUT_H
#define TROTH_CLI_OUTPUT_H

#include "cli/command.h"
#include "cli/json.h"

#include <stdio.h>

enum tone { TONE_PLAIN, TONE_STRONG, TONE_GOOD, TONE_WARNING, TONE_BAD };

/*
 * As fprintf, but every control character except a newline is escaped, and a terminal gets colour.
 * A NULL stream prints nothing.
 */
__attribute__((format(printf, 3, 4))) void say(FILE *stream, enum tone tone, const char *format, ...);
/* Text that anyone may have chosen. Its newlines are escaped too, so it cannot pass for another line. */
void say_value(FILE *stream, enum tone tone, const char *text);

/* Add `text` so that bash takes it as one word, and a terminal sees only printable ASCII. */
void add_shell_word(struct buffer *out, const char *text);

/* Add the version that every report carries. If part of `report` was lost, release it and return NULL. */
json_t *with_format(json_t *report);

typedef void print_fn(const json_t *report);
/*
 * Print `report` as JSON if that was asked for, or else with `print` if there is one, and release it. After a
 * failure `report` may be NULL. Returns `result`, unless memory ran out.
 */
troth_result deliver(struct call *call, troth_result result, json_t *report, print_fn *print);

enum { CELL_SIZE = 32 };
const char *cell_text(const json_t *object, const char *key, char room[CELL_SIZE]); /* A member, as text. */
/* Print these members of each object, in aligned columns under their names. `keys` ends with NULL. */
void print_table(const json_t *objects, const char *const *keys);

enum { AGE_SIZE = 24 };
const char *age_text(json_int_t seconds, char text[AGE_SIZE]); /* Such as "3m 20s". */

enum { TIME_SIZE = 24 };
const char *time_text(int64_t unix_time, char text[TIME_SIZE]); /* RFC 3339, in UTC; "" if it is no time. */

#endif
