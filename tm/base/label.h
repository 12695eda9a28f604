/* label.h - the application's own short name for a transaction. It holds no ASCII control character. */
#ifndef TROTH_TM_BASE_LABEL_H
#define TROTH_TM_BASE_LABEL_H

#include "tm/base/api.h"

enum { LONGEST_LABEL = TROTH_MAX_LABEL + sizeof " +255" - 1 }; /* That of a group of merged batches. */

struct label {
    char text[LONGEST_LABEL + 1]; /* Empty if there is none. */
};

/* From the application, for which NULL means none. After a refusal the label is empty. */
troth_result label_set(struct label *label, const char *text, troth_error *err);
/* From a server or a store. It ends at a NUL or at its greatest length, and a control character is replaced.
 */
struct label label_from_bytes(const char *bytes, size_t size);

enum { LABEL_ASIDE_SIZE = LONGEST_LABEL + sizeof " (label \"\")" };
/* What follows a transaction's id in a line of the log, which is nothing if `text` is empty. */
const char *label_aside(const char *text, char aside[LABEL_ASIDE_SIZE]);

#endif
