#include "tests/deadlocks/parties.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <tx.h>
#include <unistd.h>

struct meeting *meeting;

__attribute__((constructor)) static void share_meeting(void)
{
    meeting = mmap(NULL, sizeof *meeting, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
}

const char *update_of(struct step step)
{
    return text("UPDATE accounts SET balance = balance + 1 WHERE id = %d", step.account);
}

static void take(troth_session *session, struct step step)
{
    const char *sql = step.sql != NULL ? step.sql : update_of(step);
    if (strcmp(step.resource, server_name(step.server)) == 0)
        (void)session_run(session, step.server, sql);
    else if (step.server == ORDERS)
        (void)pq_run(troth_pq(session, step.resource), sql);
    else
        (void)my_run(troth_mysql(session, step.resource), sql);
}

static troth_result finish(struct party *party, troth_session *session)
{
    if (party->style == BATCH_TAIL) {
        troth_batch *batch;
        (void)troth_batch_new(&batch, NULL);
        troth_batch_add(batch, party->steps[1].resource, update_of(party->steps[1]), 1);
        troth_result result = troth_batch_commit(session, batch, NULL, &party->err);
        troth_batch_free(batch);
        return result;
    }
    take(session, party->steps[1]); /* It ignores the error, as a careless program would. */
    if (party->style == NATIVE)
        return troth_commit(session, &party->err);
    bool committed = tx_commit() == TX_OK;
    party->err = *troth_tx_error();
    return committed ? TROTH_OK : party->err.code;
}

static void *play(void *argument)
{
    struct party *party = argument;
    troth_tm *tm = party->tm;
    troth_session *session = NULL;
    if (party->style == TX && tx_open() == TX_OK && tx_begin() == TX_OK)
        session = troth_tx_session();
    else if ((tm != NULL || troth_open(NULL, &tm, NULL) == TROTH_OK) &&
             troth_session_open(tm, &session, NULL) == TROTH_OK)
        (void)troth_begin(session, &(troth_options){.timeout_ms = 8000, .start = party->start}, NULL);
    memcpy(party->id, troth_id(session), sizeof party->id);
    take(session, party->steps[0]);
    meeting->ready_count++;
    while (!meeting->go)
        test_sleep_ms(1);
    party->result = finish(party, session);
    party->ended_ms = test_now_ms();
    if (party->style == TX)
        tx_close();
    return NULL;
}

void start(int count)
{
    meeting->ready_count = 0;
    meeting->go = false;
    for (struct party *party = meeting->parties; party < meeting->parties + count; party++) {
        pid_t pid = party->tm == NULL ? fork() : -1;
        if (pid == 0) {
            play(party);
            _exit(0);
        }
        party->pid = pid;
        if (party->tm != NULL)
            assert_int_equal(pthread_create(&party->thread, NULL, play, party), 0);
    }
    assert_eventually(meeting->ready_count == count, 10000);
}

int await_all(int count)
{
    int committed = 0;
    for (struct party *party = meeting->parties; party < meeting->parties + count; party++) {
        assert_int_equal(party->tm == NULL ? waitpid(party->pid, NULL, 0) - party->pid
                                           : pthread_join(party->thread, NULL),
                         0);
        committed += party->result == TROTH_OK;
    }
    return committed;
}

const struct party *assert_one_gives_way(int count, int64_t since_ms)
{
    int committed = await_all(count);
    for (int i = 0; committed != count - 1 && i < count; i++)
        print_error("%s ended after %d ms: %s\n", meeting->parties[i].id,
                    (int)(meeting->parties[i].ended_ms - since_ms), meeting->parties[i].err.message);
    assert_int_equal(committed, count - 1);
    const struct party *victim = meeting->parties;
    while (victim->result == TROTH_OK)
        victim++;
    assert_result(victim->result, TROTH_ROLLED_BACK, &victim->err);
    assert_contains(victim->err.message, "deadlock across databases");
    assert_int_equal(victim->err.retry, TROTH_RETRY_NOW);
    assert_in_range(victim->ended_ms - since_ms, 0, BREAK_MS);
    for (const struct party *other = meeting->parties; other < meeting->parties + count; other++) {
        assert_contains(victim->err.message, text("on \"%s", server_name(other->steps[1].server)));
        if (other != victim)
            assert_contains(victim->err.message, other->id);
    }
    return victim;
}

const struct party *assert_cycle_is_broken(int count)
{
    start(count);
    meeting->go = true;
    return assert_one_gives_way(count, test_now_ms());
}

void cross(struct step first, struct step second, enum style style, troth_tm *tm)
{
    meeting->parties[0] = (struct party){.steps = {first, second}, .style = style, .tm = tm};
    meeting->parties[1] = (struct party){.steps = {second, first}, .style = style, .tm = tm};
}
