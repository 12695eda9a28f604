/* xid.h - XIDs as the standard defines them, whoever made them. */
#ifndef TROTH_XA_XID_H
#define TROTH_XA_XID_H

#include <stdbool.h>
#include <stddef.h>
#include <xa.h>

enum { XID_TEXT_SIZE = 200 }; /* PostgreSQL's limit for a gid, terminator included. */

/* Every resource can store this XID and give it back unchanged. An empty bqual is allowed. */
bool xid_is_valid(const XID *xid);
/* Neither part is too long, although XA may not allow the XID. */
bool xid_fits(const XID *xid);
bool xid_equal(const XID *a, const XID *b);

/* Fill `xid`, zeroing its padding. False if it is not valid, and then it has its data only if it fits. */
bool xid_set(XID *xid, long format, const void *gtrid, size_t gtrid_size, const void *bqual,
             size_t bqual_size);

/* FORMAT_GTRID_BQUAL with both parts in base64: how pgjdbc and psycopg spell a gid. */
void xid_to_text(const XID *xid, char text[XID_TEXT_SIZE]);
/* Accepts exactly what xid_to_text writes, so a parsed gid always names the same branch again. */
bool xid_from_text(XID *xid, const char *text);
/* The same for any XID that fits. */
bool xid_parse(XID *xid, const char *text);

/* Such as "XAER_NOTA". */
const char *xa_code_name(int code);

#endif
