/* at_exit.h - tidies up after a program that exits without troth_close(). The simulator has its own. */
#ifndef TROTH_TM_API_AT_EXIT_H
#define TROTH_TM_API_AT_EXIT_H

#include "tm/base/api.h"

void at_exit_add(troth_tm *tm);
void at_exit_remove(troth_tm *tm); /* Also accepts one that was never added. */

#endif
