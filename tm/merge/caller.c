#include "tm/merge/caller.h"

#include "tm/base/error.h"
#include "tm/merge/merger.h"

/* Each has a lock of its own, so that a group wakes only its own members. */
struct caller {
    struct submission submission; /* First, so that its report leads here. */
    struct os_lock lock;
    bool is_back;
};

static void wake(struct submission *submission)
{
    struct caller *caller = (struct caller *)submission;
    os_lock(&caller->lock);
    caller->is_back = true;
    os_wake_all(&caller->lock);
    os_unlock(&caller->lock);
}

/* A role or a search path that the application has set on its own connection would not apply on another. */
static bool can_run_elsewhere(const troth_session *session, const struct submission *submission)
{
    BRANCH_EACH (branch, &session->txn) {
        bool is_used = (submission->key.resources & txn_bit_of(&session->txn, branch)) != 0;
        if (is_used && (branch->connection->is_held || branch->connection->is_altered))
            return false;
    }
    return submission->state == SUBMISSION_MERGES && session->tm->merger != NULL &&
           !session->work_call.is_running;
}

static void offer(struct caller *caller, troth_session *session)
{
    struct submission *submission = &caller->submission;
    submission->report = wake;
    submission->has_thread = true;
    caller->is_back = false;
    os_lock_init(&caller->lock);
    if (merger_offer(session->tm->merger, submission, session) == MERGER_HAS_IT) {
        os_lock(&caller->lock);
        while (!caller->is_back) /* The watchdog ends it if it waits past its timeout. */
            os_wait(&caller->lock, NO_DEADLINE);
        os_unlock(&caller->lock);
        if (submission->state == SUBMISSION_ENDED)
            txn_stand_for(&session->txn, &submission->ending);
    }
    os_lock_destroy(&caller->lock);
}

troth_result caller_commit(troth_session *session, troth_batch *batch, const troth_options *options,
                           troth_error *err)
{
    struct caller caller;
    struct submission *submission = &caller.submission;
    struct label label = session_take_label(session);
    troth_result result = submission_init(submission, session->tm, batch, options, err);
    if (result != TROTH_OK)
        return result;
    if (label.text[0] != '\0')
        submission->options.label = label;
    session_start_tries(session, &submission->options);
    if (can_run_elsewhere(session, submission))
        offer(&caller, session);
    if (submission->state != SUBMISSION_ENDED)
        submission_run_alone(submission, session, NULL, NULL);
    return error_pass_on(submission->ending.error.code, &submission->ending.error, err);
}
