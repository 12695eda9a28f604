#include "tests/stores/traffic.h"

#include "tests/stores/stores.h"

#include <pthread.h>

enum { BACK_OFF_MS = 20 };

static struct traffic {
    troth_tm *tm;
    int attempts;
    int thread_count;
    _Atomic bool stopping;
    _Atomic int committed;
    _Atomic int failed;
    _Atomic int unexplained;
    struct worker {
        pthread_t thread;
        int account;
        int moved;
    } workers[TRAFFIC_THREADS];
} traffic;

static troth_result transfer(troth_session *session, troth_batch *batch, int account)
{
    if (account % 2 == 0)
        return troth_batch_commit(session, batch, NULL, NULL);
    troth_result result = troth_begin(session, NULL, NULL);
    if (result != TROTH_OK)
        return result;
    if (!session_transfer(session, account, 1))
        troth_set_rollback_only(session, NULL);
    return troth_commit(session, NULL);
}

static troth_outcome outcome_of(troth_session *session, troth_result result)
{
    if (result == TROTH_IN_DOUBT)
        return await_outcome(traffic.tm, troth_id(session));
    if (result == TROTH_MIXED)
        return TROTH_OUTCOME_MIXED;
    return result == TROTH_OK ? TROTH_OUTCOME_COMMITTED : TROTH_OUTCOME_ROLLED_BACK;
}

static void *serve(void *argument)
{
    struct worker *worker = argument;
    troth_session *session;
    troth_batch *batch;
    if (troth_session_open(traffic.tm, &session, NULL) != TROTH_OK ||
        troth_batch_new(&batch, NULL) != TROTH_OK) {
        traffic.unexplained++;
        return NULL;
    }
    batch_add_transfer(batch, worker->account, 1);
    for (int done = 0; traffic.attempts == ENDLESSLY ? !traffic.stopping : done < traffic.attempts; done++) {
        troth_outcome outcome = outcome_of(session, transfer(session, batch, worker->account));
        if (outcome == TROTH_OUTCOME_COMMITTED) {
            worker->moved++;
            traffic.committed++;
        } else {
            ++*(outcome == TROTH_OUTCOME_ROLLED_BACK ? &traffic.failed : &traffic.unexplained);
            test_sleep_ms(BACK_OFF_MS);
        }
    }
    troth_batch_free(batch);
    troth_session_close(session);
    return NULL;
}

void traffic_start(troth_tm *tm, int attempts)
{
    traffic = (struct traffic){.tm = tm, .attempts = attempts};
    for (; traffic.thread_count < TRAFFIC_THREADS; traffic.thread_count++) {
        struct worker *worker = &traffic.workers[traffic.thread_count];
        worker->account = traffic.thread_count + 1;
        assert_int_equal(pthread_create(&worker->thread, NULL, serve, worker), 0);
    }
}

int traffic_committed(void)
{
    return traffic.committed;
}

int traffic_failed(void)
{
    return traffic.failed;
}

void traffic_wind_down(void)
{
    traffic.stopping = true;
}

void traffic_stop(void)
{
    traffic_wind_down();
    while (traffic.thread_count > 0)
        pthread_join(traffic.workers[--traffic.thread_count].thread, NULL);
}

void traffic_audit(void)
{
    traffic_stop();
    assert_int_equal(traffic.unexplained, 0);
    assert_eventually(prepared_count() == 0, HEALING_MS);
    for (int i = 0; i < TRAFFIC_THREADS; i++)
        assert_balances(traffic.workers[i].account, traffic.workers[i].moved);
}
