#include "tests/support/victim.h"

#include "tests/support/bank.h"
#include "tests/support/child.h"
#include "tests/support/intercept.h"

#include <signal.h>
#include <stdio.h>
#include <tx.h>
#include <unistd.h>

static struct victim *shared; /* Mapped in both processes. */
static troth_tm *tm;
static _Thread_local int signal_due; /* Set on the committing thread alone, until the step comes. */

static bool is_about_to_send(const struct call *call, const char *words)
{
    return call->kind == CALL_SEND && call->moment == BEFORE_CALL &&
           memmem(call->data, call->size, words, strlen(words)) != NULL;
}

static bool prepare_sent;

/* A store on a server is seen by what is sent to it, which must therefore be in the clear. */
static bool is_about_to_decide(const struct call *call)
{
    return prepare_sent && (call->kind == CALL_PWRITE || is_about_to_send(call, "COMMIT") ||
                            is_about_to_send(call, "/v3/kv/txn"));
}

static bool has_just_decided(const struct call *call)
{
    return (call->kind == CALL_FDATASYNC && call->moment == AFTER_CALL) ||
           is_about_to_send(call, "COMMIT PREPARED") ||
           (is_about_to_send(call, "XA COMMIT") && !is_about_to_send(call, "ONE PHASE"));
}

/* A batch connects in its commit, and a kill at any step of a login is like one at the next. */
static bool is_logging_in(const struct call *call)
{
    static bool work_sent;
    work_sent |= shared->api != VICTIM_BATCH || prepare_sent || is_about_to_send(call, "UPDATE accounts");
    return !work_sent && (call->kind == CALL_SEND || call->kind == CALL_RECV);
}

static bool is_the_step(const struct call *call)
{
    static int steps_taken;
    prepare_sent |= is_about_to_send(call, "PREPARE TRANSACTION") || is_about_to_send(call, "XA PREPARE");
    if (shared->step == STEP_PREPARED)
        return is_about_to_decide(call);
    if (shared->step == STEP_DECIDED)
        return has_just_decided(call);
    return !is_logging_in(call) && (prepare_sent || !shared->skips_to_prepare) &&
           steps_taken++ == shared->step;
}

static int signal_at_the_step(const struct call *call)
{
    if (signal_due != 0 && is_the_step(call)) {
        raise(signal_due);
        signal_due = 0;
    }
    return 0;
}

static troth_session *open_session(void)
{
    troth_session *session;
    bool opened = troth_open(NULL, &tm, NULL) == TROTH_OK &&
                  troth_session_open(tm, &session, NULL) == TROTH_OK &&
                  troth_label_next(session, shared->label, NULL) == TROTH_OK;
    return opened ? session : NULL;
}

static troth_session *begin(enum victim_api api)
{
    if (api == VICTIM_NATIVE) {
        troth_session *session = open_session();
        return session != NULL && troth_begin(session, NULL, NULL) == TROTH_OK ? session : NULL;
    }
    COMMIT_RETURN when = api == VICTIM_TX ? TX_COMMIT_COMPLETED : TX_COMMIT_DECISION_LOGGED;
    bool begun = tx_open() == TX_OK && tx_set_commit_return(when) == TX_OK &&
                 troth_label_next(troth_tx_session(), shared->label, NULL) == TROTH_OK && tx_begin() == TX_OK;
    return begun ? troth_tx_session() : NULL;
}

static void count_steps(int signal_number)
{
    signal_due = signal_number;
    intercept_set(signal_at_the_step);
}

static bool commit_natively(troth_session *session)
{
    troth_result result = troth_commit(session, NULL);
    if (result == TROTH_OK || !shared->persists)
        return result == TROTH_OK;
    shared->tried_again =
        result == TROTH_ROLLED_BACK ||
        (result == TROTH_IN_DOUBT && await_outcome(tm, shared->id) == TROTH_OUTCOME_ROLLED_BACK);
    return shared->tried_again && troth_begin(session, NULL, NULL) == TROTH_OK &&
           session_transfer(session, shared->account, VICTIM_AMOUNT) &&
           troth_commit(session, NULL) == TROTH_OK;
}

static bool transfer_on_handles(int signal_number)
{
    troth_session *session = begin(shared->api);
    if (session == NULL || !session_transfer(session, shared->account, VICTIM_AMOUNT))
        return false;
    snprintf(shared->id, sizeof shared->id, "%s", troth_id(session));
    count_steps(signal_number);
    return shared->api == VICTIM_NATIVE ? commit_natively(session) : tx_commit() == TX_OK;
}

static bool transfer_in_a_batch(int signal_number)
{
    troth_session *session = open_session();
    troth_batch *batch;
    if (session == NULL || troth_batch_new(&batch, NULL) != TROTH_OK)
        return false;
    batch_add_transfer(batch, shared->account, VICTIM_AMOUNT);
    count_steps(signal_number);
    return troth_batch_commit(session, batch, NULL, NULL) == TROTH_OK;
}

static _Noreturn void live(int signal_number)
{
    shared->acknowledged =
        shared->api == VICTIM_BATCH ? transfer_in_a_batch(signal_number) : transfer_on_handles(signal_number);
    if (shared->acknowledged)
        raise(SIGKILL);
    _exit(1);
}

static void await_signal(struct victim *victim, pid_t pid, int expected)
{
    child_await_signal(pid, expected);
    *victim = *shared;
    victim->pid = pid;
}

static void run_until(struct victim *victim, int signal_number)
{
    if (shared == NULL)
        shared = shared_memory(sizeof *shared);
    *shared = *victim;
    pid_t pid = child_fork();
    if (pid == 0)
        live(signal_number);
    await_signal(victim, pid, signal_number);
}

void victim_kill(struct victim *victim)
{
    run_until(victim, SIGKILL);
}

void victim_stop(struct victim *victim)
{
    run_until(victim, SIGSTOP);
}

void victim_resume(struct victim *victim)
{
    *shared = *victim; /* Others may have run since. */
    assert_int_equal(kill(victim->pid, SIGCONT), 0);
    await_signal(victim, victim->pid, SIGKILL);
}

void victim_kill_stopped(const struct victim *victim)
{
    child_kill(victim->pid);
}
