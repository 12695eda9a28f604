#include "tm/txn/retries.h"

#include "xa/base/backoff.h"

enum { MOST_CONFLICTS = 20, FIRST_PAUSE_MS = 2, LONGEST_PAUSE_MS = 200 };

void retries_limit(struct txn_options *options, struct retry_limits limits)
{
    options->most_tries = limits.tries;
    if (limits.total_ms <= 0)
        return;
    options->not_after_ms = LESSER(options->not_after_ms, deadline_after(limits.total_ms));
    options->is_limited_by_retries =
        options->timeout_ms == TROTH_NO_TIMEOUT || options->timeout_ms > limits.total_ms;
    if (options->is_limited_by_retries)
        options->timeout_ms = limits.total_ms; /* So that an error names it. */
}

/*
 * By default there is no limit to giving way to older transactions. A victim keeps the age of its first try,
 * so there are ever fewer of those. One that waits for a branch of its own may do so every time, so that
 * counts as a conflict. The pause is random, so that the same two do not collide again.
 */
bool retries_go_on(struct retries *retries, const struct txn *txn, const troth_error *last)
{
    struct txn_options *options = &retries->options;
    if (last->code != TROTH_ROLLED_BACK || last->retry != TROTH_RETRY_NOW)
        return false;
    retries->try_count++;
    retries->conflict_count += !txn->victim.yields_to_older;
    options->first_began_at = txn->victim.since;
    bool has_tries = options->most_tries == 0 ? retries->conflict_count < MOST_CONFLICTS
                                              : retries->try_count < options->most_tries;
    int64_t pause_ms = backoff_pause_ms(FIRST_PAUSE_MS, LONGEST_PAUSE_MS, retries->try_count);
    if (!has_tries || os_now_ms() + pause_ms >= options->not_after_ms)
        return false;
    os_sleep_ms(pause_ms);
    return true;
}
