/* relay.c - troth relay: a thread for each outbox, so that a database that is down holds up only its own. */
#include "cli/commands.h"
#include "cli/patterns/resources.h"
#include "cli/service.h"
#include "xa/base/os.h"

#include <string.h>

enum { WAIT_MS = 250, PAUSE_MS = 500, MOST_ATTEMPTS = 1000000 };

struct relayer {
    const char *resource;
    troth_session *session;
    troth_relay *relay;
    struct os_thread thread;
    size_t published;
};

/* Log an error when it first occurs or changes, and log its end once a message is published again. */
static void *keep_relaying(void *argument)
{
    struct relayer *relayer = argument;
    troth_error told = {0};
    while (!service_stopping) {
        troth_error err;
        size_t published = 0;
        troth_result result = troth_relay_work(relayer->relay, relayer->session, WAIT_MS, &published, &err);
        relayer->published += published;
        if (result != TROTH_OK) {
            if (strcmp(told.message, err.message) != 0)
                log_line(TROTH_LOG_WARNING, "the outbox in %s is waiting: %s", relayer->resource,
                         err.message);
            told = err;
            os_sleep_ms(PAUSE_MS);
        } else if (published > 0 && told.code != TROTH_OK) {
            log_line(TROTH_LOG_INFO, "the outbox in %s is moving again", relayer->resource);
            told = (troth_error){0};
        }
    }
    log_line(TROTH_LOG_INFO, "published %zu from the outbox in %s", relayer->published, relayer->resource);
    return NULL;
}

static troth_result start(struct call *call, troth_tm *tm, const troth_relay_options *options,
                          struct relayer *relayer)
{
    troth_result result = troth_session_open(tm, &relayer->session, &call->err);
    if (result == TROTH_OK)
        result = troth_relay_open(tm, relayer->resource, options, &relayer->relay, &call->err);
    if (result != TROTH_OK)
        return result;
    log_line(TROTH_LOG_INFO, "relaying the outbox in %s", relayer->resource);
    int errnum = os_thread_start(&relayer->thread, keep_relaying, relayer);
    return errnum == 0 ? TROTH_OK
                       : call_fail(call, TROTH_ESYSTEM, "cannot start a thread: %s", strerror(errnum));
}

static troth_result relay_until_stopped(struct call *call, troth_tm *tm, const troth_relay_options *options)
{
    struct relayer relayers[TROTH_MAX_RESOURCES] = {0};
    troth_result result = TROTH_OK;
    size_t count = 0;
    const char *resource;
    const char *only = call_option(call, "resource");
    for (size_t i = 0;
         result == TROTH_OK && (resource = next_pattern_resource(call->config, only, &i)) != NULL;) {
        relayers[count].resource = resource;
        result = start(call, tm, options, &relayers[count++]);
    }
    if (result == TROTH_OK)
        service_await_stop();
    service_stopping = true;
    for (size_t i = 0; i < count; i++) {
        os_thread_join(&relayers[i].thread);
        troth_relay_close(relayers[i].relay);
    }
    return result;
}

static troth_result run(struct call *call)
{
    troth_relay_options options = {0};
    size_t attempts = 0;
    troth_tm *tm = NULL;
    service_start(call);
    if (!read_time(call, "timeout", "3s", &options.timeout_ms) ||
        !read_count(call, "attempts", MOST_ATTEMPTS, &attempts))
        return TROTH_EUSAGE;
    options.retries.attempts = (unsigned)attempts;
    troth_result result = check_resource_choice(call);
    if (result == TROTH_OK)
        result = service_open(call, &tm);
    if (tm != NULL)
        result = relay_until_stopped(call, tm, &options);
    troth_close(tm);
    return result;
}

const struct command relay_command = {
    .name = "relay",
    .summary = "keep publishing the outboxes' messages",
    .details =
        "It sends them to the configuration's `broker` until SIGINT or SIGTERM, and waits out a database\n"
        "or a broker that is down. Any number may run at once. Like `troth watch`, it also settles what\n"
        "dead processes leave. With --json, the log is lines of JSON on standard output.\n",
    .examples = "  troth relay\n"
                "  troth relay --resource orders --attempts 5\n",
    .options = {{"attempts", "N", "park a message that has been refused this often (20)"},
                {"timeout", "TIME", "wait this long for the broker's confirms (3s)"},
                {"resource", "NAME", "relay only that outbox, not each resource's with patterns = true"}},
    .run = run,
};
