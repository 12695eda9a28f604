#include "tm/txn/trace.h"

#include "xa/base/unwind.h"

#include <time.h>

struct trace_call {
    const troth_config *config;
    troth_span span;
};

struct span_start trace_start(const troth_tm *tm, troth_span_kind kind)
{
    return (struct span_start){kind, tm->config->on_trace == NULL ? 0 : os_now_us()};
}

static void call_on_trace(void *argument)
{
    const struct trace_call *call = argument;
    call->config->on_trace(call->config->trace_context, &call->span);
}

/* Only the callback sees this clock, so the simulator has no need to replace it. */
static int64_t unix_time_us(void)
{
    struct timespec now;
    (void)clock_gettime(CLOCK_REALTIME, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

void trace_end(const troth_tm *tm, struct span_start start, struct txid txid, const char *resource,
               const char *failure)
{
    static const char *const names[] = {
        [TROTH_SPAN_TRANSACTION] = "transaction",
        [TROTH_SPAN_CONNECT] = "connect",
        [TROTH_SPAN_START] = "start",
        [TROTH_SPAN_WORK] = "work",
        [TROTH_SPAN_PREPARE] = "prepare",
        [TROTH_SPAN_DECIDE] = "decide",
        [TROTH_SPAN_COMMIT] = "commit",
        [TROTH_SPAN_ROLLBACK] = "rollback",
    };
    if (start.since_us == 0)
        return;
    char id[TROTH_ID_SIZE];
    txid_to_text(txid, id);
    int64_t duration_us = os_now_us() - start.since_us;
    struct trace_call call = {tm->config,
                              {.kind = start.kind,
                               .name = names[start.kind],
                               .id = id,
                               .resource = resource == NULL ? "" : resource,
                               .start_us = unix_time_us() - duration_us,
                               .duration_us = duration_us,
                               .failure = failure}};
    (void)unwind_catch(call_on_trace, &call, UNWIND_DISCARD);
}
