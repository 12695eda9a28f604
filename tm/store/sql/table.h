/* table.h - the registry that is two tables in a PostgreSQL, MySQL or MariaDB resource. */
#ifndef TROTH_TM_STORE_SQL_TABLE_H
#define TROTH_TM_STORE_SQL_TABLE_H

#include "tm/store/shared/registry.h"

struct resource;

/* Touches no server. Fails for a resource that cannot hold the tables. */
struct registry *table_registry_create(struct resource *resource, struct fault *fault);
/* Add the statements of `set_up`, and the grants that an application needs, as a script for a person. */
void table_describe(const struct resource *resource, struct buffer *script);

#endif
