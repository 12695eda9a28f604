/*
 * txid.h - how Troth names a transaction and its branches.
 *
 * The bqual is the resource's name. The gtrid, in format 1, is 46 bytes, with numbers little-endian:
 *
 *    0  "troth"
 *    5  format version (1 byte)
 *    6  hash of the application's name (8); every later format keeps these first 14 bytes
 *   14  owner: the random id of one open manager (8)
 *   22  sequence number within the owner (8)
 *   30  watermark: what the decision store needs to recognise itself (8)
 *   38  when the transaction began, in Unix seconds (8)
 *
 * Format 2 is for a transaction that has a label. The label's first 18 bytes follow, padded with NULs, so the
 * gtrid has all 64 bytes that XA allows. Any more follow the resource's name in the bqual, after a colon.
 *
 * Servers do not keep formatID apart reliably, so it takes no part in telling whose a branch is.
 */
#ifndef TROTH_TM_BASE_TXID_H
#define TROTH_TM_BASE_TXID_H

#include "tm/base/label.h"

#include <xa.h>

/* The bqual of a decision table's own writes, which commit in one phase. No resource can have this name. */
#define STORE_BQUAL "troth store"

struct txid {
    uint64_t owner;
    uint64_t sequence;
};

struct gtrid {
    uint64_t application;
    struct txid txid;
    uint64_t watermark;
    int64_t began_at;
    struct label label;
};

enum gtrid_format { GTRID_FOREIGN, GTRID_CURRENT, GTRID_NEWER /* Only `application` is read. */ };

void gtrid_to_xid(const struct gtrid *gtrid, const char *resource, XID *xid);
enum gtrid_format gtrid_from_xid(struct gtrid *gtrid, const XID *xid);
/* Rebuild one of our XIDs from its data alone, as Berkeley DB lists it after a crash. False if not ours. */
bool xid_repair(XID *xid);
/* The resource that one of our branches was started on, or "" if its bqual is not a name. */
void xid_resource(const XID *xid, char name[TROTH_NAME_SIZE]);

bool name_is_valid(const char *text); /* As an application's or a resource's. */
/* Stored formats keep these values, so the function must never change. */
uint64_t name_hash(const char *name);

int txid_compare(struct txid a, struct txid b);
void txid_to_text(struct txid txid, char text[TROTH_ID_SIZE]);
bool txid_from_text(struct txid *txid, const char *text);

#endif
