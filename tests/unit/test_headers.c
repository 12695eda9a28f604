/* Programs and switches compiled against another vendor's xa.h or tx.h rely on each of these numbers. */
#include "tests/support/testing.h"

#include <tx.h>
#include <xa.h>

#define IN_SWITCH(field) offsetof(struct xa_switch_t, field)

static size_t entry_offset(size_t index)
{
    return 32 + 2 * sizeof(long) + index * sizeof(int (*)(void));
}

static void test_limits_are_the_standards(void **state)
{
    (void)state;
    assert_int_equal(XIDDATASIZE, 128);
    assert_int_equal(MAXGTRIDSIZE, 64);
    assert_int_equal(MAXBQUALSIZE, 64);
    assert_int_equal(RMNAMESZ, 32);
    assert_int_equal(MAXINFOSIZE, 256);
    assert_int_equal(TX_H_VERSION, 0);
}

static void test_xa_flags_are_the_standards(void **state)
{
    (void)state;
    assert_int_equal(TMNOFLAGS, 0);
    assert_int_equal(TMREGISTER, 1);
    assert_int_equal(TMNOMIGRATE, 2);
    assert_int_equal(TMUSEASYNC, 4);
    assert_int_equal(TMASYNC, 1UL << 31);
    assert_int_equal(TMONEPHASE, 1UL << 30);
    assert_int_equal(TMFAIL, 1UL << 29);
    assert_int_equal(TMNOWAIT, 1UL << 28);
    assert_int_equal(TMRESUME, 1UL << 27);
    assert_int_equal(TMSUCCESS, 1UL << 26);
    assert_int_equal(TMSUSPEND, 1UL << 25);
    assert_int_equal(TMSTARTRSCAN, 1UL << 24);
    assert_int_equal(TMENDRSCAN, 1UL << 23);
    assert_int_equal(TMMULTIPLE, 1UL << 22);
    assert_int_equal(TMJOIN, 1UL << 21);
    assert_int_equal(TMMIGRATE, 1UL << 20);
}

static void test_xa_results_are_the_standards(void **state)
{
    (void)state;
    assert_int_equal(XA_RBBASE, 100);
    assert_int_equal(XA_RBROLLBACK, 100);
    assert_int_equal(XA_RBCOMMFAIL, 101);
    assert_int_equal(XA_RBDEADLOCK, 102);
    assert_int_equal(XA_RBINTEGRITY, 103);
    assert_int_equal(XA_RBOTHER, 104);
    assert_int_equal(XA_RBPROTO, 105);
    assert_int_equal(XA_RBTIMEOUT, 106);
    assert_int_equal(XA_RBTRANSIENT, 107);
    assert_int_equal(XA_RBEND, 107);
    assert_int_equal(XA_NOMIGRATE, 9);
    assert_int_equal(XA_HEURHAZ, 8);
    assert_int_equal(XA_HEURCOM, 7);
    assert_int_equal(XA_HEURRB, 6);
    assert_int_equal(XA_HEURMIX, 5);
    assert_int_equal(XA_RETRY, 4);
    assert_int_equal(XA_RDONLY, 3);
    assert_int_equal(XA_OK, 0);
    assert_int_equal(XAER_ASYNC, -2);
    assert_int_equal(XAER_RMERR, -3);
    assert_int_equal(XAER_NOTA, -4);
    assert_int_equal(XAER_INVAL, -5);
    assert_int_equal(XAER_PROTO, -6);
    assert_int_equal(XAER_RMFAIL, -7);
    assert_int_equal(XAER_DUPID, -8);
    assert_int_equal(XAER_OUTSIDE, -9);
}

static void test_registration_results_are_the_standards(void **state)
{
    (void)state;
    assert_int_equal(TM_JOIN, 2);
    assert_int_equal(TM_RESUME, 1);
    assert_int_equal(TM_OK, 0);
    assert_int_equal(TMER_TMERR, -1);
    assert_int_equal(TMER_INVAL, -2);
    assert_int_equal(TMER_PROTO, -3);
}

static void test_tx_results_are_the_standards(void **state)
{
    (void)state;
    assert_int_equal(TX_NOT_SUPPORTED, 1);
    assert_int_equal(TX_OK, 0);
    assert_int_equal(TX_OUTSIDE, -1);
    assert_int_equal(TX_ROLLBACK, -2);
    assert_int_equal(TX_MIXED, -3);
    assert_int_equal(TX_HAZARD, -4);
    assert_int_equal(TX_PROTOCOL_ERROR, -5);
    assert_int_equal(TX_ERROR, -6);
    assert_int_equal(TX_FAIL, -7);
    assert_int_equal(TX_EINVAL, -8);
    assert_int_equal(TX_COMMITTED, -9);
    assert_int_equal(TX_NO_BEGIN, -100);
    assert_int_equal(TX_ROLLBACK_NO_BEGIN, -102);
    assert_int_equal(TX_MIXED_NO_BEGIN, -103);
    assert_int_equal(TX_HAZARD_NO_BEGIN, -104);
    assert_int_equal(TX_COMMITTED_NO_BEGIN, -109);
}

static void test_tx_settings_are_the_standards(void **state)
{
    (void)state;
    assert_int_equal(TX_COMMIT_COMPLETED, 0);
    assert_int_equal(TX_COMMIT_DECISION_LOGGED, 1);
    assert_int_equal(TX_UNCHAINED, 0);
    assert_int_equal(TX_CHAINED, 1);
    assert_int_equal(TX_ACTIVE, 0);
    assert_int_equal(TX_TIMEOUT_ROLLBACK_ONLY, 1);
    assert_int_equal(TX_ROLLBACK_ONLY, 2);
}

static void test_xid_has_the_standard_layout(void **state)
{
    (void)state;
    assert_int_equal(offsetof(XID, formatID), 0);
    assert_int_equal(offsetof(XID, gtrid_length), sizeof(long));
    assert_int_equal(offsetof(XID, bqual_length), 2 * sizeof(long));
    assert_int_equal(offsetof(XID, data), 3 * sizeof(long));
    assert_int_equal(sizeof(XID), 3 * sizeof(long) + 128);
}

static void test_txinfo_has_the_standard_layout(void **state)
{
    (void)state;
    assert_int_equal(offsetof(TXINFO, xid), 0);
    assert_int_equal(offsetof(TXINFO, when_return), sizeof(XID));
    assert_int_equal(offsetof(TXINFO, transaction_control), sizeof(XID) + sizeof(long));
    assert_int_equal(offsetof(TXINFO, transaction_timeout), sizeof(XID) + 2 * sizeof(long));
    assert_int_equal(offsetof(TXINFO, transaction_state), sizeof(XID) + 3 * sizeof(long));
    assert_int_equal(sizeof(TXINFO), sizeof(XID) + 4 * sizeof(long));
}

static void test_switch_has_the_standard_layout(void **state)
{
    (void)state;
    assert_int_equal(IN_SWITCH(name), 0);
    assert_int_equal(IN_SWITCH(flags), 32);
    assert_int_equal(IN_SWITCH(version), 32 + sizeof(long));
    assert_int_equal(IN_SWITCH(xa_open_entry), entry_offset(0));
    assert_int_equal(IN_SWITCH(xa_close_entry), entry_offset(1));
    assert_int_equal(IN_SWITCH(xa_start_entry), entry_offset(2));
    assert_int_equal(IN_SWITCH(xa_end_entry), entry_offset(3));
    assert_int_equal(IN_SWITCH(xa_rollback_entry), entry_offset(4));
    assert_int_equal(IN_SWITCH(xa_prepare_entry), entry_offset(5));
    assert_int_equal(IN_SWITCH(xa_commit_entry), entry_offset(6));
    assert_int_equal(IN_SWITCH(xa_recover_entry), entry_offset(7));
    assert_int_equal(IN_SWITCH(xa_forget_entry), entry_offset(8));
    assert_int_equal(IN_SWITCH(xa_complete_entry), entry_offset(9));
    assert_int_equal(sizeof(struct xa_switch_t), entry_offset(10));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_limits_are_the_standards),
        cmocka_unit_test(test_xa_flags_are_the_standards),
        cmocka_unit_test(test_xa_results_are_the_standards),
        cmocka_unit_test(test_registration_results_are_the_standards),
        cmocka_unit_test(test_tx_results_are_the_standards),
        cmocka_unit_test(test_tx_settings_are_the_standards),
        cmocka_unit_test(test_xid_has_the_standard_layout),
        cmocka_unit_test(test_txinfo_has_the_standard_layout),
        cmocka_unit_test(test_switch_has_the_standard_layout),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
