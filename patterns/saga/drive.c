/*
 * drive.c - advancing one claimed run.
 *
 * Invariant: an action is attempted only while the table shows the run at that position with the attempt
 * counted, and every write is conditional on the claim. After a write that failed or may have, the worker
 * does nothing more: its lease runs out, and the next claim reads the truth. Nor is an action attempted while
 * a branch of the run's last `transact` may still be prepared, for it would not see that write.
 */
#include "patterns/commit.h"
#include "patterns/retries.h"
#include "patterns/saga/engine.h"
#include "patterns/saga/step.h"
#include "patterns/saga/waits.h"
#include "tm/base/error.h"
#include "xa/base/backoff.h"

#include <string.h>

enum { CONFLICT_ATTEMPTS = 5, FIRST_CONFLICT_PAUSE_MS = 4, LONGEST_CONFLICT_PAUSE_MS = 16 };

struct driver {
    troth_engine *engine;
    struct db *db;
    struct run *run;
    bool holds; /* The claim is still ours to use. */
    troth_error err;
};

static void describe(const struct run *run, const char *why, struct fault *text)
{
    fault_set(text, FAULT_PERMANENT, "step %s: %s", run->plan->saga.steps[run->at.step].name, why);
}

static void note_arrival(struct driver *driver, struct position at)
{
    driver->run->at = at;
    driver->run->attempts = 1;
    driver->run->pardoned = 0;
    driver->run->parked = false;
    driver->holds = !has_ended(at.state);
}

/* Send the statements that give up or renew the claim. At a wait, they end the transaction that locked it. */
static troth_result record(struct driver *driver)
{
    driver->holds = false;
    return (troth_in_transaction(driver->db->session) ? db_commit : db_run)(driver->db, &driver->err);
}

static troth_result move(struct driver *driver, struct position to, const char *cause)
{
    size_t statement = runs_add_progress(driver->db, driver->run, to, cause);
    troth_result result = record(driver);
    if (result == TROTH_OK && db_rows(driver->db, statement) == 1)
        note_arrival(driver, to);
    return result;
}

static troth_result set_back(struct driver *driver, struct setback setback)
{
    runs_add_setback(driver->db, driver->run, setback);
    return record(driver);
}

/* Leave the run for a person. `pause_ms` is UNTIL_UNDONE or FOR_EVER. */
static troth_result park(struct driver *driver, int64_t pause_ms, const char *why)
{
    return set_back(driver, (struct setback){.pause_ms = pause_ms, .parks = true, .why = why});
}

static int64_t pause_after(const struct run *run, unsigned attempts)
{
    int64_t pause_ms = retries_pause_ms(&run->plan->saga.retries, attempts);
    return run->at.state == TROTH_SAGA_ACTING ? LESSER(pause_ms, GREATER(run->deadline_ms - os_now_ms(), 0))
                                              : pause_ms;
}

/* A step whose signal was accepted has taken effect, even if no worker saw that in time. So it is undone. */
static troth_result retreat_from_wait(struct driver *driver, const char *cause)
{
    struct run *run = driver->run;
    struct wait wait;
    troth_result result = waits_lock(driver->db, run, &wait, &driver->err);
    driver->holds = false;
    if (result != TROTH_OK || !wait.is_ours)
        return result;
    waits_add_end(driver->db, run->id);
    return move(driver, plan_retreat(run->plan, run->at.step, wait.is_signalled), cause);
}

/* Start undoing. `attempts` at the current action may have had an effect, unless it is a `transact`. */
static troth_result retreat(struct driver *driver, unsigned attempts, const char *cause)
{
    const struct run *run = driver->run;
    if (plan_waits(run->plan, run->at))
        return retreat_from_wait(driver, cause);
    bool touched = attempts > 0 && plan_action(run->plan, run->at)->transact == NULL;
    return move(driver, plan_retreat(run->plan, run->at.step, touched), cause);
}

/* What TCC has reserved must be settled, so a parked TCC run is reported but still retried. */
static troth_result give_up(struct driver *driver, unsigned attempts, const char *why)
{
    const struct run *run = driver->run;
    const troth_saga *saga = &run->plan->saga;
    if (saga->pattern != TROTH_PATTERN_TCC)
        return park(driver, UNTIL_UNDONE, why);
    if (run->at.state == TROTH_SAGA_ACTING)
        return retreat(driver, attempts, why);
    int64_t pause_ms = pause_after(run, run->attempts - run->pardoned);
    return set_back(driver, (struct setback){.pause_ms = pause_ms, .parks = true, .why = why});
}

/* An outage uses up no attempts. If it lasts as long as all of them, flag the run but keep trying. */
static troth_result wait_out(struct driver *driver, const char *why)
{
    const struct run *run = driver->run;
    return set_back(driver, (struct setback){.pause_ms = pause_after(run, run->attempts),
                                             .parks = run->attempts >= run->plan->saga.retries.attempts,
                                             .pardons = true,
                                             .why = why});
}

static troth_result handle_failure(struct driver *driver, troth_answer answer, const troth_step *step)
{
    const struct run *run = driver->run;
    const troth_saga *saga = &run->plan->saga;
    unsigned counted = run->attempts - run->pardoned;
    struct fault text;
    describe(run, step->why.text, &text);
    /* A refusal speaks only for this attempt: an earlier one may still be on its way. */
    if (answer == TROTH_REFUSED && run->at.state == TROTH_SAGA_ACTING &&
        saga->pattern != TROTH_PATTERN_FORWARD)
        return retreat(driver, run->attempts - 1, text.text);
    if (answer == TROTH_AGAIN && step->is_outage && saga->pattern != TROTH_PATTERN_TCC)
        return wait_out(driver, text.text);
    if (answer == TROTH_REFUSED || counted >= saga->retries.attempts)
        return give_up(driver, run->attempts, text.text);
    return set_back(driver, (struct setback){.pause_ms = pause_after(run, counted), .why = text.text});
}

/* Add the step's result to the run's. False if it cannot be kept. */
static bool keep_result(struct run *run, troth_step *step)
{
    if (!step->has_result || run->at.state != TROTH_SAGA_ACTING)
        return true;
    size_t before = run->results.size;
    if (!step->result.failed && before + step->result.size <= TROTH_MAX_PAYLOAD) {
        results_add(&run->results, run->at.step, step->result.data, step->result.size);
        if (!run->results.failed)
            return true;
    }
    run->results.size = before;
    run->results.failed = false;
    return fault_set(&step->why, FAULT_PERMANENT, "its result cannot be kept; a run's may total %d bytes",
                     TROTH_MAX_PAYLOAD);
}

static troth_answer attempt(struct driver *driver, troth_step *step)
{
    step_init(step, driver->run);
    troth_answer answer = step_attempt(step, driver->db->session, driver->engine->poster);
    if (answer == TROTH_DONE && !keep_result(driver->run, step))
        answer = TROTH_AGAIN;
    buffer_release(&step->result);
    return answer;
}

/* TCC confirms only if its last try ended in time. */
static struct position next_position(const struct run *run, const char **cause)
{
    struct position next = plan_after(run->plan, run->at);
    bool is_late = run->plan->saga.pattern == TROTH_PATTERN_TCC && run->at.state == TROTH_SAGA_ACTING &&
                   os_now_ms() >= run->deadline_ms;
    *cause = is_late ? "the deadline passed" : NULL;
    return is_late ? plan_retreat(run->plan, run->at.step, true) : next;
}

static troth_result act_outside(struct driver *driver)
{
    troth_step step;
    const char *cause;
    troth_answer answer = attempt(driver, &step);
    if (troth_in_transaction(driver->db->session)) {
        (void)troth_rollback(driver->db->session, NULL);
        if (answer == TROTH_DONE)
            answer =
                troth_step_explain(&step, TROTH_AGAIN, "it left a transaction open; make it a `transact`");
    }
    if (answer != TROTH_DONE)
        return handle_failure(driver, answer, &step);
    struct position next = next_position(driver->run, &cause);
    return move(driver, next, cause);
}

static troth_answer blame_database(troth_step *step, const troth_error *failure)
{
    step->is_outage = failure->retry == TROTH_RETRY_LATER;
    return troth_step_explain(step, TROTH_AGAIN, failure->message);
}

/*
 * Roll back by a commit that cannot succeed, because that reports any earlier abort cause. If the cause was
 * an outage or a conflict, the step is tried again whatever it answered.
 */
static troth_result discard(struct driver *driver, troth_step *step, troth_answer *answer)
{
    troth_set_rollback_only(driver->db->session, NULL);
    if (troth_commit(driver->db->session, &driver->err) == TROTH_MIXED)
        return TROTH_MIXED;
    if (driver->err.retry != TROTH_RETRY_NEVER)
        *answer = blame_database(step, &driver->err);
    return TROTH_ROLLED_BACK;
}

/* Commit the step's work and the run's progress together. A step that says no gives TROTH_ROLLED_BACK. */
static troth_result transact(struct driver *driver, troth_step *step, troth_answer *answer)
{
    struct run *run = driver->run;
    troth_session *session = driver->db->session;
    troth_options options = {.isolation = run->plan->saga.isolation, .timeout_ms = step_timeout_ms(run)};
    const char *cause;
    troth_result result = troth_begin(session, &options, &driver->err);
    if (result == TROTH_ESTORE ||
        result == TROTH_ERESOURCE) { /* The store, or a resource that always joins. */
        *answer = blame_database(step, &driver->err);
        return TROTH_ROLLED_BACK;
    }
    if (result != TROTH_OK)
        return result;
    char id[TROTH_ID_SIZE];
    line_format(id, sizeof id, "%s", troth_id(session));
    *answer = attempt(driver, step);
    if (*answer != TROTH_DONE)
        return discard(driver, step, answer);
    if (!troth_in_transaction(session) || strcmp(id, troth_id(session)) != 0) {
        (void)troth_rollback(session, NULL);
        return error_set(&driver->err, TROTH_MIXED, "it answered TROTH_DONE after its transaction had ended");
    }
    struct position next = next_position(run, &cause);
    memcpy(run->last_commit, id, sizeof id);
    runs_add_progress(driver->db, run, next, cause);
    result = db_commit(driver->db, &driver->err);
    if (result != TROTH_OK || troth_pending(session, 0) == NULL)
        run->last_commit[0] = '\0';
    if (result == TROTH_OK)
        note_arrival(driver, next);
    else
        *answer = blame_database(step, &driver->err);
    return result;
}

static troth_result act_inside(struct driver *driver)
{
    struct run *run = driver->run;
    size_t results_size = run->results.size;
    troth_step step = {0};
    troth_answer answer = TROTH_AGAIN;
    troth_result result;
    for (int count = 1; (result = transact(driver, &step, &answer)) == TROTH_ROLLED_BACK; count++) {
        run->results.size = results_size;
        if (driver->err.retry != TROTH_RETRY_NOW || count == CONFLICT_ATTEMPTS)
            return handle_failure(driver, answer, &step);
        os_sleep_ms(backoff_pause_ms(FIRST_CONFLICT_PAUSE_MS, LONGEST_CONFLICT_PAUSE_MS, (unsigned)count));
    }
    if (result != TROTH_MIXED)
        return result;
    struct fault text;
    fault_set(&text, FAULT_PERMANENT, "see whether its work was committed, because %s", driver->err.message);
    describe(run, text.text, &text);
    return set_back(
        driver, (struct setback){.pause_ms = FOR_EVER, .parks = true, .is_mixed = true, .why = text.text});
}

/* The time that the definition gives for the end of a wait, if it gives one; else NEVER. */
static int64_t time_given(const struct run *run)
{
    const troth_wait *given = &run->plan->options[run->at.step]->wait;
    troth_step step;
    step_init(&step, run);
    if (given->until != NULL)
        return given->until(&step, given->context);
    return given->until_unix_ms != 0 ? given->until_unix_ms : NEVER;
}

/* As for an action that is refused, but under the run's lock, so that no signal comes between. */
static troth_result refuse_wait(struct driver *driver, const char *why)
{
    const struct run *run = driver->run;
    struct fault text;
    describe(run, why, &text);
    if (run->plan->saga.pattern == TROTH_PATTERN_FORWARD)
        return park(driver, FOR_EVER, text.text);
    return move(driver, plan_retreat(run->plan, run->at.step, false), text.text);
}

/* Leave the step if its signal or its time has come, and otherwise give up the claim until one does. */
static troth_result act_on_wait(struct driver *driver)
{
    struct run *run = driver->run;
    const troth_wait *given = &run->plan->options[run->at.step]->wait;
    int64_t until = time_given(run); /* Before the lock, since it may call the application. */
    struct wait wait;
    troth_result result = waits_lock(driver->db, run, &wait, &driver->err);
    driver->holds = false;
    if (result != TROTH_OK || !wait.is_ours)
        return result;
    if (!wait.has_begun)
        wait.ends_at = given->for_ms != 0 ? wait.now + given->for_ms : until;
    if (!wait.is_signalled && wait.now < wait.ends_at) {
        waits_add_sleep(driver->db, run, &wait);
        return record(driver);
    }
    waits_add_end(driver->db, run->id);
    if (!wait.is_signalled && wait.ends_at < 0)
        return refuse_wait(driver, "its `until` could not work out a time");
    if (!wait.is_signalled && given->signal && !given->optional)
        return refuse_wait(driver, "its signal did not come in time");
    const char *cause;
    struct position next = next_position(run, &cause);
    return move(driver, next, cause);
}

/* This asks every resource, but only after a commit that was left pending, or whose worker was lost. */
static bool last_commit_shows(struct driver *driver, struct fault *why)
{
    struct run *run = driver->run;
    if (run->last_commit[0] != '\0' && !commit_shows(driver->db->session, run->last_commit, why))
        return false;
    run->last_commit[0] = '\0';
    return true;
}

/* Flag the run as parked but keep the claim. Do so before the attempt, which may kill this worker too. */
static troth_result report_parked(struct driver *driver, const char *why)
{
    troth_result result =
        set_back(driver, (struct setback){.pause_ms = lease_ms(driver->run), .parks = true, .why = why});
    driver->run->parked = true;
    driver->holds = result == TROTH_OK && db_rows(driver->db, 0) == 1;
    return result;
}

static troth_result meet_deadline(struct driver *driver, unsigned attempts)
{
    const struct run *run = driver->run;
    struct fault cause;
    if (run->plan->saga.pattern == TROTH_PATTERN_FORWARD)
        return park(driver, FOR_EVER, "the deadline passed");
    fault_set(&cause, FAULT_PERMANENT, "the deadline passed%s%s", run->parked ? " while it was parked: " : "",
              run->parked ? run->parked_for.text : "");
    return retreat(driver, attempts, cause.text);
}

/* A worker with other steps cannot undo the run. It leaves that to whichever worker has it at its deadline.
 */
static troth_result park_misfit(struct driver *driver)
{
    return park(
        driver, os_now_ms() < driver->run->deadline_ms ? UNTIL_UNDONE : FOR_EVER,
        "the definition's steps or pattern changed; put them back, and give the new ones a new version");
}

static troth_result advance(struct driver *driver)
{
    const struct run *run = driver->run;
    const troth_saga *saga = &run->plan->saga;
    bool acting = run->at.state == TROTH_SAGA_ACTING;
    unsigned earlier = run->attempts - 1;
    if (!run->fits)
        return park_misfit(driver);
    if (acting && run->aborted)
        return retreat(driver, earlier, "an operator aborted it");
    if (acting && os_now_ms() >= run->deadline_ms)
        return meet_deadline(driver, earlier);
    const char *ran_out = "its attempts ran out, and the last one's worker died or overran";
    bool has_run_out = earlier - run->pardoned >= saga->retries.attempts;
    if (has_run_out && (acting || saga->pattern != TROTH_PATTERN_TCC))
        return give_up(driver, earlier, ran_out);
    if (has_run_out && !run->parked)
        return report_parked(driver, ran_out);
    troth_step waiting = {.is_outage = true};
    if (!last_commit_shows(driver, &waiting.why))
        return handle_failure(driver, TROTH_AGAIN, &waiting);
    if (plan_waits(run->plan, run->at))
        return act_on_wait(driver);
    return plan_action(run->plan, run->at)->transact != NULL ? act_inside(driver) : act_outside(driver);
}

troth_result drive(troth_engine *engine, struct db *db, struct run *run, troth_error *err)
{
    struct driver driver = {engine, db, run, .holds = true};
    troth_result result = TROTH_OK;
    while (driver.holds && result == TROTH_OK)
        result = advance(&driver);
    return error_pass_on(result, &driver.err, err);
}
