/* queue.h - what closing a manager needs of its queues. */
#ifndef TROTH_TM_API_QUEUE_H
#define TROTH_TM_API_QUEUE_H

#include "tm/base/api.h"

/* Call it once every submission has ended. Each queue keeps its completions until it is closed itself. */
void queues_detach(troth_tm *tm);

#endif
