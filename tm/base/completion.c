#include "tm/base/completion.h"

#include "xa/driver.h"

enum fate fate_of(int code, enum fate intended)
{
    switch (code) {
    case XA_OK:
        return intended;
    case XA_HEURCOM:
        return FATE_COMMITTED;
    case XA_HEURRB:
        return FATE_ROLLED_BACK;
    case XA_HEURMIX:
        return FATE_MIXED;
    case XA_HEURHAZ:
        return FATE_HAZARD;
    case XAER_NOTA:
        return intended == FATE_COMMITTED ? FATE_VANISHED : FATE_ROLLED_BACK;
    case XAER_RMERR: /* From a commit, the standard has it mean that the work is lost for good. */
        return intended == FATE_COMMITTED ? FATE_ROLLED_BACK : FATE_PENDING;
    default:
        return xa_is_rollback(code) ? FATE_ROLLED_BACK : FATE_PENDING;
    }
}

enum verdict verdict_of(const bool seen[FATE_COUNT], enum fate intended)
{
    bool committed = seen[FATE_COMMITTED] || (seen[FATE_PENDING] && intended == FATE_COMMITTED);
    bool rolled_back = seen[FATE_ROLLED_BACK] || (seen[FATE_PENDING] && intended == FATE_ROLLED_BACK);
    if (seen[FATE_MIXED] || seen[FATE_VANISHED] || (committed && rolled_back))
        return VERDICT_MIXED;
    if (seen[FATE_HAZARD])
        return VERDICT_HAZARD;
    if (rolled_back || (!committed && intended == FATE_ROLLED_BACK))
        return VERDICT_ROLLED_BACK;
    return seen[FATE_PENDING] ? VERDICT_PENDING : VERDICT_COMMITTED;
}

bool fate_is_heuristic(enum fate fate, enum fate intended)
{
    return fate != intended && fate != FATE_NONE && fate != FATE_PENDING;
}
