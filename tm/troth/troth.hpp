/*
 * troth/troth.hpp - Troth for C++17: types that own what the C calls open, and exceptions for their errors.
 *
 *     troth::manager manager;
 *     troth::session session = manager.borrow(500ms);
 *     troth::batch batch;
 *     batch.add("orders", "UPDATE accounts SET balance = balance - $1 WHERE id = $2", 1, amount, from);
 *     batch.add("billing", "UPDATE accounts SET balance = balance + ? WHERE id = ?", 1, amount, to);
 *     session.commit(batch);
 *
 * Each type converts to its C pointer, so every C call works on it, as in troth_pq(session, "orders"). The C
 * headers' rules hold here too. In particular, a session must not outlive its manager.
 */
#ifndef TROTH_TROTH_HPP
#define TROTH_TROTH_HPP

#include <troth/troth.h>

#include <chrono>
#include <exception>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

namespace troth
{

/** Any result but TROTH_OK. Look at `details.code` before running the work again: it may be in doubt. */
class error : public std::runtime_error
{
  public:
    explicit error(const troth_error &failure) : std::runtime_error(failure.message), details(failure)
    {
    }
    troth_error details; /* NOLINT(misc-non-private-member-variables-in-classes): it is plain data. */
};

/** Parameters that are not plain text: an exact number such as "12.50", and bytes. */
struct decimal {
    std::string_view number;
};
struct binary {
    const void *bytes;
    size_t size;
};

namespace detail
{

/* Call a C function whose last parameter is its error. */
template <class Function, class... Arguments> void call(Function function, Arguments... arguments)
{
    troth_error err;
    if (function(arguments..., &err) != TROTH_OK)
        throw error(err);
}

template <class T, void (*Release)(T *)> class owner
{
  public:
    T *get() const noexcept
    {
        return pointer.get();
    }
    operator T *() const noexcept
    {
        return get();
    }

  protected:
    template <class Function, class... Arguments> explicit owner(Function open, Arguments... arguments)
    {
        T *opened = nullptr;
        call(open, arguments..., &opened);
        pointer.reset(opened);
    }

  private:
    struct releaser {
        void operator()(T *opened) const
        {
            Release(opened);
        }
    };
    std::unique_ptr<T, releaser> pointer;
};

/* The C calls would silently end the text at a NUL. */
inline std::string terminated(std::string_view text)
{
    if (text.find('\0') != std::string_view::npos)
        throw std::invalid_argument("text cannot hold a NUL; bind it as troth::binary");
    return std::string(text);
}

} // namespace detail

class batch : public detail::owner<troth_batch, troth_batch_free>
{
  public:
    batch() : owner(troth_batch_new)
    {
    }

    /** As troth_batch_add(), and then bind(). */
    template <class... Values>
    size_t add(const char *resource, const char *sql, int64_t rows, const Values &...values)
    {
        size_t statement = troth_batch_add(*this, resource, sql, rows);
        bind(statement, values...);
        return statement;
    }

    /** Bind the parameters in order: integers, text, decimal, binary, nullptr, or an optional of those. */
    template <class... Values> void bind([[maybe_unused]] size_t statement, const Values &...values)
    {
        [[maybe_unused]] size_t parameter = 0;
        (bind_one(statement, ++parameter, values), ...);
    }

    /** As troth_batch_value(), and valid as long. SQL's NULL is an empty optional. */
    std::optional<std::string_view> value(size_t statement, size_t row = 0, size_t column = 0) const
    {
        size_t size = 0;
        const char *found = troth_batch_value(*this, statement, row, column, &size);
        return found == nullptr ? std::nullopt : std::optional(std::string_view(found, size));
    }

  private:
    template <class T> void bind_one(size_t statement, size_t parameter, const std::optional<T> &given)
    {
        if (given)
            bind_one(statement, parameter, *given);
        else
            troth_batch_null(*this, statement, parameter);
    }

    template <class T> void bind_one(size_t statement, size_t parameter, const T &given)
    {
        static_assert(!std::is_floating_point_v<T>, "floating point is not exact; bind a troth::decimal");
        if constexpr (std::is_null_pointer_v<T> || std::is_same_v<T, std::nullopt_t>) {
            troth_batch_null(*this, statement, parameter);
        } else if constexpr (std::is_same_v<T, bool>) { /* Both servers read this as a boolean. */
            troth_batch_text(*this, statement, parameter, given ? "1" : "0");
        } else if constexpr (std::is_integral_v<T>) {
            if (given > 0 && static_cast<uint64_t>(given) > INT64_MAX)
                troth_batch_decimal(*this, statement, parameter, std::to_string(given).c_str());
            else
                troth_batch_int(*this, statement, parameter, static_cast<int64_t>(given));
        } else if constexpr (std::is_same_v<T, decimal>) {
            troth_batch_decimal(*this, statement, parameter, detail::terminated(given.number).c_str());
        } else if constexpr (std::is_same_v<T, binary>) { /* An empty vector's data() may be null. */
            troth_batch_binary(*this, statement, parameter, given.size == 0 ? "" : given.bytes, given.size);
        } else if constexpr (std::is_convertible_v<const T &, const char *>) {
            troth_batch_text(*this, statement, parameter, given);
        } else {
            troth_batch_text(*this, statement, parameter, detail::terminated(given).c_str());
        }
    }
};

class session : public detail::owner<troth_session, troth_session_close>
{
  public:
    /** A session of its own, or one from the manager's pool. */
    explicit session(troth_tm *tm) : owner(troth_session_open, tm)
    {
    }
    session(troth_tm *tm, std::chrono::milliseconds wait) : owner(troth_session_borrow, tm, wait.count())
    {
    }

    /** As troth_batch_commit() and troth_batch_run(). Inside run(), both leave the commit to run(). */
    void commit(batch &statements, const troth_options *options = nullptr)
    {
        if (is_in_run)
            execute(statements);
        else
            detail::call(troth_batch_commit, get(), statements.get(), options);
    }
    void execute(batch &statements)
    {
        detail::call(troth_batch_run, get(), statements.get());
    }

    /**
     * As troth_run(), for a function that takes nothing. Its result is returned once that has committed.
     *
     * If it throws, the transaction rolls back. After a deadlock or a serialization failure it then runs
     * again, whichever client library threw. Otherwise its exception goes on, unless there is worse to
     * report.
     */
    template <class Work> auto run(Work &&work, const troth_options *options = nullptr)
    {
        using result_type = std::decay_t<std::invoke_result_t<Work &>>;
        static_assert(!std::is_same_v<result_type, bool>, "returning false would commit; throw to roll back");
        if constexpr (std::is_void_v<result_type>) {
            run_void([&] { work(); }, options);
        } else {
            std::optional<result_type> result;
            run_void([&] { result.emplace(work()); }, options);
            return std::move(*result);
        }
    }

  private:
    template <class Work> struct attempt {
        Work work;
        std::exception_ptr thrown;

        static bool call(troth_session * /* session */, void *context)
        {
            auto &self = *static_cast<attempt *>(context);
            self.thrown = nullptr;
            try {
                self.work();
            } catch (...) {
                self.thrown = std::current_exception();
                if (!self.thrown) /* The thread is being cancelled, which must not be stopped. */
                    throw;
            }
            return !self.thrown;
        }
    };

    template <class Work> void run_void(Work work, const troth_options *options)
    {
        attempt<Work> last{work, nullptr};
        troth_error err;
        bool was_in_run = std::exchange(is_in_run, true);
        troth_result result = troth_run(*this, options, attempt<Work>::call, &last, &err);
        is_in_run = was_in_run;
        if (last.thrown && (result == TROTH_ROLLED_BACK || result == TROTH_OK))
            std::rethrow_exception(last.thrown);
        if (result != TROTH_OK)
            throw error(err);
    }

    bool is_in_run = false;
};

class manager : public detail::owner<troth_tm, troth_close>
{
  public:
    /** As troth_open() and troth_open_config(). */
    explicit manager(const char *path = nullptr) : owner(troth_open, path)
    {
    }
    explicit manager(const troth_config &config) : owner(troth_open_config, &config)
    {
    }

    session borrow(std::chrono::milliseconds wait) const
    {
        return {*this, wait};
    }
};

/** It begins when it is made, and rolls back when it is destroyed unless it has ended by then. */
class transaction
{
  public:
    explicit transaction(troth_session *on, const troth_options *options = nullptr) : handle(on)
    {
        detail::call(troth_begin, handle, options);
        std::string_view(troth_id(handle)).copy(id, sizeof id - 1);
    }
    transaction(const transaction &) = delete;
    transaction &operator=(const transaction &) = delete;
    ~transaction()
    {
        if (is_current())
            (void)troth_rollback(handle, nullptr); /* A mixed outcome is in the store, for `troth status`. */
    }

    void commit()
    {
        end(troth_commit);
    }
    void rollback()
    {
        end(troth_rollback);
    }

  private:
    bool is_current() const
    {
        return troth_in_transaction(handle) && std::string_view(id) == troth_id(handle);
    }

    void end(troth_result (*how)(troth_session *, troth_error *))
    {
        if (!is_current()) /* The session may be in another by now. */
            throw std::logic_error("the transaction has already ended");
        detail::call(how, handle);
    }

    troth_session *handle;
    char id[TROTH_ID_SIZE] = "";
};

} // namespace troth

#endif
