/* Memory runs out at one allocation after another, on every store, and no result is ever false. */
#include "tests/faults/allocator.h"
#include "tests/stores/stores.h"
#include "tests/support/victim.h"

#include <stdlib.h>

/* Trying all takes minutes. Most of the allocations for etcd are jansson's, in long runs that fail alike. */
static int stride_for(enum store store)
{
    int stride = store == IN_ETCD ? 11 : 1;
    return getenv("TROTH_TEST_THOROUGH") != NULL || store == IN_DIRECTORY ? stride : 13 * stride;
}

static void test_a_transfer_gives_its_true_result(void **state)
{
    struct bank *bank = *state;
    int moved = 0;
    EACH_STORE (store) {
        int nth = 1;
        store_use(bank, store);
        for (bool refused = true; refused; nth += stride_for(store)) {
            scratch_remove(text("%s/decisions", bank->directory)); /* So that each run is like the last. */
            allocator_refuse(nth);

            troth_result result = try_transfer(bank);

            refused = allocator_relent();
            assert_true_result(bank, result, &moved);
        }
        assert_true(nth > 20);
    }
}

/* What the calls that only look have told of one transaction. */
struct sight {
    const char *id;
    int prepared;
    int decisions;
};

static void see_transaction(void *context, const troth_transaction *transaction)
{
    struct sight *sight = context;
    for (size_t i = 0; strcmp(transaction->id, sight->id) == 0 && i < transaction->branch_count; i++)
        sight->prepared += transaction->branches[i].state == TROTH_BRANCH_PREPARED;
    assert_int_not_equal(transaction->decision, TROTH_OUTCOME_ROLLED_BACK);
}

static void see_record(void *context, const troth_record *record)
{
    struct sight *sight = context;
    sight->decisions += record->kind == TROTH_RECORD_DECISION && strcmp(record->id, sight->id) == 0;
}

static void see_detail(void *context, const troth_detail *detail)
{
    (void)context;
    assert_string_not_equal(detail->spelling, "");
}

static void look_at(const troth_config *config, const char *id)
{
    struct sight sight = {.id = id};
    troth_observer observer = {
        .context = &sight, .transaction = see_transaction, .detail = see_detail, .record = see_record};
    assert_int_not_equal(troth_inspect(config, &observer, NULL), TROTH_OK);
    assert_int_not_equal(troth_show(config, id, &observer, NULL), TROTH_EUSAGE);
    if (troth_dump(config, &observer, NULL) == TROTH_OK)
        assert_int_equal(sight.decisions, 1);
    assert_int_not_equal(troth_resolve(config, &(troth_resolution){.id = id}, NULL, NULL), TROTH_OK);
}

static void test_a_decided_transaction_is_never_overlooked_or_rolled_back(void **state)
{
    struct bank *bank = *state;
    for (enum store store = IN_DIRECTORY; store < STORE_COUNT; store += IN_ETCD) {
        struct victim victim = {.account = 1 + (int)store, .step = STEP_DECIDED};
        troth_config *config;
        store_use(bank, store);
        victim_kill(&victim);
        assert_result(troth_config_load(NULL, &config, &bank->err), TROTH_OK, &bank->err);

        for (int nth = 1, refused = true; refused; nth += stride_for(store)) {
            allocator_refuse(nth);
            look_at(config, victim.id);
            refused = allocator_relent();
        }

        assert_int_equal(prepared_count(), 2);
        troth_config_free(config);
        assert_eventually(bank_troth(bank, "recover") == 0 && prepared_count() == 0, HEALING_MS);
        assert_moved(victim.account, VICTIM_AMOUNT);
    }
}

static void test_a_batch_commits_whole_or_not_at_all(void **state)
{
    struct bank *bank = *state;
    int moved = 0;
    for (int nth = 1, refused = true; refused; nth++) {
        troth_batch *batch;
        bank_open(bank);
        allocator_refuse(nth);

        troth_result result = troth_batch_new(&batch, &bank->err);
        batch_add_transfer(batch, 1, 10);
        size_t read = troth_batch_add(batch, "orders", "SELECT $1::text", 1);
        troth_batch_text(batch, read, 1, "a value");
        result = result == TROTH_OK ? troth_batch_commit(bank->session, batch, NULL, &bank->err) : result;

        refused = allocator_relent();
        if (result == TROTH_OK)
            assert_string_equal(troth_batch_value(batch, read, 0, 0, NULL), "a value");
        troth_batch_free(batch);
        assert_true_result(bank, result, &moved);
    }
    assert_true(moved > 0);
}

static void test_setting_up_is_whole_or_fails(void **state)
{
    struct bank *bank = *state;
    troth_config *config;
    store_use(bank, IN_ORDERS);
    assert_result(troth_config_load(NULL, &config, &bank->err), TROTH_OK, &bank->err);
    for (int nth = 1, refused = true; refused; nth += stride_for(IN_ORDERS)) {
        char *sql = NULL;
        allocator_refuse(nth);

        troth_result described = troth_init_sql(config, &sql, NULL);
        troth_result created = troth_init(config, NULL);
        (void)troth_diagnose(config, NULL, NULL, NULL);

        refused = allocator_relent();
        assert_true(refused || (described == TROTH_OK && created == TROTH_OK));
        if (described == TROTH_OK)
            assert_contains(sql, "GRANT");
        free(sql);
    }
    troth_config_free(config);
    assert_eventually(bank_troth(bank, "recover") == 0 && prepared_count() == 0, HEALING_MS);
    assert_troth(bank, "doctor", 0, "Nothing needs attention");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        stores_test(test_a_transfer_gives_its_true_result),
        stores_test(test_a_decided_transaction_is_never_overlooked_or_rolled_back),
        stores_test(test_a_batch_commits_whole_or_not_at_all),
        stores_test(test_setting_up_is_whole_or_fails),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
