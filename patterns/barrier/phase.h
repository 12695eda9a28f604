/* phase.h - the phases as the Troth-Phase header spells them. */
#ifndef TROTH_PATTERNS_BARRIER_PHASE_H
#define TROTH_PATTERNS_BARRIER_PHASE_H

#include "patterns/api.h"

const char *phase_name(troth_phase phase);

#endif
