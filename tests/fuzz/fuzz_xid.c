/* Whatever a server lists as prepared is either refused, or names exactly the same branch again. */
#include "tests/fuzz/fuzz.h"
#include "tm/base/txid.h"
#include "xa/base/buffer.h"
#include "xa/xid.h"

#include <strings.h>

static void check_gtrid(const XID *xid)
{
    struct gtrid gtrid;
    char resource[TROTH_NAME_SIZE];
    XID again;
    xid_resource(xid, resource);
    assert(resource[0] == '\0' || name_is_valid(resource));
    if (gtrid_from_xid(&gtrid, xid) != GTRID_CURRENT)
        return;
    gtrid_to_xid(&gtrid, resource, &again);
    if (xid->data[5] ==
        1) { /* A label is not always read as it was written, since it must be safe to print. */
        assert(again.gtrid_length == xid->gtrid_length);
        assert(memcmp(again.data, xid->data, (size_t)(again.gtrid_length + again.bqual_length)) == 0);
    }
    struct gtrid reread;
    assert(gtrid_from_xid(&reread, &again) == GTRID_CURRENT && txid_compare(reread.txid, gtrid.txid) == 0);
    assert(strcmp(reread.label.text, gtrid.label.text) == 0);
}

static void check_text(const char *text)
{
    char again[XID_TEXT_SIZE];
    struct txid txid;
    XID xid;
    if (xid_from_text(&xid, text)) {
        assert(xid_is_valid(&xid));
        xid_to_text(&xid, again);
        assert(strcmp(again, text) == 0);
        check_gtrid(&xid);
    }
    if (txid_from_text(&txid, text)) {
        txid_to_text(txid, again);
        assert(strcasecmp(again, text) == 0);
    }
}

static void check_bytes(struct reader in)
{
    long format = (int32_t)reader_number(&in, 4);
    size_t gtrid_size = reader_number(&in, 1);
    const char *gtrid = reader_take(&in, gtrid_size);
    XID xid;
    XID again;
    if (in.failed || !xid_set(&xid, format, gtrid, gtrid_size, in.at, in.left) || !xid_is_valid(&xid))
        return;
    char text[XID_TEXT_SIZE];
    xid_to_text(&xid, text);
    assert(xid_from_text(&again, text) && xid_equal(&xid, &again));
    check_gtrid(&xid);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = input_as_text(data, size);
    check_text(text);
    free(text);
    check_bytes((struct reader){(const char *)data, size, false});
    return 0;
}
