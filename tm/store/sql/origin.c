#include "tm/store/sql/origin.h"

#include "tm/store/shared/registry.h"

#define SEAL "1234567" /* It is printed as 1234570. */
#define OF_FORMAT_ROW "kind = %d AND owner = 0 AND serial = 0"

/*
 * Where the table lacks the columns, their names resolve to the outer query's. A server that printed the seal
 * exactly would dump it exactly, so there it counts as broken.
 */
void origin_ask(struct db *db)
{
    db_addf(db, TROTH_ANY_ROWS,
            "SELECT seal, SUBSTRING_INDEX(origin, '/', 1), SUBSTRING_INDEX(origin, '/', -1) FROM (SELECT"
            " (SELECT CASE WHEN seal = -1 THEN %d WHEN seal = " SEAL " AND CONCAT(seal) + 0 <> " SEAL
            " THEN %d ELSE %d END FROM troth_entries WHERE " OF_FORMAT_ROW ") seal,"
            " (SELECT origin FROM troth_entries WHERE " OF_FORMAT_ROW ") origin"
            " FROM (SELECT -1 seal, NULL origin) absent) found",
            SEAL_NO_COLUMNS, SEAL_WHOLE, SEAL_BROKEN, ENTRY_FORMAT, ENTRY_FORMAT);
}

void origin_seal(struct db *db, const struct origin *origin)
{
    db_addf(db, TROTH_ANY_ROWS,
            "UPDATE troth_entries SET origin = '%s/%s', seal = " SEAL " WHERE " OF_FORMAT_ROW
            " AND NOT seal <=> " SEAL,
            origin->entries, origin->leases, ENTRY_FORMAT);
}

/* The defaults fill the format row in the same step, so no crash and no reader finds it unsealed. */
void origin_add_columns(struct db *db, const struct origin *origin)
{
    db_addf(db, TROTH_ANY_ROWS,
            "ALTER TABLE troth_entries ADD " ORIGIN_COLUMN " DEFAULT '%s/%s', ADD " SEAL_COLUMN
            " DEFAULT " SEAL,
            origin->entries, origin->leases);
    db_add(db, TROTH_ANY_ROWS,
           "ALTER TABLE troth_entries ALTER origin SET DEFAULT NULL, ALTER seal SET DEFAULT NULL");
}
