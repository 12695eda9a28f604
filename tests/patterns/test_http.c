/* HTTP steps, in real runs against a participant on loopback that uses the barrier. */
#include "tests/support/bank.h"
#include "tests/support/child.h"
#include "tests/support/endpoint.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <troth/patterns.h>
#include <unistd.h>

enum { MOST_REQUESTS = 64, DOWN_COUNT = 6, PATIENCE_MS = 30000 };

struct request {
    char path[32];
    char id[TROTH_BARRIER_ID_SIZE];
    char idempotency_key[128];
    char key[128];
    char first_result[64];
    char body[64];
    char authorization[64];
    char content_type[64];
    bool omitted;
    troth_phase phase;
    int port;
};

static struct {
    troth_tm *tm;
    int port;
    pthread_mutex_t mutex;
    struct request seen[MOST_REQUESTS];
    size_t count;
    _Atomic int undone;
    _Atomic unsigned late_status;
} participant = {.mutex = PTHREAD_MUTEX_INITIALIZER};

/* Accounts 1, 2 and 3 count actions, confirms and undos. */
static troth_answer count_phase(troth_session *session, void *context)
{
    const struct request *request = context;
    if (strcmp(request->path, "/refuse") == 0)
        return TROTH_REFUSED;
    const char *sql =
        text("UPDATE accounts SET balance = balance + 1 WHERE id = %d", 1 + (int)request->phase);
    return session_run(session, BILLING, sql) ? TROTH_DONE : TROTH_AGAIN;
}

static unsigned serve(struct request *request)
{
    static const unsigned statuses[] = {[TROTH_AGAIN] = 503, [TROTH_DONE] = 200, [TROTH_REFUSED] = 422};
    troth_session *session;
    if (troth_session_open(participant.tm, &session, NULL) != TROTH_OK)
        return 503;
    troth_answer answer =
        troth_barrier_run(session, "billing", request->id, request->phase, NULL, count_phase, request, NULL);
    troth_session_close(session);
    return statuses[answer];
}

/* Returns how many came before it. */
static size_t record(const struct http_request *http, struct request *request)
{
    snprintf(request->path, sizeof request->path, "%s", http->path);
    snprintf(request->body, sizeof request->body, "%s", http->body);
    COPY_HEADER(request->id, http, "Troth-Id");
    COPY_HEADER(request->idempotency_key, http, "Idempotency-Key");
    COPY_HEADER(request->authorization, http, "Authorization");
    COPY_HEADER(request->content_type, http, "Content-Type");
    COPY_HEADER(request->key, http, "Troth-Key");
    COPY_HEADER(request->first_result, http, "Troth-Result-first");
    request->omitted = http_header(http, "Troth-Omitted-first")[0] != '\0';
    troth_phase_parse(http_header(http, "Troth-Phase"), &request->phase);
    request->port = http->client_port;
    pthread_mutex_lock(&participant.mutex);
    size_t index = participant.count;
    if (index < MOST_REQUESTS)
        participant.seen[participant.count++] = *request;
    pthread_mutex_unlock(&participant.mutex);
    return index;
}

static struct http_reply reply(unsigned status, size_t size)
{
    static char body[TROTH_MAX_PAYLOAD + 1] = "r\r\n1";
    return (struct http_reply){status, body, size, .location = "/ok"};
}

static struct http_reply quote(const struct request *request, unsigned status)
{
    static char body[512];
    int size =
        snprintf(body, sizeof body, "no funds\n for %s, password secret%300s", request->authorization, "end");
    return (struct http_reply){status, body, (size_t)size, NULL};
}

static const unsigned unclear_statuses[] = {307, 400, 401, 404, 409, 429, 500};
enum { UNCLEAR_COUNT = sizeof unclear_statuses / sizeof unclear_statuses[0] };

static struct http_reply act_by_path(const struct http_request *http)
{
    struct request *request = &(struct request){0};
    size_t index = record(http, request);
    const char *path = request->path;
    bool is_action = request->phase == TROTH_PHASE_ACTION;
    if (strcmp(path, "/slow") == 0 && index < DOWN_COUNT)
        return reply(202, 1);
    if (strcmp(path, "/reconsider") == 0 && is_action)
        return reply(index == 0 && serve(request) == 200 ? 202 : 422, 1);
    if (strncmp(path, "/status/", 8) == 0 && is_action)
        return quote(request, (unsigned)strtoul(path + 8, NULL, 10));
    if (strcmp(path, "/quote") == 0)
        return (struct http_reply){400, participant.seen[index].body, strlen(request->body), NULL};
    if (strcmp(path, "/unclear") == 0 && index < UNCLEAR_COUNT)
        return reply(unclear_statuses[index], 4);
    if (strcmp(path, "/down") == 0 && index < DOWN_COUNT)
        return index % 2 == 0 ? reply(503, 4) : (struct http_reply){0};
    if (strcmp(path, "/fickle") == 0 && request->phase == TROTH_PHASE_ACTION && index > 1)
        return reply(422, 4);
    bool is_late = strcmp(path, "/late") == 0 && request->phase == TROTH_PHASE_ACTION;
    for (int64_t until_ms = test_now_ms() + PATIENCE_MS;
         is_late && !participant.undone && test_now_ms() < until_ms;)
        test_sleep_ms(10);
    unsigned status = serve(request);
    if (is_late)
        participant.late_status = status;
    participant.undone += request->phase == TROTH_PHASE_UNDO;
    if ((strcmp(path, "/lose") == 0 || strcmp(path, "/fickle") == 0) && index < 2)
        return (struct http_reply){0};
    return reply(status, strcmp(path, "/huge") == 0    ? TROTH_MAX_PAYLOAD + 1
                         : strcmp(path, "/large") == 0 ? TROTH_MAX_PAYLOAD / 2
                                                       : 4);
}

static int set_up_bank(void **state)
{
    bank_set_up(state);
    struct bank *bank = *state;
    bank_drop_store_tables();
    bank_configure_patterns(bank, "");
    bank_open(bank);
    participant.tm = bank->tm;
    return (int)troth_patterns_init(troth_tm_config(bank->tm), NULL);
}

static char urls[2][128];
static troth_step_definition steps[2];
static troth_saga saga;
static troth_engine *engine;
static troth_saga_info last_run;
static char last_error[1024];
static char last_cause[1024];

static int set_up(void **state)
{
    (void)state;
    server_run(BILLING, "UPDATE accounts SET balance = 0");
    server_run(ORDERS, "DELETE FROM troth_runs");
    participant.count = 0;
    participant.undone = 0;
    saga = (troth_saga){.name = "trip", .steps = steps, .step_count = 2, .retries = {20, 1, 5}};
    participant.port = endpoint_start(act_by_path, NULL);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    troth_engine_close(engine);
    endpoint_stop();
    unsetenv("SSL_CERT_FILE");
    unsetenv("all_proxy");
    engine = NULL;
    return 0;
}

static void define(const char *scheme, const char *first, const char *second)
{
    for (size_t i = 0; i < 2; i++) {
        snprintf(urls[i], sizeof urls[i], "%s://user:secret@127.0.0.1:%d%s", scheme, participant.port,
                 i == 0 ? first : second);
        steps[i] = (troth_step_definition){i == 0 ? "first" : "second",
                                           {.url = urls[i]},
                                           {.url = urls[i]},
                                           {.url = saga.pattern == TROTH_PATTERN_TCC ? urls[i] : NULL}};
    }
}

static troth_result open_engine(struct bank *bank)
{
    return troth_engine_open(bank->tm, "orders", (const troth_saga *[]){&saga, NULL}, &engine, &bank->err);
}

static void keep_run(void *unused, const troth_saga_info *run)
{
    (void)unused;
    last_run = *run;
    snprintf(last_error, sizeof last_error, "%s", run->error);
    snprintf(last_cause, sizeof last_cause, "%s", run->cause);
}

static bool has_stopped(struct bank *bank, const char *key)
{
    assert_result(troth_engine_work(engine, bank->session, 0, NULL, &bank->err), TROTH_OK, &bank->err);
    assert_int_equal(troth_saga_show(bank->session, "orders", "trip", key, keep_run, NULL, NULL), TROTH_OK);
    return last_run.parked || last_run.state >= TROTH_SAGA_DONE;
}

static troth_saga_state run(struct bank *bank, const char *key)
{
    if (engine == NULL)
        assert_result(open_engine(bank), TROTH_OK, &bank->err);
    assert_result(troth_saga_run(engine, bank->session, "trip", key, "{}", 2, NULL, &bank->err), TROTH_OK,
                  &bank->err);
    assert_eventually(has_stopped(bank, key), PATIENCE_MS);
    return last_run.state;
}

static void assert_effects(int actions, int confirms, int undos)
{
    assert_int_equal(bank_balance(BILLING, 1), actions);
    assert_int_equal(bank_balance(BILLING, 2), confirms);
    assert_int_equal(bank_balance(BILLING, 3), undos);
}

static void test_a_later_step_gets_the_payload_key_and_result_on_the_same_connection(void **state)
{
    define("http", "/ok", "/ok");
    assert_int_equal(run(*state, "a b\r\nX: \xff%"), TROTH_SAGA_DONE);
    assert_effects(2, 0, 0);
    assert_string_equal(participant.seen[1].body, "{}");
    assert_string_equal(participant.seen[1].key, "a%20b%0D%0AX%3A%20%FF%25");
    assert_string_equal(participant.seen[1].first_result, "r%0D%0A1");
    assert_int_equal(participant.seen[1].port, participant.seen[0].port);
}

static void test_a_result_too_large_for_a_header_is_named(void **state)
{
    define("http", "/large", "/ok");
    assert_int_equal(run(*state, "k"), TROTH_SAGA_DONE);
    assert_int_equal(last_run.result_sizes[0], TROTH_MAX_PAYLOAD / 2);
    assert_true(participant.seen[1].omitted);
}

static void test_unclear_statuses_are_retried_with_one_key(void **state)
{
    define("http", "/unclear", "/ok");
    assert_int_equal(run(*state, "k"), TROTH_SAGA_DONE);
    assert_effects(2, 0, 0);
    assert_int_equal(participant.count, UNCLEAR_COUNT + 2);
    for (size_t i = 1; i <= UNCLEAR_COUNT; i++) {
        assert_string_equal(participant.seen[i].path, "/unclear");
        assert_string_equal(participant.seen[i].idempotency_key, participant.seen[0].idempotency_key);
    }
    assert_string_not_equal(participant.seen[UNCLEAR_COUNT + 1].idempotency_key,
                            participant.seen[0].idempotency_key);
}

static void replay_backwards(void)
{
    for (size_t i = participant.count; i-- > 0;)
        assert_int_not_equal(serve(&participant.seen[i]), 503);
}

static void test_tcc_survives_lost_replies_and_replays(void **state)
{
    saga.pattern = TROTH_PATTERN_TCC;
    define("http", "/lose", "/ok");
    assert_int_equal(run(*state, "k"), TROTH_SAGA_DONE);
    assert_int_equal(participant.count, 6);
    replay_backwards();
    assert_effects(2, 2, 0);
}

static void test_422_undoes_the_run(void **state)
{
    define("http", "/ok", "/refuse");
    assert_int_equal(run(*state, "k"), TROTH_SAGA_UNDONE);
    replay_backwards();
    assert_effects(1, 0, 1);
}

static void test_an_action_that_arrives_after_its_undo_is_refused(void **state)
{
    saga.pattern = TROTH_PATTERN_TCC;
    saga.deadline_ms = 1500;
    define("http", "/late", "/ok");
    assert_int_equal(run(*state, "k"), TROTH_SAGA_UNDONE);
    assert_eventually(participant.late_status != 0, PATIENCE_MS);
    assert_int_equal(participant.late_status, 422);
    assert_effects(0, 0, 0);
}

static void assert_parks_with(struct bank *bank, const char *reason)
{
    saga.pattern = TROTH_PATTERN_FORWARD;
    saga.retries.attempts = 1;
    assert_int_equal(run(bank, "k"), TROTH_SAGA_ACTING);
    assert_contains(last_error, reason);
    assert_null(strstr(last_error, "secret"));
}

static void test_a_reply_over_the_limit_is_not_done(void **state)
{
    define("http", "/huge", "/ok");
    assert_parks_with(*state, "is over 1048576 bytes");
}

static void test_a_large_reply_to_an_undo_is_done(void **state)
{
    define("http", "/huge", "/refuse");
    steps[0].action.url = NULL;
    assert_int_equal(run(*state, "k"), TROTH_SAGA_UNDONE);
}

static void test_an_endpoint_that_is_down_uses_up_no_attempt(void **state)
{
    saga.retries.attempts = 2;
    define("http", "/down", "/ok");
    run(*state, "k");
    assert_true(last_run.parked);
    assert_eventually(has_stopped(*state, "k") && last_run.state == TROTH_SAGA_DONE, PATIENCE_MS);
    assert_int_equal(participant.count, DOWN_COUNT + 2);
}

/* On a reused connection, libcurl would send it again unseen, and the refusal would seem to be the only
 * answer. */
static void test_an_action_whose_reply_was_lost_is_undone_though_its_copy_is_refused(void **state)
{
    define("http", "/ok", "/fickle");
    assert_int_equal(run(*state, "k"), TROTH_SAGA_UNDONE);
    assert_effects(2, 0, 2);
}

static void test_a_proxy_in_the_environment_is_ignored(void **state)
{
    setenv("all_proxy", text("socks5://127.0.0.1:%d", participant.port), 1); /* Which speaks no SOCKS. */
    saga.retries.attempts = 1;
    define("http", "/ok", "/ok");
    assert_int_equal(run(*state, "k"), TROTH_SAGA_DONE);
}

static void serve_tls_as(struct bank *bank, const char *name)
{
    assert_int_equal(
        shell_run(
            &bank->shell,
            "cd '%s' && openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test "
            "-addext subjectAltName=%s -keyout key -out crt 2>/dev/null && cat key crt",
            bank->directory, name),
        0);
    participant.port = endpoint_start(act_by_path, bank->shell.output);
    define("https", "/ok", "/ok");
}

static void trust_that_certificate(const struct bank *bank)
{
    setenv("SSL_CERT_FILE", text("%s/crt", bank->directory), 1);
}

static void test_https_steps_run_on_one_connection(void **state)
{
    serve_tls_as(*state, "IP:127.0.0.1");
    trust_that_certificate(*state);
    assert_int_equal(run(*state, "k"), TROTH_SAGA_DONE);
    assert_effects(2, 0, 0);
    assert_int_equal(participant.seen[1].port, participant.seen[0].port);
}

static void test_an_unknown_certificate_gets_no_request(void **state)
{
    serve_tls_as(*state, "IP:127.0.0.1");
    assert_parks_with(*state, "certificate");
    assert_int_equal(participant.count, 0);
}

static void test_a_certificate_for_another_host_gets_no_request(void **state)
{
    serve_tls_as(*state, "DNS:other.invalid");
    trust_that_certificate(*state);
    assert_parks_with(*state, "subject name");
    assert_int_equal(participant.count, 0);
}

static void test_a_child_leaves_its_parents_connection_alone(void **state)
{
    define("http", "/ok", "/ok");
    assert_int_equal(run(*state, "before"), TROTH_SAGA_DONE);
    pid_t child = child_fork();
    if (child == 0) {
        troth_engine_close(engine);
        _exit(0);
    }
    assert_int_equal(child_wait(child), 0);
    assert_int_equal(run(*state, "after"), TROTH_SAGA_DONE);
    assert_int_equal(participant.seen[3].port, participant.seen[0].port);
}

static void test_bad_definitions_are_refused_at_open(void **state)
{
    struct bank *bank = *state;
    define("ftp", "/ok", "/ok");
    assert_int_equal(open_engine(bank), TROTH_EUSAGE);
    assert_null(strstr(bank->err.message, "secret"));
    define("http", "/ok", "/ok");
    saga.content_type = "text/plain\r\nX: y";
    assert_int_equal(open_engine(bank), TROTH_EUSAGE);
    assert_contains(bank->err.message, "content type");
}

static void test_202_is_asked_again_without_using_up_attempts(void **state)
{
    saga.retries.attempts = 2;
    define("http", "/slow", "/ok");
    run(*state, "k");
    assert_contains(last_error, "has not finished; it answered with HTTP status 202");
    assert_eventually(has_stopped(*state, "k") && last_run.state == TROTH_SAGA_DONE, PATIENCE_MS);
    assert_int_equal(participant.count, DOWN_COUNT + 2);
    assert_string_equal(participant.seen[DOWN_COUNT].idempotency_key, participant.seen[0].idempotency_key);
    assert_string_equal(participant.seen[DOWN_COUNT + 1].first_result, "r%0D%0A1");
}

static void test_an_accepted_action_is_undone_with_its_run(void **state)
{
    define("http", "/reconsider", "/ok");
    assert_int_equal(run(*state, "k"), TROTH_SAGA_UNDONE);
    assert_effects(1, 0, 1);
}

static void give_second_step(const troth_http_options *http)
{
    static troth_step_options options;
    options = (troth_step_options){.step = "second", .action_http = http};
    saga.options = &options;
    saga.option_count = 1;
}

static void test_a_listed_status_refuses_and_the_reason_hides_secrets(void **state)
{
    troth_header token = {"Authorization", "Bearer tok3n/of+today"};
    troth_http_options http = {.refusing = (const int[]){402, 0}, .headers = &token, .header_count = 1};
    define("http", "/ok", "/status/402");
    give_second_step(&http);
    assert_int_equal(run(*state, "k"), TROTH_SAGA_UNDONE);
    assert_effects(1, 0, 1);
    assert_string_equal(participant.seen[1].authorization, token.value);
    assert_contains(last_cause, "refused with HTTP status 402: no funds");
    assert_contains(last_cause, "for ***, password ***");
    assert_null(strstr(last_cause, "end"));
}

static void test_a_reason_hides_what_it_quotes_of_the_steps_own_body(void **state)
{
    troth_http_options http = {.body = "{\"password\":\"hunter22\",\"card\":4111111111111111}"};
    define("http", "/ok", "/quote");
    give_second_step(&http);
    assert_parks_with(*state, "status 400: {\"password\":\"***\",\"card\":***}");
}

static void test_a_status_that_is_not_listed_fails_with_the_start_of_its_body(void **state)
{
    troth_http_options http = {.refusing = (const int[]){402, 0}};
    define("http", "/ok", "/status/422");
    give_second_step(&http);
    assert_parks_with(*state, "answered with HTTP status 422: no funds");
    assert_contains(last_error, "for ***, password ***");
}

static void test_a_listed_status_is_done_and_a_fixed_body_is_sent(void **state)
{
    troth_http_options http = {.done = (const int[]){202, 0}, .body = "a=1", .content_type = "text/plain"};
    define("http", "/ok", "/status/202");
    give_second_step(&http);
    assert_int_equal(run(*state, "k"), TROTH_SAGA_DONE);
    assert_string_equal(participant.seen[1].body, "a=1");
    assert_string_equal(participant.seen[1].content_type, "text/plain");
}

static troth_answer sign_anew(troth_step *step, troth_request *request, void *context)
{
    int *calls = context;
    if (++*calls == 1)
        return troth_step_outage(step, "there is no token yet");
    const char *body = text("%s%s", troth_step_payload(step, NULL), troth_step_result(step, "first", NULL));
    troth_request_set_header(request, "authorization", text("Bearer %d", *calls));
    troth_request_set_body(request, body, strlen(body));
    return TROTH_DONE;
}

static void test_each_attempt_is_prepared_anew(void **state)
{
    int calls = 0;
    troth_http_options http = {
        .headers = &(troth_header){"Authorization", "fixed"}, .header_count = 1, .prepare = sign_anew};
    define("http", "/ok", "/lose");
    steps[1].action.context = &calls;
    give_second_step(&http);
    assert_int_equal(run(*state, "k"), TROTH_SAGA_DONE);
    assert_int_equal(participant.count, 3);
    assert_string_equal(participant.seen[1].authorization, "Bearer 2");
    assert_string_equal(participant.seen[2].authorization, "Bearer 3");
    assert_string_equal(participant.seen[2].body, "{}r\r\n1");
}

static troth_answer copy_result_to_header(troth_step *step, troth_request *request, void *unused)
{
    (void)unused;
    troth_request_set_header(request, "Ticket", troth_step_result(step, "first", NULL));
    troth_request_set_header(request, "Fine", "yes");
    return TROTH_DONE;
}

static void test_a_header_with_a_line_break_is_never_sent(void **state)
{
    troth_http_options http = {.prepare = copy_result_to_header};
    define("http", "/ok", "/ok");
    give_second_step(&http);
    assert_parks_with(*state, "header Ticket needs a value");
    assert_int_equal(participant.count, 1);
}

static void test_bad_options_are_refused_at_open(void **state)
{
    struct bank *bank = *state;
    const troth_http_options bad[] = {
        {.headers = &(troth_header){"Token", "secret\r\nX: y"}, .header_count = 1},
        {.headers = &(troth_header){"Token: secret", ""}, .header_count = 1},
        {.headers = &(troth_header){"content-length", "0"}, .header_count = 1},
        {.headers = &(troth_header){"Troth-Phase", "undo"}, .header_count = 1},
        {.header_count = 1},
        {.content_type = "text/plain\r\nX: y"},
        {.refusing = (const int[]){42, 0}},
        {.refusing = (const int[]){404, 0}, .done = (const int[]){404, 0}},
    };
    define("http", "/ok", "/ok");
    for (size_t i = 0; i < sizeof bad / sizeof bad[0]; i++) {
        give_second_step(&bad[i]);
        assert_int_equal(open_engine(bank), TROTH_EUSAGE);
        assert_null(strstr(bank->err.message, "secret"));
    }
}

/* Start a run, and put the time in its id back. */
static void start_days_ago(struct bank *bank, const char *key, int days)
{
    assert_ok(troth_saga_start(engine, bank->session, "trip", key, "{}", 2, &bank->err));
    server_run(ORDERS,
               text("UPDATE troth_runs SET id = %lld || substr(id, 11, 10) || '00000' || substr(id, 26)"
                    " WHERE run_key = '%s'",
                    (long long)time(NULL) - days * 86400LL, key));
}

/* Leave one new run, whose id tells which runs have ended. */
static void start_a_telling_run(struct bank *bank)
{
#define TELLING "SELECT min(id) FROM troth_runs WHERE substr(id, 21, 5) <> '00000'"
    for (int key = 0; server_number(ORDERS, "SELECT count(min) FROM (" TELLING ") telling") == 0;) {
        assert_in_range(key, 0, 10000);
        bank_begin(bank, NULL);
        for (int last = key + 100; key < last; key++)
            assert_ok(troth_saga_start(engine, bank->session, "trip", text("%d", key), "{}", 2, &bank->err));
        assert_commit(bank, TROTH_OK);
    }
    server_run(ORDERS, "DELETE FROM troth_runs WHERE run_key < 'a' AND id <> (" TELLING ")");
}

static long long rows_older_than(int days)
{
    return server_number(BILLING, text("SELECT count(*) FROM troth_barrier_calls WHERE issued_s < %lld",
                                       (long long)time(NULL) - days * 86400LL));
}

static void test_a_run_that_is_parked_for_months_can_be_undone_while_ended_runs_are_pruned(void **state)
{
    struct bank *bank = *state;
    server_run(BILLING, "DELETE FROM troth_barrier_callers WHERE caller <> '-'");
    server_run(BILLING, text("UPDATE troth_horizons SET horizon_s = %lld", (long long)time(NULL) - 86400));
    saga.retries.attempts = 1;
    define("http", "/ok", "/ok");
    assert_ok(open_engine(bank));
    start_days_ago(bank, "ended", 90);
    assert_eventually(has_stopped(bank, "ended"), PATIENCE_MS);
    troth_engine_close(engine);
    define("http", "/ok", "/status/500");
    assert_ok(open_engine(bank));
    start_days_ago(bank, "parked", 60);
    assert_eventually(has_stopped(bank, "parked"), PATIENCE_MS);
    assert_int_equal(rows_older_than(80), 2);

    troth_engine_close(engine);
    assert_ok(open_engine(bank));
    server_run(ORDERS, "DELETE FROM troth_sagas");
    assert_ok(troth_engine_work(engine, bank->session, 0, NULL, &bank->err));
    start_a_telling_run(bank);
    assert_ok(troth_engine_work(engine, bank->session, PATIENCE_MS, NULL, &bank->err));
    assert_int_equal(rows_older_than(80), 0);
    assert_int_equal(rows_older_than(50), 1);

    assert_ok(troth_saga_steer(bank->session, "orders", "trip", "parked", TROTH_STEER_ABORT, &bank->err));
    assert_eventually(has_stopped(bank, "parked") && last_run.state == TROTH_SAGA_UNDONE, PATIENCE_MS);
    assert_effects(4, 0, 1);
}

#define http_test(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        http_test(test_a_later_step_gets_the_payload_key_and_result_on_the_same_connection),
        http_test(test_a_result_too_large_for_a_header_is_named),
        http_test(test_unclear_statuses_are_retried_with_one_key),
        http_test(test_tcc_survives_lost_replies_and_replays),
        http_test(test_422_undoes_the_run),
        http_test(test_an_action_that_arrives_after_its_undo_is_refused),
        http_test(test_a_reply_over_the_limit_is_not_done),
        http_test(test_a_large_reply_to_an_undo_is_done),
        http_test(test_an_endpoint_that_is_down_uses_up_no_attempt),
        http_test(test_an_action_whose_reply_was_lost_is_undone_though_its_copy_is_refused),
        http_test(test_a_proxy_in_the_environment_is_ignored),
        http_test(test_https_steps_run_on_one_connection),
        http_test(test_a_certificate_for_another_host_gets_no_request),
        http_test(test_an_unknown_certificate_gets_no_request),
        http_test(test_a_child_leaves_its_parents_connection_alone),
        http_test(test_bad_definitions_are_refused_at_open),
        http_test(test_202_is_asked_again_without_using_up_attempts),
        http_test(test_an_accepted_action_is_undone_with_its_run),
        http_test(test_a_listed_status_refuses_and_the_reason_hides_secrets),
        http_test(test_a_reason_hides_what_it_quotes_of_the_steps_own_body),
        http_test(test_a_status_that_is_not_listed_fails_with_the_start_of_its_body),
        http_test(test_a_listed_status_is_done_and_a_fixed_body_is_sent),
        http_test(test_each_attempt_is_prepared_anew),
        http_test(test_a_header_with_a_line_break_is_never_sent),
        http_test(test_bad_options_are_refused_at_open),
        http_test(test_a_run_that_is_parked_for_months_can_be_undone_while_ended_runs_are_pruned),
    };
    return cmocka_run_group_tests(tests, set_up_bank, bank_tear_down);
}
