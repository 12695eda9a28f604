/*
 * dialect.h - the tables, and whatever SQL about them differs between the servers.
 *
 * troth_entries holds every entry but the leases. A lease is SEAT_COUNT rows of troth_leases: a conditional
 * write share-locks one, and erasing the lease deletes them all, so it waits for every such write in flight.
 * With one row, concurrent writers would cost PostgreSQL a multixact each.
 */
#ifndef TROTH_TM_STORE_SQL_DIALECT_H
#define TROTH_TM_STORE_SQL_DIALECT_H

#include "xa/driver.h"

enum { SEAT_COUNT = 64 };

/* A list of statements ends in NULL. */
struct dialect {
    const char *driver_kind;
    bool numbers_parameters; /* As $1, in place of ?. */
    bool locks_past_range;   /* A DELETE also waits for the first row beyond its range. */
    bool records_origin;     /* See origin.h. */

    const char *creation_lock; /* Optional. Lets one creation run at a time. */
    const char *const *creation;
    const char *grants;
    /* A row of enum table_column for the entries, then one for the leases. */
    const char *find_tables;

    const char *const *settings;
    const char *limit_idling; /* End the session once it has been silent for PRESENCE_S. */
    const char *allow_idling;
    const char *attend;     /* Takes the owner, and gives 1 if this session now holds its presence lock. */
    const char *is_present; /* Gives 1 if another session holds that of entry.owner. */

    const char *share_lock;
    const char *delete_entries; /* These two are followed by WHERE. */
    const char *delete_seats;
    const char *overwriting;  /* Ends an INSERT into the entries. */
    const char *insert_seats; /* These two surround the rows, and leave alone those that exist. */
    const char *keeping_seats;
};

enum table_column {
    TABLE_NAME,        /* Qualified and quoted. */
    TABLE_INCARNATION, /* Differs for a table that was restored from a dump. */
    TABLE_IS_DURABLE,
};

/* NULL if such a resource cannot hold the tables. */
const struct dialect *dialect_of(const struct rm_driver *driver);

#endif
