#include "tm/merge/preamble.h"

#include "sql/db.h"
#include "tm/resource/batch.h"

#include <inttypes.h>

enum { TURN_WAIT_MS = 200 };

PRINTF_LIKE(3, 4)
static void add(troth_batch *batch, const struct resource *resource, const char *format, ...)
{
    char macro[64];
    struct buffer sql = {0};
    va_list args;
    va_start(args, format);
    line_vformat(macro, sizeof macro, format, args);
    va_end(args);
    sql_expand(&sql, dialect_of(resource->dialect), macro);
    if (sql.size > 0 && !sql.failed)
        troth_batch_add(batch, resource->config->name, sql.data, TROTH_ANY_ROWS);
    buffer_release(&sql);
}

static void add_for(const struct preamble *preamble, const struct resource *resource)
{
    /* The key has the resource's name, or two resources in one database would wait for each other. */
    if (preamble->takes_turn) {
        add(preamble->batch, resource, "{limit_lock_wait %d}", TURN_WAIT_MS);
        add(preamble->batch, resource, "{take_turn %" PRIu64 "}",
            (resource->tm->application ^ name_hash(resource->config->name)) >> 1);
    }
    if (preamble->refuses_to_wait)
        add(preamble->batch, resource, "{refuse_lock_wait}");
    else
        add(preamble->batch, resource, "{limit_lock_wait %d}", LOCK_WAIT_MS);
}

troth_batch *preamble_write(struct preamble *preamble, const troth_tm *tm, const troth_batch *member)
{
    uint64_t seen = 0;
    if (troth_batch_new(&preamble->batch, NULL) != TROTH_OK)
        return NULL;
    ARRAY_EACH (const struct statement, statement, &member->statements) {
        ptrdiff_t index = config_resource(tm->config, statement->resource) - tm->config->resources;
        if ((seen & BIT64(index)) == 0 && dialect_of(tm->resources[index].dialect) != NULL)
            add_for(preamble, &tm->resources[index]);
        seen |= BIT64(index);
    }
    return preamble->batch;
}

int64_t preamble_wait_ms(bool takes_turn)
{
    return takes_turn ? TURN_WAIT_MS : 0;
}

bool preamble_lost_turn(const struct preamble *preamble)
{
    return preamble->batch->failed != NULL;
}
