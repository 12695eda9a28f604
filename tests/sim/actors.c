#include "tests/sim/actors.h"

#include "tests/sim/errands.h"
#include "tests/sim/members.h"
#include "tm/txn/session.h"

#include <string.h>

enum { RESOURCE_COUNT = 4, MOST_THREADS = 5, DEEPEST_SUBORDINATE = 2, SHORT_TIMEOUT_MS = 300 };

/* The fourth resource shares its server with the second. */
static const char *const names[RESOURCE_COUNT] = {"r0", "r1", "r2", "r3"};
static unsigned resource_count;
static char *decisions;
static int64_t heartbeat_ms;

#define NOT_BEGUN ((enum verdict) - 1)

void actors_reset(void)
{
    static char directory[] = "/decisions";
    static char etcd[] = "etcd://sim";
    static char tables[][sizeof "resource:r0"] = {"resource:r0", "resource:r1"};
    bool in_table = sim_setting() == SETTING_TABLE || sim_setting() == SETTING_TABLE_SUBORDINATES;
    resource_count = sim_one_in(4) ? 3 + sim_below(2) : 2;
    decisions = sim_setting() == SETTING_DIRECTORY ? directory : etcd;
    if (in_table)
        decisions = tables[sim_one_in(2)];
    heartbeat_ms = sim_one_in(4) ? 2000 : 0; /* As in a large fleet. */
    errands_reset();
}

bool has_subordinates(void)
{
    return sim_setting() >= SETTING_ETCD_SUBORDINATES;
}

static const troth_config *configuration(void)
{
    static char urls[RESOURCE_COUNT][2] = {"0", "1", "2", "1"};
    static troth_config config = {.name = "sim", .timeout_ms = 4000, .server_timeout_ms = 1000, .host = "h"};
    for (unsigned i = 0; i < RESOURCE_COUNT; i++) {
        memcpy(config.resources[i].name, names[i], strlen(names[i]));
        config.resources[i].url = urls[i];
    }
    config.decisions = decisions;
    config.heartbeat_ms = heartbeat_ms;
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
        void *handle = rm_borrow_handle(session, names[i], &fake_driver);
        if (sim_one_in(48))
            os_sleep_ms(sim_below(3 * SHORT_TIMEOUT_MS));
        if (names[i] != read_only) {
            oracle_wrote(transfer);
            fake_write(handle, transfer);
        }
    }
}

static enum verdict verdict_from(troth_result result)
{
    static const enum verdict verdicts[] = {VERDICT_COMMITTED, VERDICT_ROLLED_BACK, VERDICT_IN_DOUBT,
                                            VERDICT_MIXED};
    return result <= TROTH_MIXED ? verdicts[result] : NOT_BEGUN;
}

/* One statement for each resource from `first` on. */
static enum verdict finish_with_batch(troth_session *session, unsigned first, const troth_options *options)
{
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
    return verdict_from(result);
}

static unsigned note_beginning(troth_session *session)
{
    unsigned known_count = oracle_transfer_count();
    unsigned transfer = oracle_transfer(troth_id(session));
    if (transfer != known_count)
        sim_violate("the id %s was used twice", oracle_id(transfer));
    sim_trace("begins %s", oracle_id(transfer));
    return transfer;
}

static enum verdict run_interactively(troth_session *session, const troth_options *options)
{
    if (troth_begin(session, options, NULL) != TROTH_OK)
        return NOT_BEGUN;
    unsigned count = sim_one_in(4) ? sim_below(resource_count) : resource_count;
    unsigned transfer = note_beginning(session);
    do_work(session, transfer, options->read_only[0], count);
    if (has_subordinates() && !sim_one_in(8))
        errands_delegate(session, transfer, 1);
    if (count < resource_count)
        return finish_with_batch(session, count, NULL);
    if (sim_one_in(16))
        session_rollback(session);
    else
        session_commit(session, sim_one_in(8) ? RETURN_WHEN_DECIDED : RETURN_WHEN_COMPLETED);
    return session->txn.verdict;
}

static void note_verdict(troth_session *session, enum verdict verdict)
{
    unsigned transfer = oracle_transfer(troth_id(session));
    sim_trace("%s has verdict %d: %s", oracle_id(transfer), (int)verdict, session->txn.error.message);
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
        sim_violate("transaction %s ended as mixed: %s", oracle_id(transfer), session->txn.error.message);
    }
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
    if (verdict != NOT_BEGUN)
        note_verdict(session, verdict);
}

/* Returns whether there is a receipt. */
static bool prepare_as_subordinate(troth_session *session, struct errand *errand)
{
    const char *read_only[] = {sim_one_in(8) ? names[sim_below(resource_count)] : NULL, NULL};
    troth_options options = {.read_only = read_only, .timeout_ms = sim_one_in(8) ? SHORT_TIMEOUT_MS : 0};
    troth_result result = troth_join(session, errand->token, &options, NULL);
    sightings.late_subordinates += result == TROTH_ROLLED_BACK;
    if (result != TROTH_OK)
        return false;
    errand->transfer = note_beginning(session);
    oracle_joined(errand->transfer);
    do_work(session, errand->transfer, read_only[0], sim_one_in(2) ? sim_below(resource_count + 1) : 1);
    if (errand->depth < DEEPEST_SUBORDINATE && sim_one_in(4))
        errands_delegate(session, errand->transfer, errand->depth + 1);
    /* Only the root may commit, so that must fail. */
    result = sim_one_in(32) ? troth_commit(session, NULL) : troth_prepare(session, errand->receipt, NULL);
    if (errand->receipt[0] == '\0')
        note_verdict(session, verdict_from(result));
    return errand->receipt[0] != '\0';
}

static void run_errand(troth_session *session, struct errand *errand)
{
    bool prepared = prepare_as_subordinate(session, errand);
    sim_point("before a subordinate answers");
    errand_answer(errand);
    sim_point("after a subordinate answers");
    if (prepared && sim_one_in(8)) /* The moment at which a subordinate's death matters most. */
        process_kill(process_current());
    if (!prepared || sim_one_in(4))
        return;
    enum verdict verdict = verdict_from(troth_await(session, NULL));
    sightings.subordinate_commits += verdict == VERDICT_COMMITTED;
    sightings.nested_commits += verdict == VERDICT_COMMITTED && errand->depth > 1;
    sightings.subordinates_in_doubt += verdict == VERDICT_IN_DOUBT;
    note_verdict(session, verdict);
}

struct worker {
    troth_tm *tm;
    const struct application *application;
    bool is_subordinate;
    struct os_thread thread;
};

static void *run_worker(void *argument)
{
    const struct worker *worker = argument;
    troth_session *session;
    if (troth_session_open(worker->tm, &session, NULL) != TROTH_OK)
        return NULL;
    for (struct errand *errand; worker->is_subordinate && (errand = errand_take()) != NULL;)
        run_errand(session, errand);
    for (unsigned i = 0; !worker->is_subordinate && i < worker->application->transfer_count; i++) {
        if (sim_one_in(8))
            members_run(session, names, resource_count);
        else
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
    unsigned count = application->thread_count + application->subordinate_thread_count;
    for (unsigned i = 0; i < count; i++) {
        workers[i] = (struct worker){tm, application, .is_subordinate = i >= application->thread_count};
        (void)os_thread_start(&workers[i].thread, run_worker, &workers[i]);
    }
    for (unsigned i = 0; i < application->thread_count; i++)
        os_thread_join(&workers[i].thread);
    application->finished = true;
    for (unsigned i = application->thread_count; i < count; i++)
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
    command->saw_revived_branch |= strstr(finding->message, "brought this branch back") != NULL;
    strncpy(command->last_finding, finding->message, sizeof command->last_finding - 1);
}

void *run_recover(void *argument)
{
    struct command *command = argument;
    os_sleep_ms(command->start_after_ms);
    if (command->adopts_first)
        (void)troth_adopt(configuration(), NULL, NULL, NULL);
    if (sim_setting() != SETTING_DIRECTORY && sim_one_in(8)) /* Usually a false alarm. */
        (void)troth_evict(configuration(), "h", NULL, NULL);
    if (sim_one_in(8))
        (void)troth_recover_check(configuration(), NULL, NULL, NULL);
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
        store->ops->survey(store, SURVEY_LOOK, &survey, &fault) ? survey.state.decisions.count : SIZE_MAX;
    survey_release(&survey);
    store->ops->destroy(store);
    return count;
}
