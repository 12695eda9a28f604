#include "tests/sim/actors.h"

#include "tm/session.h"

#include <string.h>

enum { RESOURCE_COUNT = 4, MOST_THREADS = 3, SHORT_TIMEOUT_MS = 300 };

/* The fourth resource shares its server with the second. */
static const char *const names[RESOURCE_COUNT] = {"r0", "r1", "r2", "r3"};
static unsigned resource_count;

#define NOT_BEGUN ((enum verdict) - 1)

void actors_reset(void)
{
    resource_count = sim_one_in(4) ? 3 + sim_below(2) : 2;
}

static const troth_config *configuration(void)
{
    static char urls[RESOURCE_COUNT][2] = {"0", "1", "2", "1"};
    static char decisions[] = "/decisions";
    static troth_config config = {
        .name = "sim", .decisions = decisions, .timeout_ms = 4000, .server_timeout_ms = 1000};
    for (unsigned i = 0; i < RESOURCE_COUNT; i++) {
        memcpy(config.resources[i].name, names[i], strlen(names[i]));
        config.resources[i].url = urls[i];
    }
    config.resource_count = resource_count;
    return &config;
}

static void look_up(troth_tm *tm, unsigned transfer)
{
    troth_outcome outcome;
    if (troth_lookup(tm, oracle_id(transfer), &outcome, NULL) != TROTH_OK)
        return;
    sim_trace("looks up %s: %d", oracle_id(transfer), (int)outcome);
    if (outcome == TROTH_OUTCOME_MIXED)
        sim_violate("transaction %s was recorded as mixed", oracle_id(transfer));
    if (outcome == TROTH_OUTCOME_COMMITTED || outcome == TROTH_OUTCOME_ROLLED_BACK)
        oracle_claim(transfer, outcome == TROTH_OUTCOME_COMMITTED ? CLAIM_COMMITTED : CLAIM_ROLLED_BACK);
}

/* It ignores every error, as a careless application would. */
static void do_work(troth_session *session, unsigned transfer, const char *read_only, unsigned count)
{
    for (unsigned i = 0; i < count; i++) {
        if (sim_one_in(8))
            continue;
        void *handle = rm_host_handle(session, names[i], &fake_driver);
        if (sim_one_in(48))
            os_sleep_ms(sim_below(3 * SHORT_TIMEOUT_MS));
        if (names[i] != read_only) {
            oracle_wrote(transfer);
            fake_write(handle, transfer);
        }
    }
}

/* One statement for each resource from `first` on. */
static enum verdict finish_with_batch(troth_session *session, unsigned first, const troth_options *options)
{
    static const enum verdict verdicts[] = {VERDICT_COMMITTED, VERDICT_ROLLED_BACK, VERDICT_IN_DOUBT,
                                            VERDICT_MIXED};
    troth_batch *batch = NULL;
    (void)troth_batch_new(&batch, NULL);
    for (unsigned i = first; i < LESSER(resource_count, COUNT_OF(names)); i++)
        troth_batch_add(batch, names[i], "write", 1);
    if (sim_one_in(4))
        troth_batch_keep_order(batch);
    bool commits_apart = options == NULL && sim_one_in(4);
    troth_result result = commits_apart ? troth_batch_run(session, batch, NULL)
                                        : troth_batch_commit(session, batch, options, NULL);
    troth_batch_free(batch);
    if (commits_apart && result == TROTH_OK)
        result = troth_commit(session, NULL);
    return result <= TROTH_MIXED ? verdicts[result] : NOT_BEGUN;
}

static enum verdict run_interactively(troth_session *session, const troth_options *options)
{
    if (troth_begin(session, options, NULL) != TROTH_OK)
        return NOT_BEGUN;
    unsigned count = sim_one_in(4) ? sim_below(resource_count) : resource_count;
    unsigned known_count = oracle_transfer_count();
    unsigned transfer = oracle_transfer(troth_id(session));
    if (transfer != known_count)
        sim_violate("the id %s was used twice", oracle_id(transfer));
    sim_trace("begins %s", oracle_id(transfer));
    do_work(session, transfer, options->read_only[0], count);
    if (count < resource_count)
        return finish_with_batch(session, count, NULL);
    return sim_one_in(16) ? txn_rollback(session) : txn_commit(session, !sim_one_in(8));
}

static void run_transfer(troth_session *session, bool as_batch)
{
    const char *read_only[] = {sim_one_in(8) ? names[sim_below(resource_count)] : NULL, NULL};
    const char *start[] = {sim_one_in(2) ? names[0] : NULL, names[1], NULL};
    troth_options options = {
        .start = start, .read_only = read_only, .timeout_ms = sim_one_in(2) ? SHORT_TIMEOUT_MS : 0};
    if (as_batch)
        options.start = NULL;
    enum verdict verdict =
        as_batch ? finish_with_batch(session, 0, &options) : run_interactively(session, &options);
    if (verdict == NOT_BEGUN)
        return;
    unsigned transfer = oracle_transfer(troth_id(session));
    sim_trace("%s has verdict %d: %s", oracle_id(transfer), (int)verdict,
              session->doomed ? session->doom.message : "");
    if (verdict == VERDICT_COMMITTED || verdict == VERDICT_PENDING) {
        sightings.committed++;
        oracle_claim(transfer, CLAIM_COMMITTED);
    } else if (verdict == VERDICT_ROLLED_BACK) {
        sightings.rolled_back++;
        oracle_claim(transfer, CLAIM_ROLLED_BACK);
    } else if (verdict == VERDICT_IN_DOUBT) {
        sightings.in_doubt++;
        look_up(session->tm, transfer);
    } else {
        sim_violate("transaction %s ended as mixed: %s", oracle_id(transfer), session->doom.message);
    }
}

struct worker {
    troth_tm *tm;
    const struct application *application;
    struct os_thread thread;
};

static void *run_worker(void *argument)
{
    const struct worker *worker = argument;
    troth_session *session;
    if (troth_session_open(worker->tm, &session, NULL) != TROTH_OK)
        return NULL;
    for (unsigned i = 0; i < worker->application->transfer_count; i++) {
        run_transfer(session, sim_one_in(3) != (i == 1));
        if (sim_one_in(12))
            os_sleep_ms(sim_below(1200));
    }
    return NULL;
}

void *run_application(void *argument)
{
    struct application *application = argument;
    struct worker workers[MOST_THREADS] = {0};
    troth_tm *tm;
    os_sleep_ms(application->start_after_ms);
    if (troth_open_config(configuration(), &tm, NULL) != TROTH_OK)
        return NULL;
    application->opened = true;
    for (unsigned i = 0; i < application->thread_count; i++) {
        workers[i] = (struct worker){.tm = tm, .application = application};
        (void)os_thread_start(&workers[i].thread, run_worker, &workers[i]);
    }
    for (unsigned i = 0; i < application->thread_count; i++)
        os_thread_join(&workers[i].thread);
    os_sleep_ms(application->linger_ms);
    troth_close(tm);
    return NULL;
}

static void see_finding(void *context, const troth_finding *finding)
{
    struct command *command = context;
    sim_trace("finds %d %s %s: %s", (int)finding->kind, finding->id, finding->resource, finding->message);
    sightings.unprovable += finding->kind == TROTH_FOUND_UNPROVABLE;
    if (finding->kind < TROTH_FOUND_IN_DOUBT)
        return;
    command->saw_damage |= strstr(finding->message, "damaged") != NULL;
    strncpy(command->last_finding, finding->message, sizeof command->last_finding - 1);
}

void *run_recover(void *argument)
{
    struct command *command = argument;
    os_sleep_ms(command->start_after_ms);
    if (command->adopts_first)
        (void)troth_adopt(configuration(), NULL, NULL, NULL);
    if (sim_one_in(8))
        (void)troth_status(configuration(), NULL, NULL, NULL);
    command->result = troth_recover(configuration(), see_finding, command, NULL);
    sim_trace("recover gives %d", (int)command->result);
    return NULL;
}

void *run_lookups(void *unused)
{
    troth_tm *tm;
    if (troth_open_config(configuration(), &tm, NULL) != TROTH_OK)
        return unused;
    for (unsigned transfer = 0; transfer < oracle_transfer_count(); transfer++)
        look_up(tm, transfer);
    troth_close(tm);
    return unused;
}

size_t count_decisions(void)
{
    struct store *store = directory_store_create(configuration()->decisions);
    struct survey survey = {0};
    struct fault fault;
    size_t count =
        store->ops->survey(store, SURVEY_LOOK, &survey, &fault) ? survey.ledger.decisions.count : SIZE_MAX;
    survey_release(&survey);
    store->ops->destroy(store);
    return count;
}
