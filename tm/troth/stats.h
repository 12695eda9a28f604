/* troth/stats.h - counters for an application to export. <troth/troth.h> includes this. */
#ifndef TROTH_STATS_H
#define TROTH_STATS_H

#include <troth/troth.h>

#ifdef __cplusplus
extern "C" {
#endif

#ifdef __cplusplus
}
#endif

#endif
