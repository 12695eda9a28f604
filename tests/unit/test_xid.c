/* XIDs and transaction ids outlive the program that made them, so their spelling is fixed. */
#include "tests/support/testing.h"
#include "tm/base/txid.h"
#include "xa/base/macros.h"
#include "xa/xid.h"

#include <stdlib.h>

static const struct gtrid known = {
    0x0807060504030201, {0x1817161514131211, 0x21}, 0x3231, .began_at = 0x44434241};
static const char known_bytes[] = "troth\x01"
                                  "\x01\x02\x03\x04\x05\x06\x07\x08\x11\x12\x13\x14\x15\x16\x17\x18"
                                  "\x21\0\0\0\0\0\0\0\x31\x32\0\0\0\0\0\0\x41\x42\x43\x44\0\0\0\0"
                                  "orders";

static void test_binary_xids_of_every_length_survive_as_text(void **state)
{
    (void)state;
    static const long formats[] = {0, 1, INT32_MAX, INT32_MIN};
    unsigned short seed[3] = {1, 2, 3};
    for (size_t gtrid_size = 1; gtrid_size <= MAXGTRIDSIZE; gtrid_size++) {
        for (size_t bqual_size = 0; bqual_size <= MAXBQUALSIZE; bqual_size++) {
            unsigned char bytes[XIDDATASIZE];
            char gid[XID_TEXT_SIZE];
            XID xid;
            XID parsed;
            for (size_t i = 0; i < sizeof bytes; i++)
                bytes[i] = (unsigned char)nrand48(seed);
            assert_true(xid_set(&xid, formats[(gtrid_size + bqual_size + 3) % 4], bytes, gtrid_size,
                                bytes + 64, bqual_size));

            xid_to_text(&xid, gid);

            assert_in_range(strlen(gid), 1, XID_TEXT_SIZE - 1);
            assert_true(xid_from_text(&parsed, gid));
            assert_memory_equal(&parsed, &xid, sizeof xid);
        }
    }
}

static void test_gid_is_spelled_as_pgjdbc_spells_it(void **state)
{
    (void)state;
    XID xid;
    char gid[XID_TEXT_SIZE];
    xid_set(&xid, 42, "gtrid", 5, "\xfb\xff\xfe\0", 4);
    xid_to_text(&xid, gid);
    assert_string_equal(gid, "42_Z3RyaWQ=_+//+AA==");
    xid_set(&xid, 0, "a", 1, "", 0);
    xid_to_text(&xid, gid);
    assert_string_equal(gid, "0_YQ==_");
}

static void test_gid_in_any_other_spelling_is_refused(void **state)
{
    (void)state;
    static const char *const gids[] = {"",
                                       "payroll",
                                       "1",
                                       "1_",
                                       "1_YQ==",
                                       "1__YQ==",
                                       "01_YQ==_",
                                       "+1_YQ==_",
                                       " 1_YQ==_",
                                       "_YQ==_",
                                       "1_YQ_",
                                       "1_YR==_",
                                       "1_YQ===_",
                                       "1_YQ==_YQ==_",
                                       "1_YQ==_ ",
                                       "-1_YQ==_",
                                       "99999999999999999999_YQ==_"};
    XID xid;
    for (size_t i = 0; i < COUNT_OF(gids); i++) {
        if (xid_from_text(&xid, gids[i]))
            fail_msg("accepted \"%s\"", gids[i]);
    }
    assert_false(xid_from_text(&xid, text("1_%088d_", 0)));
    assert_false(xid_from_text(&xid, text("1_YQ==_%088d", 0)));
}

static void test_lengths_out_of_range_are_refused(void **state)
{
    (void)state;
    const char bytes[XIDDATASIZE] = "";
    XID xid;
    assert_false(xid_set(&xid, 1, bytes, 0, bytes, 1));
    assert_false(xid_set(&xid, 1, bytes, 65, bytes, 1));
    assert_false(xid_set(&xid, 1, bytes, 1, bytes, 65));
    assert_false(xid_is_valid(NULL));
}

static void test_gtrid_keeps_its_stored_layout(void **state)
{
    (void)state;
    XID xid;
    struct gtrid decoded;
    char resource[TROTH_NAME_SIZE];

    gtrid_to_xid(&known, "orders", &xid);

    assert_int_equal(xid.formatID, 0x54525448);
    assert_int_equal(xid.gtrid_length, 46);
    assert_memory_equal(xid.data, known_bytes, sizeof known_bytes);
    assert_int_equal(gtrid_from_xid(&decoded, &xid), GTRID_CURRENT);
    assert_memory_equal(&decoded, &known, sizeof known);
    xid_resource(&xid, resource);
    assert_string_equal(resource, "orders");
}

static void test_every_length_of_label_fits_beside_the_longest_name(void **state)
{
    (void)state;
    const char *name = text("%040d", 0);
    for (size_t length = 1; length <= LONGEST_LABEL; length++) {
        struct gtrid gtrid = known;
        struct gtrid decoded;
        char resource[TROTH_NAME_SIZE];
        char gid[XID_TEXT_SIZE];
        XID xid;
        XID listed;
        gtrid.label = label_from_bytes("a:b:c:d:e:f:g:h:i:j:k:l:m:n:o:p:q:r:s:t:u", length);

        gtrid_to_xid(&gtrid, name, &xid);

        assert_int_equal(xid.data[5], 2);
        xid_to_text(&xid, gid);
        assert_true(xid_from_text(&listed, gid));
        listed.formatID = listed.gtrid_length = listed.bqual_length = -1;
        assert_true(xid_repair(&listed) && xid_equal(&listed, &xid));
        assert_int_equal(gtrid_from_xid(&decoded, &listed), GTRID_CURRENT);
        assert_int_equal(txid_compare(decoded.txid, known.txid), 0);
        assert_string_equal(decoded.label.text, gtrid.label.text);
        xid_resource(&listed, resource);
        assert_string_equal(resource, name);
    }
}

static void test_gtrid_of_a_newer_format_tells_only_its_application(void **state)
{
    (void)state;
    XID xid;
    struct gtrid decoded;
    gtrid_to_xid(&known, "orders", &xid);
    xid.data[5] = 3;

    assert_int_equal(gtrid_from_xid(&decoded, &xid), GTRID_NEWER);
    assert_int_equal(decoded.application, known.application);
    assert_int_equal(decoded.txid.owner, 0);
}

static void test_branch_is_ours_by_its_gtrid_and_not_its_format_id(void **state)
{
    (void)state;
    XID xid;
    struct gtrid decoded;
    xid_set(&xid, 1, known_bytes, 46, "", 0);
    assert_int_equal(gtrid_from_xid(&decoded, &xid), GTRID_CURRENT);
    xid_set(&xid, 0x54525448, known_bytes + 1, 46, "", 0);
    assert_int_equal(gtrid_from_xid(&decoded, &xid), GTRID_FOREIGN);
    xid_set(&xid, 0x54525448, known_bytes, 45, "", 0);
    assert_int_equal(gtrid_from_xid(&decoded, &xid), GTRID_FOREIGN);
}

static void test_bqual_too_long_for_a_name_names_no_resource(void **state)
{
    (void)state;
    XID xid;
    char resource[TROTH_NAME_SIZE];
    gtrid_to_xid(&known, text("%041d", 0), &xid);
    xid_resource(&xid, resource);
    assert_string_equal(resource, "");
}

static void test_txid_text_is_read_back_and_near_misses_are_refused(void **state)
{
    (void)state;
    static const char *const wrong[] = {NULL,
                                        "",
                                        "ab-7",
                                        "00000000000000ab",
                                        "00000000000000ab-",
                                        "00000000000000ab-07",
                                        "00000000000000ab--7",
                                        "00000000000000ab-7x",
                                        "00000000000000ab-18446744073709551616"};
    char id[TROTH_ID_SIZE];
    struct txid txid;
    txid_to_text((struct txid){0xab, UINT64_MAX}, id);
    assert_string_equal(id, "00000000000000ab-18446744073709551615");
    assert_true(txid_from_text(&txid, "00000000000000AB-7"));
    assert_int_equal(txid_compare(txid, (struct txid){0xab, 7}), 0);
    for (size_t i = 0; i < COUNT_OF(wrong); i++)
        assert_false(txid_from_text(&txid, wrong[i]));
}

static void test_name_hash_is_xxh3(void **state)
{
    (void)state;
    assert_int_equal(name_hash(""), 0x2d06800538d394c2);
    assert_int_equal(name_hash("abc"), 0x78af5f94892f3950);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_binary_xids_of_every_length_survive_as_text),
        cmocka_unit_test(test_gid_is_spelled_as_pgjdbc_spells_it),
        cmocka_unit_test(test_gid_in_any_other_spelling_is_refused),
        cmocka_unit_test(test_lengths_out_of_range_are_refused),
        cmocka_unit_test(test_gtrid_keeps_its_stored_layout),
        cmocka_unit_test(test_every_length_of_label_fits_beside_the_longest_name),
        cmocka_unit_test(test_gtrid_of_a_newer_format_tells_only_its_application),
        cmocka_unit_test(test_branch_is_ours_by_its_gtrid_and_not_its_format_id),
        cmocka_unit_test(test_bqual_too_long_for_a_name_names_no_resource),
        cmocka_unit_test(test_txid_text_is_read_back_and_near_misses_are_refused),
        cmocka_unit_test(test_name_hash_is_xxh3),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
