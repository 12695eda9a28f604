/* `troth watch` as Prometheus, a browser and a hook see it. */
#include "tests/support/bank.h"
#include "tests/support/child.h"
#include "tests/support/loopback.h"
#include "tests/support/victim.h"
#include "tm/manager/manager.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { PATIENCE_MS = 30000 };

static const char hostile_text[] =
    "</td><script>document.title='taken'</script> &amp; $(touch taken) \033[2J";

static pid_t watcher;
static int port;

/* A port that stays ours until the program ends. It refuses connections unless a watcher listens on it. */
static int reserve_port(void)
{
    int reserved;
    assert_int_equal(setsockopt(loopback_bind(&reserved), SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)),
                     0);
    return reserved;
}

/* The response, with its headers, is left in the bank's shell. */
static const char *request(struct bank *bank, const char *options, const char *path)
{
    bank_run(bank, text("curl -sSi --noproxy '*' -m 20 %s http://127.0.0.1:%d%s", options, port, path));
    return bank->shell.output;
}

static bool has_metric(struct bank *bank, const char *line)
{
    return strstr(request(bank, "", "/metrics"), text("\n%s\n", line)) != NULL;
}

static void start_watcher(struct bank *bank, const char *options)
{
    bank_run(bank, "rm -f out log");
    watcher = child_start("cd '%s' && exec '%s/troth' watch --interval 50ms %s >out 2>log", bank->directory,
                          BUILD_DIRECTORY, options);
}

static void start_serving(struct bank *bank, const char *options)
{
    port = reserve_port();
    start_watcher(bank, text("--listen %d %s", port, options));
    assert_eventually(bank_try(bank, text("grep -q 'serving http://127.0.0.1:%d/' out log", port)),
                      PATIENCE_MS);
    assert_eventually(strstr(request(bank, "", "/metrics"), "200 OK") != NULL, PATIENCE_MS);
}

static bool has_report_since(struct bank *bank, int64_t since_ms)
{
    int64_t asked_ms = test_now_ms();
    const char *line = strstr(request(bank, "", "/metrics"), "\ntroth_report_age_seconds ");
    return line != NULL && strtod(strchr(line, ' '), NULL) * 1000 < (double)(asked_ms - since_ms);
}

/* The second is taken only after the hook has considered the first. */
static void await_two_more_reports(struct bank *bank)
{
    for (int i = 0; i < 2; i++) {
        int64_t now_ms = test_now_ms();
        assert_eventually(has_report_since(bank, now_ms), PATIENCE_MS);
    }
}

static int tear_down(void **state)
{
    if (watcher != 0)
        child_dismiss(&watcher, SIGTERM);
    return bank_tear_down(state);
}
#define watch_test(function) cmocka_unit_test_setup_teardown(function, bank_set_up, tear_down)

/* No server can be made to say just this, so it goes straight into the store. */
static void record_heuristic(struct bank *bank, uint64_t number)
{
    char message[sizeof hostile_text];
    struct fault fault;
    memcpy(message, hostile_text, sizeof message);
    struct outcome outcome = {.key = {0xfeed, number},
                              .kind = OUTCOME_MIXED,
                              .at = time(NULL),
                              .text = message,
                              .label = {"<img src=label>"}};
    if (bank->tm == NULL)
        bank_open(bank);
    struct store *store = bank->tm->store;
    assert_true(store->ops->amend(store, &(struct log_state){.outcomes = {&outcome, 1, 1}}, &fault));
}

static void leave_in_doubt_with_billing_away(struct bank *bank)
{
    victim_kill(&(struct victim){.account = 1, .step = STEP_DECIDED});
    bank_configure(bank, "",
                   text("[resource orders]\nurl = %s\n[resource billing]\nurl = %s\n", server_url(ORDERS),
                        server_url_at(BILLING, reserve_port(), "billing")));
}

static void assert_metrics_pass_promtool(struct bank *bank)
{
    bank_run(bank, text("curl -sSf --noproxy '*' -m 20 http://127.0.0.1:%d/metrics >metrics && "
                        "promtool check metrics <metrics",
                        port));
}

static void test_it_only_reads_and_only_for_loopback_names(void **state)
{
    struct bank *bank = *state;
    start_serving(bank, "");
    assert_eventually(strstr(request(bank, "", "/healthz"), "\r\n\r\nok\n") != NULL, PATIENCE_MS);

    assert_contains(request(bank, "", "/"), "nothing is in doubt");
    assert_contains(bank->shell.output, "<td>orders</td><td>PostgreSQL</td><td><span class=\"good\">up<");
    assert_contains(request(bank, "-I", "/"), "Content-Security-Policy: default-src 'none'");
    assert_contains(request(bank, "-X DELETE", "/"), "HTTP/1.1 405");
    assert_contains(request(bank, "", "/other"), "HTTP/1.1 404");
    assert_contains(request(bank, "-H 'Host: LocalHost:1'", "/"), "HTTP/1.1 200");
    assert_contains(request(bank, "-H 'Host: [::1]'", "/"), "HTTP/1.1 200");
    assert_contains(request(bank, "-H 'Host: localhost.example'", "/"), "HTTP/1.1 403");
    assert_contains(request(bank, "-H 'Host: 127.0.0.1.example:80'", "/metrics"), "HTTP/1.1 403");
    assert_int_equal(bank_troth(bank, text("watch --listen %d", port)), 3);
    assert_contains(bank->shell.output, "in use");
}

static void test_wrong_options_are_refused(void **state)
{
    static const char *const wrong[] = {"--listen :80",      "--listen 65536", "--listen localhost",
                                        "--listen '[::1'",   "--listen ''",    "--interval 0",
                                        "--hook-after soon", "--hook ''"};
    struct bank *bank = *state;
    for (size_t i = 0; i < COUNT_OF(wrong); i++) {
        assert_int_equal(bank_troth(bank, text("watch %s", wrong[i])), 2);
        assert_contains(bank->shell.output, text("troth: %.*s ", (int)strcspn(wrong[i], " "), wrong[i]));
    }
}

static void test_metrics_show_a_branch_in_doubt_and_the_alerts_name_real_ones(void **state)
{
    struct bank *bank = *state;
    leave_in_doubt_with_billing_away(bank);
    start_serving(bank, "");

    assert_eventually(has_metric(bank, "troth_in_doubt_branches 1"), PATIENCE_MS);
    assert_eventually(!has_metric(bank, "troth_in_doubt_oldest_age_seconds 0"), PATIENCE_MS);
    assert_true(has_metric(bank, "troth_in_doubt_transactions 1"));
    assert_true(has_metric(bank, "troth_resource_up{resource=\"billing\"} 0"));
    assert_true(has_metric(bank, "troth_resource_up{resource=\"orders\"} 1"));
    assert_null(strstr(request(bank, "", "/"), sandbox_password()));
    assert_metrics_pass_promtool(bank);
    bank_run(bank, "promtool check rules '" SOURCE_DIRECTORY "/contrib/alerts.yml'");
    bank_run(bank, "for name in $(grep -o 'troth_[a-z_]*' '" SOURCE_DIRECTORY "/contrib/alerts.yml'); do "
                   "grep -q \"^# TYPE $name \" metrics || { echo $name; exit 1; }; done");
}

static void test_without_its_store_it_is_unhealthy_and_claims_no_counts(void **state)
{
    struct bank *bank = *state;
    bank_use_store(bank, "resource:orders");
    start_serving(bank, "--hook 'echo $TROTH_REASONS >>told' --hook-after 100ms");
    assert_eventually(bank_try(bank, "grep -q watching log"), PATIENCE_MS);
    bank_drop_store_tables();

    assert_eventually(has_metric(bank, "troth_store_up 0"), PATIENCE_MS);
    assert_null(strstr(bank->shell.output, "troth_in_doubt"));
    assert_contains(request(bank, "", "/healthz"), "HTTP/1.1 503");
    assert_metrics_pass_promtool(bank);
    assert_eventually(bank_try(bank, "grep -qx problem told"), PATIENCE_MS);
}

static void test_a_browser_shows_hostile_text_as_text(void **state)
{
    struct bank *bank = *state;
    record_heuristic(bank, 1);
    bank_close(bank);
    leave_in_doubt_with_billing_away(bank);
    server_run(ORDERS, "BEGIN; PREPARE TRANSACTION '<img src=x>'");
    /* The same bytes, as an XID's gtrid. */
    server_run(ORDERS, "BEGIN; PREPARE TRANSACTION '1_PGltZyBzcmM9eD4=_Yg=='");
    start_serving(bank, "");

    bank_run(bank,
             text("HOME=$PWD timeout 60 chromium --headless --disable-gpu --disable-quic --no-first-run "
                  "--disable-background-networking --disable-component-update --disable-sync "
                  "--no-proxy-server --user-data-dir=profile %s --dump-dom http://127.0.0.1:%d/ "
                  "2>chromium.log || { tail chromium.log; exit 1; }",
                  geteuid() == 0 ? "--no-sandbox" : "", port));

    const char *dom = bank->shell.output;
    assert_contains(dom, "<title>bank: something needs attention - Troth</title>");
    assert_contains(dom, "<td>billing</td><td>MySQL or MariaDB</td><td><a class=\"bad\"");
    assert_contains(dom, "<div>billing: unreachable</div>");
    assert_contains(dom, "<h2>In doubt (1)</h2>");
    assert_contains(dom, "&lt;/td&gt;&lt;script&gt;document.title='taken'&lt;/script&gt; &amp;amp;");
    assert_contains(dom, "<h2>Foreign branches (2)</h2>");
    assert_contains(dom, ">1_PGltZyBzcmM9eD4=_Yg==<");
    assert_contains(dom, ">&lt;img src=label&gt;<");
    assert_null(strstr(dom, "<script"));
    assert_null(strstr(dom, "<img"));
    assert_null(strchr(dom, '\033'));
}

static void test_the_hook_runs_once_for_each_thing_and_again_after_failing(void **state)
{
    struct bank *bank = *state;
    write_file(text("%s/hook", bank->directory),
               "test -e failed || { touch failed; exit 7; }\n"
               "ls -l /proc/self/fd >files; cat >report; echo noise; echo \"$TROTH_SUMMARY\" >>told\n");
    record_heuristic(bank, 1);
    start_serving(bank, "--json --hook '. ./hook'");
    assert_eventually(bank_try(bank, "grep -q 'ran the hook' out"), PATIENCE_MS);
    record_heuristic(bank, 2);
    assert_eventually(bank_try(bank, "test $(grep -c 'ran the hook' out) -ge 2"), PATIENCE_MS);
    await_two_more_reports(bank);
    child_dismiss(&watcher, SIGTERM);

    bank_run(bank, "cat told");
    assert_string_equal(bank->shell.output, "Heuristic outcomes: 1 new\nHeuristic outcomes: 1 new\n");
    bank_run(bank, "grep -q '\"state\":\"heuristic\".*touch taken' report && test ! -e taken");
    bank_run(bank, "grep -q report files && ! grep socket: files");
    bank_run(bank, "grep -q '\"level\":\"error\".*exited with status 7' out");
    bank_run(bank, "grep -q noise log && ! grep -v '^{\"time\":.*}$' out");
}

static void test_the_hook_waits_for_a_doubt_to_last_but_not_for_a_lost_store(void **state)
{
    struct bank *bank = *state;
    leave_in_doubt_with_billing_away(bank);
    start_serving(bank, "--hook 'echo $TROTH_REASONS >>told' --hook-after 1h");
    await_two_more_reports(bank);
    child_dismiss(&watcher, SIGTERM);
    bank_run(bank, "test ! -e told");

    start_watcher(bank, "--hook 'echo $TROTH_REASONS >>told' --hook-after 100ms");
    assert_eventually(bank_try(bank, "grep -q in_doubt told && grep -q problem told"), PATIENCE_MS);
    child_dismiss(&watcher, SIGTERM);

    bank_run(bank, "rm -r decisions told");
    bank_configure(bank, "", NULL);
    start_watcher(bank, "--hook 'echo $TROTH_REASONS >>told' --hook-after 1h");
    assert_eventually(bank_try(bank, "grep -qx unprovable told"), PATIENCE_MS);
}

static void test_a_first_install_is_healthy_from_its_first_report(void **state)
{
    struct bank *bank = *state;
    bank_run(bank, "rmdir decisions");

    start_serving(bank, "--interval 1h");

    assert_contains(request(bank, "", "/healthz"), "200 OK");
    bank_run(bank, "grep -q 'warning: creating the decisions directory' log");
}

static void test_a_hook_that_hangs_is_killed_with_its_children(void **state)
{
    struct bank *bank = *state;
    record_heuristic(bank, 1);
    start_watcher(bank, "--hook 'sleep 100 & echo $! >>pids; wait' --hook-timeout 200ms");
    assert_eventually(bank_try(bank, "grep -q 'was killed' log && test -s pids"), PATIENCE_MS);
    assert_eventually(bank_try(bank, "! ps -o stat= -p $(head -1 pids) | grep -v Z"), PATIENCE_MS);
}

static void test_a_hook_has_default_signals_and_does_not_hold_up_a_stop(void **state)
{
    struct bank *bank = *state;
    record_heuristic(bank, 1);
    start_watcher(bank, "--hook 'test -e ran && touch again && exec sleep 100; touch ran; kill -PIPE $$' "
                        "--hook-timeout 1h");
    assert_eventually(bank_try(bank, "test -e again"), PATIENCE_MS);
    bank_run(bank, text("grep -q 'died of signal %d' log", SIGPIPE));
    child_dismiss(&watcher, SIGTERM);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        watch_test(test_it_only_reads_and_only_for_loopback_names),
        watch_test(test_wrong_options_are_refused),
        watch_test(test_metrics_show_a_branch_in_doubt_and_the_alerts_name_real_ones),
        watch_test(test_without_its_store_it_is_unhealthy_and_claims_no_counts),
        watch_test(test_a_browser_shows_hostile_text_as_text),
        watch_test(test_the_hook_runs_once_for_each_thing_and_again_after_failing),
        watch_test(test_the_hook_waits_for_a_doubt_to_last_but_not_for_a_lost_store),
        watch_test(test_a_first_install_is_healthy_from_its_first_report),
        watch_test(test_a_hook_that_hangs_is_killed_with_its_children),
        watch_test(test_a_hook_has_default_signals_and_does_not_hold_up_a_stop),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
