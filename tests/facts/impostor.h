/* impostor.h - a MySQL server without TLS that never lets anyone in, to see how a client logs in to it. */
#ifndef TROTH_TESTS_IMPOSTOR_H
#define TROTH_TESTS_IMPOSTOR_H

#include <stdbool.h>

/* After its greeting it asks for a login by `plugin`, or with NULL falls silent. Returns its port. */
int impostor_start(const char *plugin);
void impostor_stop(void);
bool impostor_heard(const char *part);

#endif
