/* The C++ header, and a libpqxx program that CMake builds against an installation. */
#include <troth/mysql.h>
#include <troth/pq.h>
#include <troth/troth.hpp>

extern "C" {
#include "tests/support/bank.h"
}

using namespace std::chrono_literals;

namespace
{

template <class Exception, class Action> Exception thrown_by(Action action)
{
    try {
        action();
    } catch (const Exception &thrown) {
        return thrown;
    }
    fail_msg("nothing was thrown");
    abort();
}

troth::batch transfer_of(int account, int amount)
{
    troth::batch batch;
    batch.add("orders", "UPDATE accounts SET balance = balance - $1 WHERE id = $2", 1, amount, account);
    batch.add("billing", "UPDATE accounts SET balance = balance + ? WHERE id = ?", 1, amount, account);
    return batch;
}

void test_a_transaction_rolls_back_unless_committed(void ** /* state */)
{
    troth::manager manager;
    troth::session session = manager.borrow(1s);
    {
        troth::transaction dropped(session);
        assert_true(session_transfer(session, 1, 10));
    }
    assert_true(is_unlocked(ORDERS, 1) && is_unlocked(BILLING, 1));

    std::optional<troth::transaction> first(std::in_place, session);
    assert_true(session_transfer(session, 1, 5));
    first->commit();
    troth::transaction second(session);
    assert_true(session_transfer(session, 1, 2));
    thrown_by<std::logic_error>([&] { first->commit(); });
    first.reset(); /* It must leave the second alone. */
    second.commit();

    assert_moved(1, 7);
}

void test_a_failure_is_thrown_with_its_details(void ** /* state */)
{
    troth::manager manager;
    troth::session session(manager);
    troth::batch batch = transfer_of(ACCOUNT_COUNT + 1, 10);

    auto failure = thrown_by<troth::error>([&] { session.commit(batch); });

    assert_int_equal(failure.details.code, TROTH_ROLLED_BACK);
    assert_contains(failure.what(), "row count");
    assert_int_equal(thrown_by<troth::error>([] { troth::manager missing("no-such.ini"); }).details.code,
                     TROTH_ECONFIG);
}

void test_run_repeats_after_a_conflict_and_passes_on_any_other_exception(void ** /* state */)
{
    troth::manager manager;
    troth::session session(manager);
    troth::batch batch = transfer_of(1, 10);
    int tries = 0;

    int last = session.run([&] {
        session.execute(batch);
        if (++tries == 1 && !session_run(session, ORDERS, "DO $$ BEGIN RAISE serialization_failure; END $$"))
            throw std::runtime_error("as a client library would");
        return tries;
    });
    thrown_by<std::out_of_range>([&] {
        session.run([&] {
            tries++;
            session.commit(batch); /* Inside run(), this must not commit yet. */
            throw std::out_of_range("the application's own");
        });
    });

    assert_int_equal(last, 2);
    assert_int_equal(tries, 3);
    assert_moved(1, 10);
}

void test_each_kind_of_value_is_bound_exactly(void ** /* state */)
{
    troth::manager manager;
    troth::session session(manager);
    const char *const selects[] = {
        "SELECT $1, $2, $3::text, $4::text, $5, $6, $7::text, $8, $9::boolean::int",
        "SELECT ?, ?, ?, ?, ?, ?, ?, ?, ?"};
    const std::optional<std::string_view> expected[] = {
        "-9223372036854775808",      "18446744073709551615", "it's", "ab", "-12.50",
        std::string_view("a\0b", 3), std::nullopt,           "7",    "1"};
    for (enum server server : {ORDERS, BILLING}) {
        troth::batch batch;
        batch.add(server_name(server), selects[server], 1, INT64_MIN, UINT64_MAX, "it's",
                  std::string_view("abc", 2), troth::decimal{"-12.50"}, troth::binary{"a\0b", 3}, nullptr,
                  std::optional(7), true);

        session.commit(batch);

        for (size_t i = 0; i < std::size(expected); i++)
            assert_true(batch.value(0, 0, i) == expected[i]);
        thrown_by<std::invalid_argument>([&] { batch.bind(0, std::string("a\0b", 3)); });
    }
}

void test_a_library_that_begins_and_commits_by_itself_leaves_no_half_write(void **state)
{
    auto *bank = static_cast<struct bank *>(*state);
    bank_begin_transfer(bank, 1);
    PGconn *orders = troth_pq(bank->session, "orders");

    (void)pq_run(orders, "BEGIN"); /* These are what pqxx::work sends. */
    assert_false(pq_run(orders, "COMMIT"));

    assert_commit(bank, TROTH_ROLLED_BACK);
    assert_contains(bank->err.message, "pqxx::nontransaction");
    assert_moved(1, 0);
}

/* The libraries are linked in rather than installed, since libtool would first relink each of them. */
void install_in(struct bank *bank)
{
    bank_run(bank, text("make -s -C '%s' prefix=\"$PWD/usr\" install-trothHEADERS install-xopenHEADERS "
                        "install-pkgconfigDATA install-cmakeDATA install-dist_cmakeDATA && "
                        "sed -i \"s|^prefix=.*|prefix=$PWD/usr|\" usr/lib/pkgconfig/*.pc && ln -s "
                        "'%s'/.libs/libtroth*.so* usr/lib",
                        BUILD_DIRECTORY, BUILD_DIRECTORY));
}

void test_cmake_finds_troth_and_libpqxx_works_on_its_handle(void **state)
{
    auto *bank = static_cast<struct bank *>(*state);
    install_in(bank);

    bank_run(bank, text("cmake -S '%s/examples' -B built -DCMAKE_PREFIX_PATH=\"$PWD/usr\" "
                        "-DCMAKE_EXE_LINKER_FLAGS='%s' && make -C built",
                        SOURCE_DIRECTORY, BUILD_FLAGS));

    bank_run(bank, "built/transfer_pqxx 25");
    assert_contains(bank->shell.output, "moved 25, leaving 975");
    server_run(BILLING, "ALTER TABLE accounts ADD CHECK (balance <= 1025)");
    assert_false(bank_try(bank, "built/transfer_pqxx 25"));
    assert_int_equal(bank->shell.status, 1);
    assert_moved(1, 25);
}

} // namespace

int main()
{
    const struct CMUnitTest tests[] = {
        bank_test(test_a_transaction_rolls_back_unless_committed),
        bank_test(test_a_failure_is_thrown_with_its_details),
        bank_test(test_run_repeats_after_a_conflict_and_passes_on_any_other_exception),
        bank_test(test_each_kind_of_value_is_bound_exactly),
        bank_test(test_a_library_that_begins_and_commits_by_itself_leaves_no_half_write),
        bank_test(test_cmake_finds_troth_and_libpqxx_works_on_its_handle),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
