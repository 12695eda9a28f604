/*
 * sagas.c - the contenders that are runs of two steps, kept in `orders`:
 *
 *   saga, tcc     troth_saga_run()
 *   queued        troth_saga_start(), then troth_engine_work()
 *   hand, hand-queued   the same durable writes as `saga` and `queued`, as prepared statements on libpq
 *
 * Each step runs the cell's statements on the next of its databases, in one transaction with the run's
 * progress. With no statements it is a call that does nothing, which leaves only the engine's own cost.
 */
#include "tests/bench/load.h"

#include <stdio.h>
#include <stdlib.h>
#include <troth/patterns.h>

enum { STEP_COUNT = 2, KEY_SIZE = 64, TIMED_CLAIMS = 100 };

static const char payload[] = "{\"order\": 1042, \"amount\": 100}";

static troth_tm *tm;
static troth_engine *engine;
static int home; /* The database that keeps the runs. */
static int64_t opened_ns;
static _Thread_local troth_error err;
static _Thread_local struct client *current;

static void check(troth_result result)
{
    if (result != TROTH_OK)
        die(err.message);
}

static void write_key(const struct client *client, char key[KEY_SIZE])
{
    snprintf(key, KEY_SIZE, "%lld-%d-%llu", (long long)opened_ns, client->number,
             (unsigned long long)client->done);
}

static troth_answer update_accounts(troth_step *step, troth_session *session, void *number)
{
    int database = *(const int *)number % cell.databases;
    (void)step;
    (void)session;
    fetch_handle(current, database);
    run_statements(current, database);
    return TROTH_DONE;
}

static troth_answer do_nothing(troth_step *step, void *context)
{
    (void)step;
    (void)context;
    return TROTH_DONE;
}

static void open_manager(void)
{
    char section[KEY_SIZE];
    troth_config *config = bench_config();
    snprintf(section, sizeof section, "resource %s", database_names[home]);
    check(troth_config_set(config, section, "patterns", "true", &err));
    check(troth_patterns_init(config, &err));
    check(troth_open_config(config, &tm, &err));
    troth_config_free(config);
    opened_ns = now_ns();
}

static void open_engine(troth_pattern pattern)
{
    static int numbers[STEP_COUNT] = {0, 1};
    static troth_step_definition steps[STEP_COUNT] = {{.name = "first"}, {.name = "second"}};
    static troth_saga saga = {.name = "bench", .version = 1, .steps = steps, .step_count = STEP_COUNT};
    saga.pattern = pattern;
    for (int i = 0; i < STEP_COUNT; i++) {
        steps[i].action = steps[i].undo =
            cell.statements == 0 ? (troth_action){.call = do_nothing}
                                 : (troth_action){.transact = update_accounts, .context = &numbers[i]};
        if (pattern == TROTH_PATTERN_TCC)
            steps[i].confirm = steps[i].action;
    }
    open_manager();
    check(troth_engine_open(tm, database_names[home], (const troth_saga *[]){&saga, NULL}, &engine, &err));
}

static void open_saga(void)
{
    open_engine(TROTH_PATTERN_BACKWARD);
}

static void open_tcc(void)
{
    open_engine(TROTH_PATTERN_TCC);
}

static void close_engine(void)
{
    troth_engine_close(engine);
    troth_close(tm);
}

static void open_session(struct client *client)
{
    current = client;
    check(troth_session_open(tm, &client->session, &err));
}

static void close_session(struct client *client)
{
    troth_session_close(client->session);
}

static void run_at_once(struct client *client)
{
    char key[KEY_SIZE];
    troth_saga_state state;
    write_key(client, key);
    check(troth_saga_run(engine, client->session, "bench", key, payload, sizeof payload - 1, &state, &err));
    if (state != TROTH_SAGA_DONE)
        die("a run did not finish");
}

static void start(struct client *client)
{
    char key[KEY_SIZE];
    write_key(client, key);
    check(troth_saga_start(engine, client->session, "bench", key, payload, sizeof payload - 1, &err));
}

static void work(struct client *client)
{
    bool worked;
    check(troth_engine_work(engine, client->session, 10000, &worked, &err));
    if (!worked)
        die("no run came due");
}

static void start_and_work(struct client *client)
{
    start(client);
    work(client);
}

double time_claim(void)
{
    struct client client = {0};
    int64_t total_ns = 0;
    home = cell.databases - 1;
    open_saga();
    open_session(&client);
    start_and_work(&client);
    for (client.done = 1; client.done <= TIMED_CLAIMS; client.done++) {
        start(&client);
        int64_t began_ns = now_ns();
        work(&client);
        total_ns += now_ns() - began_ns;
    }
    close_engine();
    return (double)total_ns / 1e6 / TIMED_CLAIMS;
}

#define NOW "(extract(epoch FROM statement_timestamp()) * 1000)::bigint"

static const char *const hand_statements[][2] = {
    {"insert",
     "INSERT INTO hand_runs (name, run_key, id, version, pattern, steps, queue, due_at, epoch, attempts,"
     " started_at, payload) VALUES ('bench', $1, md5($1::bytea), 1, 0, 'first second', 'bench:1', " NOW
     " + $2, 0, 0, " NOW ", $3)"},
    {"claim",
     "UPDATE hand_runs SET epoch = epoch + 1, attempts = attempts + 1, due_at = " NOW " + 31000"
     " WHERE (name, run_key) = (SELECT name, run_key FROM hand_runs WHERE queue = 'bench:1' AND due_at "
     "<= " NOW
     " ORDER BY due_at LIMIT 1 FOR UPDATE SKIP LOCKED) RETURNING encode(run_key, 'escape'), payload"},
    {"first",
     "UPDATE hand_runs SET step = 1, due_at = " NOW " + 31000 WHERE name = 'bench' AND run_key = $1"},
    {"second", "UPDATE hand_runs SET state = 3, queue = '', due_at = " NOW " + 604800000"
               " WHERE name = 'bench' AND run_key = $1"},
};

static PGresult *checked(PGresult *result)
{
    if (PQresultStatus(result) != PGRES_COMMAND_OK && PQresultStatus(result) != PGRES_TUPLES_OK)
        die(PQresultErrorMessage(result));
    return result;
}

static void open_by_hand(void)
{
    opened_ns = now_ns();
}

static void close_by_hand(void)
{
}

static void connect_by_hand(struct client *client)
{
    char port[16];
    snprintf(port, sizeof port, "%d", cell.ports[0]);
    client->pq[0] = PQconnectdbParams(
        (const char *[]){"host", "port", "user", "password", "dbname", "sslmode", NULL},
        (const char *[]){"127.0.0.1", port, "troth", cell.password, database_names[0], "disable", NULL}, 0);
    if (PQstatus(client->pq[0]) != CONNECTION_OK)
        die(PQerrorMessage(client->pq[0]));
    for (size_t i = 0; i < sizeof hand_statements / sizeof *hand_statements; i++)
        PQclear(checked(PQprepare(client->pq[0], hand_statements[i][0], hand_statements[i][1], 0, NULL)));
}

static void disconnect_by_hand(struct client *client)
{
    PQfinish(client->pq[0]);
}

static void write_one_row(struct client *client, const char *statement, int count, const char *const *values)
{
    PGresult *result = checked(PQexecPrepared(client->pq[0], statement, count, values, NULL, NULL, 0));
    if (strtol(PQcmdTuples(result), NULL, 10) != 1)
        die("a hand-written statement missed its row");
    PQclear(result);
}

static void step_by_hand(struct client *client, const char *step, const char *key)
{
    if (cell.statements > 0)
        PQclear(checked(PQexec(client->pq[0], "BEGIN")));
    run_statements(client, 0);
    write_one_row(client, step, 1, &key);
    if (cell.statements > 0)
        PQclear(checked(PQexec(client->pq[0], "COMMIT")));
}

static void run_by_hand(struct client *client)
{
    char key[KEY_SIZE];
    write_key(client, key);
    write_one_row(client, "insert", 3, (const char *[]){key, "31000", payload});
    step_by_hand(client, "first", key);
    step_by_hand(client, "second", key);
}

static void start_and_work_by_hand(struct client *client)
{
    char key[KEY_SIZE];
    PGresult *claimed = NULL;
    write_key(client, key);
    write_one_row(client, "insert", 3, (const char *[]){key, "0", payload});
    while (PQntuples(claimed) == 0) { /* Others may take each run that one snapshot shows. */
        PQclear(claimed);
        claimed = checked(PQexecPrepared(client->pq[0], "claim", 0, NULL, NULL, NULL, 0));
    }
    step_by_hand(client, "first", PQgetvalue(claimed, 0, 0));
    step_by_hand(client, "second", PQgetvalue(claimed, 0, 0));
    PQclear(claimed);
}

const struct contender saga_contenders[] = {
    {"saga", open_saga, open_session, run_at_once, close_session, close_engine, NULL},
    {"tcc", open_tcc, open_session, run_at_once, close_session, close_engine, NULL},
    {"queued", open_saga, open_session, start_and_work, close_session, close_engine, NULL},
    {"hand", open_by_hand, connect_by_hand, run_by_hand, disconnect_by_hand, close_by_hand, NULL},
    {"hand-queued", open_by_hand, connect_by_hand, start_and_work_by_hand, disconnect_by_hand, close_by_hand,
     NULL},
};
