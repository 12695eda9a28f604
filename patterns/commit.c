#include "patterns/commit.h"

static void note_lagging(void *why, const troth_transaction *transaction)
{
    for (size_t i = 0; i < transaction->branch_count; i++) {
        const troth_branch *branch = &transaction->branches[i];
        if (branch->state == TROTH_BRANCH_PREPARED || branch->state == TROTH_BRANCH_UNREACHABLE)
            fault_set(why, FAULT_TRANSIENT,
                      "an earlier commit may not show on \"%s\" yet; see `troth show %s`", branch->resource,
                      transaction->id);
    }
}

bool commit_shows(const troth_session *session, const char *id, struct fault *why)
{
    troth_error failure;
    troth_observer observer = {.context = why, .transaction = note_lagging};
    why->text[0] = '\0';
    if (troth_show(troth_tm_config(troth_session_tm(session)), id, &observer, &failure) != TROTH_OK)
        return fault_set(why, FAULT_TRANSIENT, "an earlier commit cannot be checked: %s", failure.message);
    return why->text[0] == '\0';
}
