/* phase.h - the phases as the Troth-Phase header spells them. */
#ifndef TROTH_PATTERNS_BARRIER_PHASE_H
#define TROTH_PATTERNS_BARRIER_PHASE_H

extern const char *const phase_names[]; /* Indexed by troth_phase. */

#endif
