#include "tests/sim/errands.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_ERRANDS = 256, MOST_COPIES = 2, MOST_TOKENS = 2, PATIENCE_MS = 1200 };

static struct errand errands[MOST_ERRANDS];
static size_t errand_count;
static bool closed;

void errands_reset(void)
{
    errand_count = 0;
    closed = false;
}

void errands_close(void)
{
    closed = true;
    fiber_wake(errands);
}

static struct errand *post(const char *token, unsigned depth)
{
    if (errand_count == MOST_ERRANDS)
        abort();
    struct errand *errand = &errands[errand_count++];
    *errand = (struct errand){.sender = process_current(),
                              .depth = depth,
                              .arrives_ms = os_now_ms() + (sim_one_in(12) ? sim_below(2 * PATIENCE_MS) : 0)};
    memcpy(errand->token, token, strlen(token));
    fiber_wake(errands);
    return errand;
}

/* Now and then a process is its own subordinate. */
struct errand *errand_take(void)
{
    for (; !closed; fiber_wait(errands, NO_DEADLINE)) {
        for (struct errand *errand = errands; errand < errands + errand_count; errand++) {
            if (errand->taken || (errand->sender == process_current() && !sim_one_in(4)))
                continue;
            errand->taken = true;
            fiber_wait(NULL, errand->arrives_ms);
            return errand;
        }
    }
    return NULL;
}

void errand_answer(struct errand *errand)
{
    errand->answered = true;
    fiber_wake(errand);
}

static void accept_receipt(troth_session *session, unsigned transfer, const struct errand *errand,
                           int64_t deadline_ms)
{
    while (!errand->answered && os_now_ms() < deadline_ms)
        fiber_wait(errand, deadline_ms);
    for (bool again = errand->answered; again; again = sim_one_in(8)) {
        troth_result result = troth_accept(session, errand->receipt, NULL);
        sim_trace("accepts a receipt: %d", (int)result);
        sightings.second_subordinates += result == TROTH_EUSAGE && errand->receipt[0] != '\0';
        if (result == TROTH_OK)
            oracle_accepted(transfer, errand->transfer);
    }
}

/* It ignores every error, as a careless application would. */
void errands_delegate(troth_session *session, unsigned transfer, unsigned depth)
{
    const struct errand *sent[MOST_TOKENS * MOST_COPIES];
    size_t sent_count = 0;
    for (unsigned tokens = sim_one_in(4) ? MOST_TOKENS : 1; tokens > 0; tokens--) {
        char token[TROTH_TOKEN_SIZE];
        oracle_exported(transfer);
        if (troth_export(session, token, NULL) != TROTH_OK)
            continue;
        for (unsigned copies = sim_one_in(6) ? MOST_COPIES : 1; copies > 0; copies--)
            sent[sent_count++] = post(token, depth);
    }
    int64_t deadline_ms = os_now_ms() + PATIENCE_MS / depth;
    for (size_t i = 0; i < sent_count; i++)
        accept_receipt(session, transfer, sent[i], deadline_ms);
    if (sim_one_in(4)) /* Time for a subordinate to die or give up. */
        os_sleep_ms(sim_below(PATIENCE_MS));
}
