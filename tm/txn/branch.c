#include "tm/txn/branch.h"

#include <assert.h>

void branch_move(struct branch *branch, enum branch_phase phase)
{
    static const unsigned legal_moves[] = {
        [BRANCH_UNUSED] = BIT(BRANCH_ENLISTED),
        [BRANCH_ENLISTED] = BIT(BRANCH_STARTED),
        [BRANCH_STARTED] = BIT(BRANCH_ENLISTED) | BIT(BRANCH_PREPARING) | BIT(BRANCH_RELEASED),
        [BRANCH_PREPARING] = BIT(BRANCH_RELEASED),
        [BRANCH_RELEASED] = 0,
    };
    assert(legal_moves[branch->phase] & BIT(phase));
    branch->phase = phase;
}

bool branch_is_started(const struct branch *branch)
{
    return branch->phase == BRANCH_STARTED || branch->phase == BRANCH_PREPARING;
}

bool branch_is_writer(const struct branch *branch)
{
    return branch_is_started(branch) && !branch->mode.read_only;
}

bool branch_is_carried(const struct branch *branch)
{
    return branch_is_started(branch) && rm_state(branch->connection->rm) > RM_READY;
}

bool branch_has_work(const struct branch *branch)
{
    return branch->connection->work.statements.count > 0;
}

const char *branch_name(const struct branch *branch)
{
    return branch->connection->resource->config->name;
}

const struct fault *branch_fault(const struct branch *branch)
{
    return rm_fault(branch->connection->rm);
}

static struct span_start start_span(const troth_tm *tm, enum rm_verb verb)
{
    switch (verb) {
    case RM_START:
        return trace_start(tm, TROTH_SPAN_START);
    case RM_WORK:
        return trace_start(tm, TROTH_SPAN_WORK);
    case RM_PREPARE:
    case RM_WORK_AND_PREPARE:
        return trace_start(tm, TROTH_SPAN_PREPARE);
    case RM_COMMIT:
        return trace_start(tm, TROTH_SPAN_COMMIT);
    case RM_ROLLBACK:
        return trace_start(tm, TROTH_SPAN_ROLLBACK);
    default:
        return (struct span_start){0};
    }
}

void branch_send(struct branch *branch, struct rm_call call)
{
    assert(branch_is_started(branch) && !branch->waiting);
    call.xid = &branch->xid;
    call.mode = branch->mode;
    branch->span = start_span(branch->connection->resource->tm, call.verb);
    rm_send(branch->connection->rm, &call);
    branch->waiting = true;
}

int branch_call(struct branch *branch, struct rm_call call)
{
    branch_send(branch, call);
    branch->waiting = false;
    return rm_await(branch->connection->rm);
}
