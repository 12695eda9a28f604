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

enum { FORMAT_ID = 0x54525448, VERSION_AT = 5, FIELDS_AT = 6, LABEL_AT = 46 };
enum { VERSION_PLAIN = 1, VERSION_LABELLED = 2 };
enum { LABEL_HEAD_SIZE = MAXGTRIDSIZE - LABEL_AT, LABEL_TAIL_MARK = ':' };

_Static_assert(TROTH_NAME_SIZE + LONGEST_LABEL - LABEL_HEAD_SIZE <= MAXBQUALSIZE, "every label must fit");

static const char magic[VERSION_AT] = {'t', 'r', 'o', 't', 'h'};

static long gtrid_size(char version)
{
    return version == VERSION_LABELLED ? MAXGTRIDSIZE : LABEL_AT;
}

void gtrid_to_xid(const struct gtrid *gtrid, const char *resource, XID *xid)
{
    const uint64_t fields[] = {gtrid->application, gtrid->txid.owner, gtrid->txid.sequence, gtrid->watermark,
                               (uint64_t)gtrid->began_at};
    const char *label = gtrid->label.text;
    char bytes[MAXGTRIDSIZE] = {0};
    memcpy(bytes, magic, sizeof magic);
    bytes[VERSION_AT] = label[0] == '\0' ? VERSION_PLAIN : VERSION_LABELLED;
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        number_store(bytes + FIELDS_AT + 8 * i, fields[i], 8);
    size_t head_size = strnlen(label, LABEL_HEAD_SIZE);
    memcpy(bytes + LABEL_AT, label, head_size);
    char bqual[MAXBQUALSIZE + 1];
    if (label[head_size] != '\0') {
        (void)snprintf(bqual, sizeof bqual, "%s%c%s", resource, LABEL_TAIL_MARK, label + head_size);
        resource = bqual;
    }
    xid_set(xid, FORMAT_ID, bytes, (size_t)gtrid_size(bytes[VERSION_AT]), resource, strlen(resource));
}

/* How much of the bqual is the resource's name. */
static size_t name_length(const XID *xid)
{
    const char *bqual = xid->data + xid->gtrid_length;
    const char *mark = memchr(bqual, LABEL_TAIL_MARK, (size_t)xid->bqual_length);
    bool has_tail =
        mark != NULL && xid->gtrid_length == MAXGTRIDSIZE && memcmp(xid->data, magic, sizeof magic) == 0;
    return (size_t)(has_tail ? mark - bqual : xid->bqual_length);
}

static struct label label_of(const XID *xid)
{
    char bytes[LABEL_HEAD_SIZE + MAXBQUALSIZE];
    size_t tail_at = LESSER(name_length(xid) + 1, (size_t)xid->bqual_length);
    size_t tail_size = (size_t)xid->bqual_length - tail_at;
    memcpy(bytes, xid->data + LABEL_AT, LABEL_HEAD_SIZE);
    memcpy(bytes + LABEL_HEAD_SIZE, xid->data + MAXGTRIDSIZE + tail_at, tail_size);
    return label_from_bytes(bytes, LABEL_HEAD_SIZE + tail_size);
}

enum gtrid_format gtrid_from_xid(struct gtrid *gtrid, const XID *xid)
{
    *gtrid = (struct gtrid){0};
    if (xid->gtrid_length < FIELDS_AT + 8 || memcmp(xid->data, magic, sizeof magic) != 0)
        return GTRID_FOREIGN;
    struct reader fields = {xid->data + FIELDS_AT, (size_t)xid->gtrid_length - FIELDS_AT, false};
    gtrid->application = reader_number(&fields, 8);
    char version = xid->data[VERSION_AT];
    if ((unsigned char)version > VERSION_LABELLED)
        return GTRID_NEWER;
    if (version == 0 || xid->gtrid_length != gtrid_size(version))
        return GTRID_FOREIGN;
    gtrid->txid.owner = reader_number(&fields, 8);
    gtrid->txid.sequence = reader_number(&fields, 8);
    gtrid->watermark = reader_number(&fields, 8);
    gtrid->began_at = (int64_t)reader_number(&fields, 8);
    if (version == VERSION_LABELLED)
        gtrid->label = label_of(xid);
    return GTRID_CURRENT;
}

bool xid_repair(XID *xid)
{
    struct gtrid gtrid;
    xid->formatID = FORMAT_ID;
    xid->gtrid_length = gtrid_size(xid->data[VERSION_AT]);
    xid->bqual_length = (long)strnlen(xid->data + xid->gtrid_length, MAXBQUALSIZE);
    return gtrid_from_xid(&gtrid, xid) == GTRID_CURRENT;
}

bool name_is_valid(const char *text)
{
    size_t length = strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.");
    return length > 0 && length < TROTH_NAME_SIZE && text[length] == '\0';
}

void xid_resource(const XID *xid, char name[TROTH_NAME_SIZE])
{
    size_t length = name_length(xid);
    (void)snprintf(name, TROTH_NAME_SIZE, "%.*s", (int)length, xid->data + xid->gtrid_length);
    if (strlen(name) != length || !name_is_valid(name))
        name[0] = '\0';
}

uint64_t name_hash(const char *name)
{
    return XXH3_64bits(name, strlen(name));
}

int txid_compare(struct txid a, struct txid b)
{
    return a.owner != b.owner ? COMPARE(a.owner, b.owner) : COMPARE(a.sequence, b.sequence);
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
