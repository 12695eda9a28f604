/* C++ exceptions, cancellations and pthread_exit(), wherever they can meet Troth. */
#include <atomic>
#include <functional>
#include <libpq-fe.h>
#include <mysql.h>
#include <pthread.h>
#include <stdexcept>
#include <string>
#include <thread>
#include <troth/patterns.h>
#include <tx.h>
#include <unistd.h>

extern "C" {
#include "tests/messages/broker.h"
#include "tests/support/bank.h"
#include "tests/support/intercept.h"
}

namespace
{

enum { PATIENCE_MS = 15000 };
const char *const DEBIT = "UPDATE accounts SET balance = balance - 10 WHERE id = 1";

/* A thread that can be cancelled. cmocka's assertions belong on the main one. */
class Worker
{
  public:
    explicit Worker(std::function<void()> work) : body(std::move(work))
    {
        assert_int_equal(pthread_create(&id, nullptr, run, this), 0);
    }

    void *join()
    {
        void *result = nullptr;
        assert_eventually(pthread_tryjoin_np(id, &result) == 0, PATIENCE_MS);
        return result;
    }

    void cancel()
    {
        pthread_cancel(id);
        assert_ptr_equal(join(), PTHREAD_CANCELED);
    }

  private:
    static void *run(void *worker)
    {
        static_cast<Worker *>(worker)->body();
        return nullptr;
    }

    std::function<void()> body;
    pthread_t id{};
};

bool throws(const std::function<void()> &call)
{
    try {
        call();
    } catch (const std::runtime_error &) {
        return true;
    }
    return false;
}

std::atomic<bool> is_inside;

[[noreturn]] void throw_up()
{
    throw std::runtime_error("on purpose");
}

[[noreturn]] void wait_for_cancellation()
{
    for (is_inside = true;;)
        pause();
}

[[noreturn]] void exit_thread()
{
    pthread_exit(&is_inside);
}

void (*interrupt)();

void debit_and_interrupt(troth_session *session)
{
    if (session_run(session, ORDERS, DEBIT) && session_run(session, BILLING, DEBIT))
        interrupt();
}

/* The session's next request is a transaction of its own, and nothing of the last one is left. */
void assert_starts_afresh(struct bank *bank)
{
    troth_batch *batch;
    assert_false(troth_in_transaction(bank->session));
    assert_ok(troth_batch_new(&batch, &bank->err));
    batch_add_transfer(batch, 2, 1);
    assert_ok(troth_batch_commit(bank->session, batch, nullptr, &bank->err));
    troth_batch_free(batch);
    assert_eventually(is_unlocked(ORDERS, 1) && is_unlocked(BILLING, 1), PATIENCE_MS);
    assert_moved(1, 0);
}

/* `call` must reach debit_and_interrupt(). */
void assert_survives_each_way(struct bank *bank, const std::function<void()> &call)
{
    interrupt = throw_up;
    assert_true(throws(call));
    assert_starts_afresh(bank);

    interrupt = wait_for_cancellation;
    is_inside = false;
    Worker waiting(call);
    assert_eventually(is_inside, PATIENCE_MS);
    waiting.cancel();
    assert_starts_afresh(bank);

    interrupt = exit_thread;
    assert_ptr_equal(Worker(call).join(), &is_inside);
    assert_starts_afresh(bank);
}

bool interrupted_work(troth_session *session, void *)
{
    debit_and_interrupt(session);
    return true;
}

void test_work_that_is_interrupted_is_rolled_back(void **state)
{
    auto *bank = static_cast<struct bank *>(*state);
    bank_open(bank);
    assert_survives_each_way(bank,
                             [&] { troth_run(bank->session, nullptr, interrupted_work, nullptr, nullptr); });
}

void test_an_exception_keeps_the_connections(void **state)
{
    auto *bank = static_cast<struct bank *>(*state);
    bank_open(bank);
    int backend = PQbackendPID(troth_pq(bank->session, "orders"));
    interrupt = throw_up;
    assert_true(throws([&] { troth_run(bank->session, nullptr, interrupted_work, nullptr, nullptr); }));
    assert_int_equal(PQbackendPID(troth_pq(bank->session, "orders")), backend);
}

bool is_sleeping_on_billing()
{
    return server_number(BILLING, "SELECT count(*) FROM information_schema.processlist "
                                  "WHERE info = 'SELECT SLEEP(60)'") > 0;
}

bool sleep_on_billing(troth_session *session, void *)
{
    return session_transfer(session, 1, 10) && session_run(session, BILLING, "SELECT SLEEP(60)");
}

void test_a_thread_cancelled_in_a_statement_leaves_a_usable_session(void **state)
{
    auto *bank = static_cast<struct bank *>(*state);
    bank_open(bank);
    Worker worker([&] { troth_run(bank->session, nullptr, sleep_on_billing, nullptr, nullptr); });
    assert_eventually(is_sleeping_on_billing(), PATIENCE_MS);
    worker.cancel();
    assert_starts_afresh(bank);
    assert_transfer_works(bank, 1);
}

void test_a_tx_thread_cancelled_in_a_statement_frees_its_locks(void **)
{
    Worker worker([] {
        if (tx_open() == TX_OK && tx_begin() == TX_OK)
            sleep_on_billing(troth_tx_session(), nullptr);
    });
    assert_eventually(is_sleeping_on_billing(), PATIENCE_MS);
    worker.cancel();
    assert_eventually(is_unlocked(ORDERS, 1) && is_unlocked(BILLING, 1), PATIENCE_MS);
    assert_moved(1, 0);
}

thread_local int calls_until_cancelled;
std::atomic<bool> was_cancelled;

int cancel_in_time(const struct call *call)
{
    if (call->moment == BEFORE_CALL && calls_until_cancelled > 0 && --calls_until_cancelled == 0) {
        was_cancelled = true;
        pthread_cancel(pthread_self());
    }
    return 0;
}

/* Cancels `commit` at each of its sends, receives, writes and syncs in turn. Each time it must commit. */
void assert_commits_though_cancelled(struct bank *bank, const std::function<bool(int)> &commit)
{
    int count = 0;
    intercept_set(cancel_in_time);
    do {
        bool committed = false;
        was_cancelled = false;
        count++;
        void *result = Worker([&] {
                           committed = commit(count);
                           calls_until_cancelled = 0;
                           pthread_testcancel();
                       }).join();
        assert_ptr_equal(result, was_cancelled ? PTHREAD_CANCELED : nullptr);
        assert_true(committed);
        assert_moved(1, count);
    } while (was_cancelled);
    intercept_set(nullptr);
    assert_true(count > 4);
    assert_transfer_works(bank, 2);
}

void test_a_commit_finishes_wherever_it_is_cancelled(void **state)
{
    auto *bank = static_cast<struct bank *>(*state);
    bank_open(bank);
    assert_commits_though_cancelled(bank, [&](int calls) {
        bool ready =
            troth_begin(bank->session, nullptr, nullptr) == TROTH_OK && session_transfer(bank->session, 1, 1);
        calls_until_cancelled = calls;
        return ready && troth_commit(bank->session, nullptr) == TROTH_OK;
    });
}

void test_a_batch_finishes_wherever_it_is_cancelled(void **state)
{
    auto *bank = static_cast<struct bank *>(*state);
    troth_batch *batch;
    bank_open(bank);
    assert_ok(troth_batch_new(&batch, &bank->err));
    batch_add_transfer(batch, 1, 1);
    assert_commits_though_cancelled(bank, [&](int calls) {
        calls_until_cancelled = calls;
        return troth_batch_commit(bank->session, batch, nullptr, nullptr) == TROTH_OK;
    });

    Worker endless([&] {
        for (is_inside = true;;)
            troth_batch_commit(bank->session, batch, nullptr, nullptr);
    });
    endless.cancel();
    assert_int_equal(prepared_count(), 0);
    troth_batch_free(batch);
}

void test_a_tx_commit_finishes_wherever_it_is_cancelled(void **state)
{
    auto *bank = static_cast<struct bank *>(*state);
    bank_open(bank);
    assert_int_equal(tx_open(), TX_OK);
    assert_commits_though_cancelled(bank, [](int calls) {
        bool ready = tx_open() == TX_OK && tx_begin() == TX_OK && session_transfer(troth_tx_session(), 1, 1);
        calls_until_cancelled = calls;
        return ready && tx_commit() == TX_OK;
    });
    assert_int_equal(tx_close(), TX_OK);
}

void test_a_switch_finishes_its_calls_though_a_cancellation_is_pending(void **)
{
    std::string url = server_url(ORDERS);
    bool committed = false;
    Worker worker([&] {
        const xa_switch_t &entries = troth_pq_switch;
        XID xid = {1, 1, 1, "ab"};
        bool ready = entries.xa_open_entry(url.data(), 1, TMNOFLAGS) == XA_OK &&
                     entries.xa_start_entry(&xid, 1, TMNOFLAGS) == XA_OK &&
                     pq_run(troth_pq_xa_conn(1), DEBIT);
        pthread_cancel(pthread_self());
        committed = ready && entries.xa_end_entry(&xid, 1, TMSUCCESS) == XA_OK &&
                    entries.xa_prepare_entry(&xid, 1, TMNOFLAGS) == XA_OK &&
                    entries.xa_commit_entry(&xid, 1, TMNOFLAGS) == XA_OK;
        pthread_testcancel();
    });
    assert_ptr_equal(worker.join(), PTHREAD_CANCELED);
    assert_true(committed);
    assert_int_equal(bank_balance(ORDERS, 1), OPENING_BALANCE - 10);
}

void test_a_transaction_does_not_keep_its_locks_after_its_thread(void **state)
{
    auto *bank = static_cast<struct bank *>(*state);
    troth_options endless = {};
    endless.timeout_ms = TROTH_NO_TIMEOUT;
    bank_open(bank);
    interrupt = wait_for_cancellation;
    is_inside = false;
    Worker worker([&] {
        troth_begin(bank->session, &endless, nullptr);
        debit_and_interrupt(bank->session);
    });
    assert_eventually(is_inside, PATIENCE_MS);
    worker.cancel();

    assert_eventually(is_unlocked(ORDERS, 1) && is_unlocked(BILLING, 1), PATIENCE_MS);
    assert_commit(bank, TROTH_ROLLED_BACK);
    assert_contains(bank->err.message, "thread ended");
    assert_starts_afresh(bank);
}

/* The second transaction, which nobody takes over, shows when the time for that is up. */
void test_a_transaction_can_be_handed_to_another_thread(void **state)
{
    auto *bank = static_cast<struct bank *>(*state);
    troth_session *other;
    bank_open(bank);
    assert_ok(troth_session_open(bank->tm, &other, &bank->err));
    std::thread([&] {
        troth_begin(bank->session, nullptr, nullptr);
        session_transfer(bank->session, 1, 10);
        troth_begin(other, nullptr, nullptr);
        session_transfer(other, 2, 10);
    }).join();
    assert_true(session_run(bank->session, ORDERS, "SELECT 1"));
    assert_eventually(is_unlocked(ORDERS, 2), PATIENCE_MS);

    assert_commit(bank, TROTH_OK);
    assert_moved(1, 10);
    assert_ok(troth_begin(other, nullptr, &bank->err));
}

void open_with(struct bank *bank, troth_connect_fn *on_connect, troth_log_fn *on_log)
{
    troth_config *config;
    assert_ok(troth_config_load(nullptr, &config, &bank->err));
    troth_config_on_connect(config, on_connect, nullptr);
    troth_config_on_log(config, on_log, nullptr);
    assert_ok(troth_open_config(config, &bank->tm, &bank->err));
    assert_ok(troth_session_open(bank->tm, &bank->session, &bank->err));
    troth_config_free(config);
}

bool interrupt_on_billing(void *, const char *resource, void *)
{
    if (interrupt != nullptr && strcmp(resource, "billing") == 0)
        interrupt();
    return true;
}

void test_an_interrupted_on_connect_fails_its_connection(void **state)
{
    auto *bank = static_cast<struct bank *>(*state);
    troth_batch *batch;
    open_with(bank, interrupt_on_billing, nullptr);
    interrupt = throw_up;
    bank_begin(bank, nullptr);
    assert_false(session_transfer(bank->session, 1, 10));
    assert_commit(bank, TROTH_ROLLED_BACK);
    assert_contains(bank->err.message, "exception");
    assert_int_equal(std::uncaught_exceptions(), 0);

    interrupt = exit_thread;
    assert_ok(troth_batch_new(&batch, &bank->err));
    batch_add_transfer(batch, 1, 10);
    assert_ptr_equal(Worker([&] { troth_batch_commit(bank->session, batch, nullptr, nullptr); }).join(),
                     &is_inside);
    troth_batch_free(batch);
    interrupt = nullptr;
    assert_starts_afresh(bank);
}

std::atomic<int> logged_on_callers_thread;
std::atomic<int> logged_in_background;

void throw_from_log(void *, troth_log_level, const char *)
{
    ++(gettid() == getpid() ? logged_on_callers_thread : logged_in_background);
    throw_up();
}

void test_an_exception_from_on_log_stops_no_thread(void **state)
{
    auto *bank = static_cast<struct bank *>(*state);
    open_with(bank, nullptr, throw_from_log);
    (void)troth_pq(bank->session, "nowhere");
    assert_true(logged_on_callers_thread > 0);

    bank_begin_transfer(bank, 1);
    server_kill(ORDERS);
    troth_result result = troth_commit(bank->session, nullptr);
    for (int64_t limit_ms = test_now_ms() + PATIENCE_MS;
         logged_in_background == 0 && test_now_ms() < limit_ms;)
        test_sleep_ms(10);
    server_start(ORDERS);
    assert_int_equal(result, TROTH_ROLLED_BACK);
    assert_true(logged_in_background > 0);
    assert_starts_afresh(bank);
}

int connection_count()
{
    return static_cast<int>(
        server_number(ORDERS, "SELECT count(*) FROM pg_stat_activity "
                              "WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()"));
}

void test_an_exception_from_an_operators_callback_arrives_after_the_call_has_ended(void **state)
{
    auto *bank = static_cast<struct bank *>(*state);
    troth_config *config;
    troth_observer observer = {};
    observer.transaction = [](void *, const troth_transaction *) { throw_up(); };
    observer.record = [](void *, const troth_record *) { throw_up(); };
    bank_open(bank);
    bank_close(bank);
    server_run(ORDERS, "BEGIN; PREPARE TRANSACTION 'foreign'");
    assert_ok(troth_config_load(nullptr, &config, &bank->err));

    assert_true(throws([&] { troth_inspect(config, &observer, nullptr); }));
    assert_true(throws([&] { troth_dump(config, &observer, nullptr); }));
    assert_true(throws([&] {
        troth_recover(
            config, [](void *, const troth_finding *) { throw_up(); }, nullptr, nullptr);
    }));
    assert_true(throws([&] {
        troth_diagnose(
            config, [](void *, const troth_check *) -> bool { throw_up(); }, nullptr, nullptr);
    }));
    assert_int_equal(std::uncaught_exceptions(), 0);
    assert_eventually(connection_count() == 0, PATIENCE_MS);
    troth_config_free(config);
}

struct bank *open_with_patterns(void **state, const std::string &troth_lines)
{
    auto *bank = static_cast<struct bank *>(*state);
    bank_drop_store_tables();
    bank_configure_patterns(bank, troth_lines.c_str());
    bank_open(bank);
    assert_ok(troth_patterns_init(troth_tm_config(bank->tm), &bank->err));
    return bank;
}

troth_answer interrupted_task(troth_session *session, void *)
{
    debit_and_interrupt(session);
    return TROTH_DONE;
}

void test_work_behind_a_barrier_that_is_interrupted_is_rolled_back(void **state)
{
    struct bank *bank = open_with_patterns(state, "");
    char id[TROTH_BARRIER_ID_SIZE];
    assert_ok(troth_barrier_id(id, &bank->err));
    assert_survives_each_way(bank, [&] {
        troth_barrier_run(bank->session, "orders", id, TROTH_PHASE_ACTION, nullptr, interrupted_task, nullptr,
                          nullptr);
    });
}

/* Each of these would wait for an hour. */
void assert_stoppable(struct bank *bank, const std::function<void(int64_t)> &work)
{
    work(0);
    intercept_set(cancel_in_time);
    Worker worker([&] {
        calls_until_cancelled = 1;
        work(3600000);
    });
    assert_ptr_equal(worker.join(), PTHREAD_CANCELED);
    intercept_set(nullptr);
    assert_starts_afresh(bank);
}

void test_a_saga_step_that_is_interrupted_is_rolled_back_and_an_engine_can_be_stopped(void **state)
{
    struct bank *bank = open_with_patterns(state, "");
    troth_step_definition step = {"debit"};
    step.action.transact = [](troth_step *, troth_session *session, void *) {
        return interrupted_task(session, nullptr);
    };
    troth_saga saga = {"pay", 1, &step, 1, TROTH_PATTERN_FORWARD};
    const troth_saga *sagas[] = {&saga, nullptr};
    troth_engine *engine;
    int run_count = 0;
    assert_ok(troth_engine_open(bank->tm, "orders", sagas, &engine, &bank->err));
    assert_stoppable(
        bank, [&](int64_t wait_ms) { troth_engine_work(engine, bank->session, wait_ms, nullptr, nullptr); });
    assert_survives_each_way(bank, [&] {
        troth_saga_run(engine, bank->session, "pay", text("%d", ++run_count), nullptr, 0, nullptr, nullptr);
    });
    troth_engine_close(engine);
}

void test_a_relay_can_be_stopped(void **state)
{
    struct bank *bank = open_with_patterns(state, "");
    troth_relay_options options = {0,
                                   text("http://127.0.0.1:%d/", server_port(ORDERS))}; /* Nothing is sent. */
    troth_relay *relay;
    assert_ok(troth_relay_open(bank->tm, "orders", &options, &relay, &bank->err));
    assert_stoppable(
        bank, [&](int64_t wait_ms) { troth_relay_work(relay, bank->session, wait_ms, nullptr, nullptr); });
    troth_relay_close(relay);
}

void test_a_handler_that_is_interrupted_is_rolled_back_and_an_inbox_can_be_stopped(void **state)
{
    broker_up();
    struct bank *bank = open_with_patterns(state, text("broker = %s\n", broker_url()));
    troth_inbox_options options = {0, "orders", "unwinding"};
    options.handle = [](troth_session *session, const troth_message *, void *) {
        return interrupted_task(session, nullptr);
    };
    troth_inbox *inbox;
    assert_ok(troth_inbox_open(bank->tm, &options, &inbox, &bank->err));
    assert_ok(troth_inbox_declare(inbox, nullptr, 0, &bank->err));
    assert_stoppable(
        bank, [&](int64_t wait_ms) { troth_inbox_work(inbox, bank->session, wait_ms, nullptr, nullptr); });
    for (const char *id : {"a", "b", "c"})
        broker_publish("unwinding", id, "");
    assert_survives_each_way(bank, [&] {
        while (troth_inbox_work(inbox, bank->session, PATIENCE_MS, nullptr, nullptr) == TROTH_OK)
            continue;
    });
    troth_inbox_close(inbox);
    broker_delete_queue("unwinding");
}

} // namespace

int main()
{
    const struct CMUnitTest tests[] = {
        bank_test(test_work_that_is_interrupted_is_rolled_back),
        bank_test(test_an_exception_keeps_the_connections),
        bank_test(test_a_thread_cancelled_in_a_statement_leaves_a_usable_session),
        bank_test(test_a_tx_thread_cancelled_in_a_statement_frees_its_locks),
        bank_test(test_a_commit_finishes_wherever_it_is_cancelled),
        bank_test(test_a_batch_finishes_wherever_it_is_cancelled),
        bank_test(test_a_tx_commit_finishes_wherever_it_is_cancelled),
        bank_test(test_a_switch_finishes_its_calls_though_a_cancellation_is_pending),
        bank_test(test_a_transaction_does_not_keep_its_locks_after_its_thread),
        bank_test(test_a_transaction_can_be_handed_to_another_thread),
        bank_test(test_an_interrupted_on_connect_fails_its_connection),
        bank_test(test_an_exception_from_on_log_stops_no_thread),
        bank_test(test_an_exception_from_an_operators_callback_arrives_after_the_call_has_ended),
        bank_test(test_work_behind_a_barrier_that_is_interrupted_is_rolled_back),
        bank_test(test_a_saga_step_that_is_interrupted_is_rolled_back_and_an_engine_can_be_stopped),
        bank_test(test_a_relay_can_be_stopped),
        bank_test(test_a_handler_that_is_interrupted_is_rolled_back_and_an_inbox_can_be_stopped),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
