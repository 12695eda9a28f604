#include "sql/dialect.h"

#include "xa/base/macros.h"

const struct dialect *dialect_of(troth_dialect id)
{
    static const struct dialect *const dialects[] = {
        [TROTH_DIALECT_POSTGRESQL] = &postgresql_dialect,
        [TROTH_DIALECT_MYSQL] = &mysql_dialect,
    };
    return (size_t)id < COUNT_OF(dialects) ? dialects[id] : NULL;
}
