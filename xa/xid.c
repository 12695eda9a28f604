#include "xa/xid.h"

#include "xa/base/base64.h"

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool xid_is_valid(const XID *xid)
{
    return xid != NULL && xid->formatID != -1 && xid->formatID >= INT32_MIN && xid->formatID <= UINT32_MAX &&
           xid->gtrid_length >= 1 && xid_fits(xid);
}

bool xid_fits(const XID *xid)
{
    return xid->gtrid_length >= 0 && xid->gtrid_length <= MAXGTRIDSIZE && xid->bqual_length >= 0 &&
           xid->bqual_length <= MAXBQUALSIZE;
}

bool xid_equal(const XID *a, const XID *b)
{
    return a->formatID == b->formatID && a->gtrid_length == b->gtrid_length &&
           a->bqual_length == b->bqual_length &&
           memcmp(a->data, b->data, (size_t)(a->gtrid_length + a->bqual_length)) == 0;
}

bool xid_set(XID *xid, long format, const void *gtrid, size_t gtrid_size, const void *bqual,
             size_t bqual_size)
{
    *xid = (XID){.formatID = format, .gtrid_length = (long)gtrid_size, .bqual_length = (long)bqual_size};
    if (!xid_fits(xid))
        return false;
    memcpy(xid->data, gtrid, gtrid_size);
    memcpy(xid->data + gtrid_size, bqual, bqual_size);
    return xid_is_valid(xid);
}

void xid_to_text(const XID *xid, char text[XID_TEXT_SIZE])
{
    char *at = text + snprintf(text, XID_TEXT_SIZE, "%ld_", xid->formatID);
    at = base64_encode(at, xid->data, (size_t)xid->gtrid_length);
    *at++ = '_';
    at = base64_encode(at, xid->data + xid->gtrid_length, (size_t)xid->bqual_length);
    *at = '\0';
}

bool xid_from_text(XID *xid, const char *text)
{
    return xid_parse(xid, text) && xid_is_valid(xid);
}

bool xid_parse(XID *xid, const char *text)
{
    char gtrid[MAXGTRIDSIZE];
    char bqual[MAXBQUALSIZE];
    char *after_format = NULL;
    long format = strtol(text, &after_format, 10);
    const char *at = after_format;
    if (*at++ != '_')
        return false;
    size_t gtrid_size = base64_decode(&at, gtrid, sizeof gtrid);
    if (*at++ != '_')
        return false;
    size_t bqual_size = base64_decode(&at, bqual, sizeof bqual);
    if (!xid_set(xid, format, gtrid, gtrid_size, bqual, bqual_size) && !xid_fits(xid))
        return false;

    char again[XID_TEXT_SIZE];
    xid_to_text(xid, again);
    return strcmp(again, text) == 0;
}

#define NAMED(code) [(code)-XAER_OUTSIDE] = #code /* XAER_OUTSIDE is the lowest. */

const char *xa_code_name(int code)
{
    static const char *const names[] = {
        NAMED(XA_RBROLLBACK), NAMED(XA_RBCOMMFAIL), NAMED(XA_RBDEADLOCK), NAMED(XA_RBINTEGRITY),
        NAMED(XA_RBOTHER),    NAMED(XA_RBPROTO),    NAMED(XA_RBTIMEOUT),  NAMED(XA_RBTRANSIENT),
        NAMED(XA_NOMIGRATE),  NAMED(XA_HEURHAZ),    NAMED(XA_HEURCOM),    NAMED(XA_HEURRB),
        NAMED(XA_HEURMIX),    NAMED(XA_RETRY),      NAMED(XA_RDONLY),     NAMED(XA_OK),
        NAMED(XAER_ASYNC),    NAMED(XAER_RMERR),    NAMED(XAER_NOTA),     NAMED(XAER_INVAL),
        NAMED(XAER_PROTO),    NAMED(XAER_RMFAIL),   NAMED(XAER_DUPID),    NAMED(XAER_OUTSIDE)};
    const char *name = code >= XAER_OUTSIDE && code <= XA_RBEND ? names[code - XAER_OUTSIDE] : NULL;
    return name != NULL ? name : "a code that XA does not define";
}
