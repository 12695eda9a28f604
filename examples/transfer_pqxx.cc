/* A transfer in C++, with libpqxx for PostgreSQL and a batch for MySQL. */
#include <iostream>
#include <pqxx/connection>
#include <pqxx/nontransaction>
#include <pqxx/version>
#include <troth/pq.h>
#include <troth/troth.hpp>

/* libpqxx's view of a connection that belongs to Troth. It never closes or reopens it. */
#if PQXX_VERSION_MAJOR >= 7
class borrowed_connection : public pqxx::connection
{
  public:
    explicit borrowed_connection(PGconn *handle) : pqxx::connection(seize_raw_connection(handle))
    {
    }
    ~borrowed_connection()
    {
        std::move(*this).release_raw_connection();
    }
};
#else
#pragma GCC diagnostic ignored \
    "-Wdeprecated-declarations" /* Version 7 never reconnects, so needs no inhibiting. */

struct borrowing_policy : pqxx::connectionpolicy {
    explicit borrowing_policy(PGconn *given) : connectionpolicy(""), borrowed(given)
    {
    }
    handle do_startconnect(handle /* former */) override
    {
        return borrowed;
    }
    handle do_disconnect(handle /* current */) noexcept override
    {
        return nullptr;
    }

  private:
    PGconn *borrowed;
};

class borrowed_connection : private borrowing_policy, public pqxx::connection_base
{
  public:
    explicit borrowed_connection(PGconn *given)
        : borrowing_policy(given), connection_base(*static_cast<connectionpolicy *>(this))
    {
        init();
        inhibit_reactivation(true);
    }
    ~borrowed_connection() override
    {
        close();
    }
};
#endif

static long transfer(troth::session &session, long amount)
{
    /* Troth begins and commits, so this is a nontransaction. A pqxx::work would make the transfer roll back.
     */
    borrowed_connection orders(troth_pq(session, "orders"));
    pqxx::nontransaction statements(orders);
    pqxx::row debited = statements.exec_params1(
        "UPDATE accounts SET balance = balance - $1 WHERE id = 1 AND balance >= $1 RETURNING balance",
        amount);

    troth::batch credit;
    credit.add("billing", "UPDATE accounts SET balance = balance + ? WHERE id = 1", 1, amount);
    session.execute(credit);
    return debited[0].as<long>();
}

int main(int argc, char **argv)
{
    try {
        long amount = argc > 1 ? std::stol(argv[1]) : 10;
        troth::manager manager;
        troth::session session(manager);
        long left = session.run([&] { return transfer(session, amount); });
        std::cout << "moved " << amount << ", leaving " << left << '\n';
        return EXIT_SUCCESS;
    } catch (const std::exception &failure) {
        std::cerr << "transfer_pqxx: " << failure.what() << '\n';
        return EXIT_FAILURE;
    }
}
