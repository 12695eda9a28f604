#include "tm/base/txid.h"

#include "xa/base/buffer.h"
#include "xa/base/macros.h"
#include "xa/xid.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <xxhash.h>

enum { FORMAT_ID = 0x54525448, VERSION_AT = 5, FIELDS_AT = 6, GTRID_VERSION = 1, GTRID_SIZE = 46 };

static const char magic[VERSION_AT] = {'t', 'r', 'o', 't', 'h'};

void gtrid_to_xid(const struct gtrid *gtrid, const char *resource, XID *xid)
{
    const uint64_t fields[] = {gtrid->application, gtrid->txid.owner, gtrid->txid.sequence, gtrid->watermark,
                               (uint64_t)gtrid->began_at};
    char bytes[GTRID_SIZE];
    memcpy(bytes, magic, sizeof magic);
    bytes[VERSION_AT] = GTRID_VERSION;
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        number_store(bytes + FIELDS_AT + 8 * i, fields[i], 8);
    xid_set(xid, FORMAT_ID, bytes, sizeof bytes, resource, strlen(resource));
}

enum gtrid_format gtrid_from_xid(struct gtrid *gtrid, const XID *xid)
{
    *gtrid = (struct gtrid){0};
    if (xid->gtrid_length < FIELDS_AT + 8 || memcmp(xid->data, magic, sizeof magic) != 0)
        return GTRID_FOREIGN;
    struct reader fields = {xid->data + FIELDS_AT, (size_t)xid->gtrid_length - FIELDS_AT, false};
    gtrid->application = reader_number(&fields, 8);
    if ((unsigned char)xid->data[VERSION_AT] > GTRID_VERSION)
        return GTRID_NEWER;
    if (xid->data[VERSION_AT] != GTRID_VERSION || xid->gtrid_length != GTRID_SIZE)
        return GTRID_FOREIGN;
    gtrid->txid.owner = reader_number(&fields, 8);
    gtrid->txid.sequence = reader_number(&fields, 8);
    gtrid->watermark = reader_number(&fields, 8);
    gtrid->began_at = (int64_t)reader_number(&fields, 8);
    return GTRID_CURRENT;
}

bool xid_repair(XID *xid)
{
    struct gtrid gtrid;
    xid->formatID = FORMAT_ID;
    xid->gtrid_length = GTRID_SIZE;
    xid->bqual_length = (long)strnlen(xid->data + GTRID_SIZE, MAXBQUALSIZE);
    return gtrid_from_xid(&gtrid, xid) == GTRID_CURRENT;
}

bool name_is_valid(const char *text)
{
    size_t length = strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.");
    return length > 0 && length < TROTH_NAME_SIZE && text[length] == '\0';
}

void xid_resource(const XID *xid, char name[TROTH_NAME_SIZE])
{
    (void)snprintf(name, TROTH_NAME_SIZE, "%.*s", (int)xid->bqual_length, xid->data + xid->gtrid_length);
    if (strlen(name) != (size_t)xid->bqual_length || !name_is_valid(name))
        name[0] = '\0';
}

uint64_t name_hash(const char *name)
{
    return XXH3_64bits(name, strlen(name));
}

int txid_compare(struct txid a, struct txid b)
{
    if (a.owner != b.owner)
        return a.owner < b.owner ? -1 : 1;
    return (a.sequence > b.sequence) - (a.sequence < b.sequence);
}

void txid_to_text(struct txid txid, char text[TROTH_ID_SIZE])
{
    (void)snprintf(text, TROTH_ID_SIZE, "%016" PRIx64 "-%" PRIu64, txid.owner, txid.sequence);
}

bool txid_from_text(struct txid *txid, const char *text)
{
    char again[TROTH_ID_SIZE];
    char *end = NULL;
    if (text == NULL)
        return false;
    txid->owner = strtoull(text, &end, 16);
    txid->sequence = *end == '-' ? strtoull(end + 1, NULL, 10) : 0;
    txid_to_text(*txid, again);
    return strcasecmp(again, text) == 0;
}
