#include "patterns/barrier/phase.h"

#include <string.h>

const char *phase_name(troth_phase phase)
{
    static const char *const names[] = {
        [TROTH_PHASE_ACTION] = "action", [TROTH_PHASE_CONFIRM] = "confirm", [TROTH_PHASE_UNDO] = "undo"};
    return names[phase];
}

bool troth_phase_parse(const char *text, troth_phase *phase)
{
    for (troth_phase each = TROTH_PHASE_ACTION; text != NULL && each <= TROTH_PHASE_UNDO; each++) {
        if (strcmp(text, phase_name(each)) == 0) {
            *phase = each;
            return true;
        }
    }
    return false;
}
