#include "tm/txn/txn.h"

#include "tm/base/error.h"
#include "xa/base/unwind.h"

#include <assert.h>
#include <inttypes.h>
#include <string.h>

void txn_move(struct txn *txn, enum txn_phase phase)
{
    static const unsigned legal_moves[] = {
        [TXN_NONE] = BIT(TXN_ACTIVE),
        [TXN_ACTIVE] = BIT(TXN_EXPIRED) | BIT(TXN_ENDING),
        [TXN_EXPIRED] = BIT(TXN_ENDING),
        [TXN_ENDING] = BIT(TXN_PREPARING) | BIT(TXN_ONE_PHASE) | BIT(TXN_ABORTING),
        [TXN_PREPARING] =
            BIT(TXN_VOTED) | BIT(TXN_DECIDED) | BIT(TXN_ONE_PHASE) | BIT(TXN_ABORTING) | BIT(TXN_ENDED),
        [TXN_VOTED] = BIT(TXN_DECIDED) | BIT(TXN_ABORTING) | BIT(TXN_ENDED),
        [TXN_DECIDED] = BIT(TXN_ASYNC) | BIT(TXN_ENDED),
        [TXN_ASYNC] = BIT(TXN_RECLAIMED) | BIT(TXN_DECIDED),
        [TXN_RECLAIMED] = BIT(TXN_DECIDED),
        [TXN_ONE_PHASE] = BIT(TXN_ABORTING) | BIT(TXN_ENDED),
        [TXN_ABORTING] = BIT(TXN_ENDED),
        [TXN_ENDED] = 0,
    };
    assert(legal_moves[txn->phase] & BIT(phase));
    txn->phase = phase;
}

static void reset(struct txn *txn)
{
    assert(txn->phase == TXN_NONE || txn->phase == TXN_ENDED);
    *txn = (struct txn){.tm = txn->tm, .branches = txn->branches};
    BRANCH_EACH (branch, txn)
        *branch = (struct branch){.connection = branch->connection};
}

static void start_lifetime(struct lifetime *lifetime, const struct txn_options *options)
{
    lifetime->timeout_ms = options->timeout_ms;
    lifetime->is_limited_by_retries = options->is_limited_by_retries;
    lifetime->deadline_ms = options_deadline(options);
    lifetime->begun_by = lifetime->used_by = thread_id();
    lifetime->threadless_since_ms = NO_DEADLINE;
}

void txn_begin(struct txn *txn, const struct txn_options *options, struct claim claim)
{
    troth_tm *tm = txn->tm;
    reset(txn);
    BRANCH_EACH (branch, txn) {
        branch->mode =
            (struct rm_mode){(options->read_only & txn_bit_of(txn, branch)) != 0, options->isolation};
        connection_withhold(branch->connection);
    }
    txn->stats = options->is_uncounted ? NULL : &tm->stats;
    txn->span = trace_start(tm, TROTH_SPAN_TRANSACTION);
    start_lifetime(&txn->lifetime, options);
    int64_t began_at = os_unix_time();
    txn->victim.since = (uint32_t)(options->first_began_at != 0 ? options->first_began_at : began_at);
    txn_move(txn, TXN_ACTIVE);
    manager_enter(tm, &txn->entry, claim.owner);
    txn->gtrid = (struct gtrid){tm->application, txn->entry.txid, claim.watermark, began_at, options->label};
    stats_count(txn->stats, COUNTER_BEGUN);
}

void txn_stand_for(struct txn *txn, const struct ending *ending)
{
    reset(txn);
    txn->phase = ending->txid.owner == 0 ? TXN_NONE : TXN_ENDED;
    txn->gtrid.txid = ending->txid;
    txn->error.code = ending->error.code;
    BRANCH_EACH (branch, txn)
        branch->completion =
            (ending->pending & txn_bit_of(txn, branch)) != 0 ? COMPLETION_PENDING : COMPLETION_NONE;
}

void txn_describe_ending(struct txn *txn, struct ending *ending)
{
    ending->txid = txn->gtrid.txid;
    ending->pending = 0;
    ending->error.code = txn_report(txn, &ending->error);
    BRANCH_EACH (branch, txn)
        ending->pending |= branch->completion == COMPLETION_PENDING ? txn_bit_of(txn, branch) : 0;
}

uint64_t txn_bit_of(const struct txn *txn, const struct branch *branch)
{
    return BIT64(branch - txn->branches);
}

bool txn_is_open(const struct txn *txn)
{
    return (BIT(txn->phase) & (BIT(TXN_ACTIVE) | BIT(TXN_EXPIRED))) != 0;
}

bool txn_has_expired(const struct txn *txn)
{
    return txn->lifetime.abandoned || os_now_ms() >= txn->lifetime.deadline_ms;
}

struct branch *txn_branch(const struct txn *txn, const char *resource)
{
    const troth_config *config = txn->tm->config;
    const struct resource_config *found = config_resource(config, resource);
    return found == NULL ? NULL : &txn->branches[found - config->resources];
}

size_t txn_writer_count(const struct txn *txn)
{
    size_t count = 0;
    BRANCH_EACH (branch, txn)
        count += branch_is_writer(branch);
    return count;
}

struct decision txn_decision(const struct txn *txn, struct participant participants[TROTH_MAX_RESOURCES])
{
    size_t count = 0;
    BRANCH_EACH (branch, txn) {
        bool only_read = branch->completion == COMPLETION_NONE && branch->code == XA_RDONLY;
        if (!branch_is_writer(branch) || branch == txn->last_resource || only_read)
            continue;
        participants[count] = participant_at(branch_name(branch), rm_server(branch->connection->rm));
        if (branch->completion != COMPLETION_NONE && branch->completion != COMPLETION_PENDING)
            participants[count].state = PARTICIPANT_DONE;
        count++;
    }
    return (struct decision){txn->gtrid.txid, {participants, count, count}, txn->gtrid.label};
}

void txn_set_cause(struct txn *txn, const struct branch *branch, int code, const struct fault *fault)
{
    static const struct fault cancelled = {
        .kind = FAULT_PERMANENT, .detail.cause = CAUSE_CANCELLED, .text = CANCELLED_TEXT};
    if (txn->abort_cause == ABORT_EXPLAINED)
        return;
    if (txn->victim.is_cancelled) { /* The driver says only that the connection was lost. */
        fault = &cancelled;
        code = XA_RBROLLBACK;
        branch = NULL;
    } else if (txn->victim.is_chosen) { /* The server says only that a statement was cancelled. */
        fault = &txn->victim.cause;
        code = XA_RBDEADLOCK;
    }
    troth_error cause;
    error_from_fault(&cause, TROTH_ROLLED_BACK, branch == NULL ? NULL : branch_name(branch), fault);
    if (txn->abort_cause == ABORT_REQUESTED) {
        const char *reason = txn->error.message;
        if (strstr(reason, fault->text) != NULL)
            memcpy(cause.message, reason, sizeof cause.message);
        else
            line_format(cause.message, sizeof cause.message, "%s: %s", reason, cause.message);
    }
    txn->abort_cause = ABORT_EXPLAINED;
    txn->abort_code = code;
    txn->error = cause;
}

void txn_blame(struct txn *txn, const struct branch *branch)
{
    txn_set_cause(txn, branch, branch->code, branch_fault(branch));
}

void txn_refuse(struct txn *txn, int code, enum fault_kind kind, const char *format, ...)
{
    struct fault fault;
    va_list args;
    va_start(args, format);
    fault_vset(&fault, kind, format, args);
    va_end(args);
    txn_set_cause(txn, NULL, code, &fault);
}

void txn_blame_error(struct txn *txn, const troth_error *error)
{
    txn_refuse(txn, XAER_INVAL, error->retry == TROTH_RETRY_NEVER ? FAULT_PERMANENT : FAULT_TRANSIENT, "%s",
               error->message);
}

void txn_blame_expiry(struct txn *txn)
{
    const struct branch *awaited = txn->lifetime.awaited;
    struct fault fault;
    if (txn->lifetime.abandoned)
        fault_set(&fault, FAULT_TRANSIENT,
                  "the transaction's thread ended; a thread that takes one over must fetch a handle "
                  "within %d ms",
                  HANDOVER_MS);
    else
        fault_set(&fault, FAULT_TRANSIENT,
                  "the transaction ran past its timeout of %" PRId64
                  " ms%s; see who holds the locks that it needs, or allow it longer%s",
                  txn->lifetime.timeout_ms, awaited == NULL ? "" : " while it waited for this server",
                  txn->lifetime.is_limited_by_retries ? " in troth_limit_retries()" : "");
    fault.detail.cause = CAUSE_TIMEOUT;
    txn_set_cause(txn, awaited, XA_RBTIMEOUT, &fault);
}

void txn_note_wait(struct txn *txn, const struct branch *branch)
{
    if (txn_has_expired(txn))
        txn->lifetime.awaited = branch;
}

void txn_set_rollback_only(struct txn *txn, const char *reason)
{
    if (txn_is_rollback_only(txn))
        return;
    txn_refuse(txn, XA_RBROLLBACK, FAULT_PERMANENT, "%s", reason);
    txn->abort_cause = ABORT_REQUESTED;
}

void txn_become_immune(struct txn *txn)
{
    os_lock(&txn->tm->lock);
    txn->victim.is_immune = true;
    while (txn->victim.interrupter_count > 0) /* Each has a deadline. */
        os_wait(&txn->tm->lock, NO_DEADLINE);
    os_unlock(&txn->tm->lock);
    if (txn->victim.is_chosen || txn->victim.is_cancelled)
        txn_set_cause(txn, NULL, XA_RBDEADLOCK, &txn->victim.cause);
}

bool txn_is_rollback_only(const struct txn *txn)
{
    return txn->abort_cause != ABORT_NONE;
}

void txn_trace_answer(const struct txn *txn, const struct branch *branch)
{
    bool succeeded = branch->code == XA_OK || branch->code == XA_RDONLY ||
                     (branch->span.kind == TROTH_SPAN_ROLLBACK && xa_is_rollback(branch->code));
    trace_end(txn->tm, branch->span, txn->gtrid.txid, branch_name(branch),
              succeeded ? NULL : branch_fault(branch)->text);
}

/* The branches take turns, so that those which need a second round trip make it together. */
void txn_collect(struct txn *txn)
{
    bool in_time = !txn_has_expired(txn);
    for (bool more = true; more;) {
        more = false;
        BRANCH_EACH (branch, txn) {
            if (!branch->waiting)
                continue;
            branch->code = rm_collect(branch->connection->rm);
            if (in_time && branch->code == XAER_RMFAIL) {
                txn_note_wait(txn, branch);
                in_time = !txn_has_expired(txn);
            }
            branch->waiting = branch->code == RM_AGAIN;
            more |= branch->waiting;
            if (!branch->waiting)
                txn_trace_answer(txn, branch);
            manager_log_warning_of(branch->connection->resource, branch->connection->rm);
        }
    }
}

troth_result txn_report(struct txn *txn, troth_error *err)
{
    static const troth_result results[] = {
        [VERDICT_COMMITTED] = TROTH_OK,
        [VERDICT_PENDING] = TROTH_OK,
        [VERDICT_ROLLED_BACK] = TROTH_ROLLED_BACK,
        [VERDICT_IN_DOUBT] = TROTH_IN_DOUBT,
        [VERDICT_MIXED] = TROTH_MIXED,
        [VERDICT_HAZARD] = TROTH_MIXED,
    };
    txn->error.code = results[txn->verdict];
    return txn->error.code == TROTH_OK ? TROTH_OK : error_copy(err, &txn->error);
}
