#include "tm/base/completion.h"

#include "xa/driver.h"

enum completion completion_of(int code, enum completion intended)
{
    switch (code) {
    case XA_OK:
        return intended;
    case XA_HEURCOM:
        return COMPLETION_COMMITTED;
    case XA_HEURRB:
        return COMPLETION_ROLLED_BACK;
    case XA_HEURMIX:
        return COMPLETION_MIXED;
    case XA_HEURHAZ:
        return COMPLETION_HAZARD;
    case XAER_NOTA:
        return intended == COMPLETION_COMMITTED ? COMPLETION_VANISHED : COMPLETION_ROLLED_BACK;
    case XAER_RMERR: /* From a commit, the standard has it mean that the work is lost for good. */
        return intended == COMPLETION_COMMITTED ? COMPLETION_ROLLED_BACK : COMPLETION_PENDING;
    default:
        return xa_is_rollback(code) ? COMPLETION_ROLLED_BACK : COMPLETION_PENDING;
    }
}

enum verdict verdict_of(const bool seen[COMPLETION_COUNT], enum completion intended)
{
    bool committed =
        seen[COMPLETION_COMMITTED] || (seen[COMPLETION_PENDING] && intended == COMPLETION_COMMITTED);
    bool rolled_back =
        seen[COMPLETION_ROLLED_BACK] || (seen[COMPLETION_PENDING] && intended == COMPLETION_ROLLED_BACK);
    if (seen[COMPLETION_MIXED] || seen[COMPLETION_VANISHED] || (committed && rolled_back))
        return VERDICT_MIXED;
    if (seen[COMPLETION_HAZARD])
        return VERDICT_HAZARD;
    if (rolled_back || (!committed && intended == COMPLETION_ROLLED_BACK))
        return VERDICT_ROLLED_BACK;
    return seen[COMPLETION_PENDING] ? VERDICT_PENDING : VERDICT_COMMITTED;
}

bool completion_is_heuristic(enum completion completion, enum completion intended)
{
    return completion != intended && completion != COMPLETION_NONE && completion != COMPLETION_PENDING;
}
