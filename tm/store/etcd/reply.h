/* reply.h - what became of one request to one member of etcd. */
#ifndef TROTH_TM_STORE_ETCD_REPLY_H
#define TROTH_TM_STORE_ETCD_REPLY_H

#include "xa/base/fault.h"
#include "xa/base/transfer.h"

#include <jansson.h>

enum verdict {
    VERDICT_ANSWERED,
    /* After these the request has had no effect, and never will. */
    VERDICT_UNREACHABLE,
    VERDICT_BUSY, /* Another member, or a later try, may accept it. */
    VERDICT_NEEDS_TOKEN,
    VERDICT_REFUSED,
    /* After these it may have. */
    VERDICT_LOST,
    VERDICT_FULL,
};

/* Sets `*answer`, which the caller releases, or else `fault`. */
enum verdict reply_judge(const struct http_result *result, const char *endpoint, json_t **answer,
                         struct fault *fault);

/* The gateway writes 64-bit numbers as strings, and leaves out those that are 0. */
uint64_t reply_number(const json_t *object, const char *name);

/* The answer to the range at `index` in a transaction. */
const json_t *reply_range(const json_t *transaction, size_t index);

#endif
