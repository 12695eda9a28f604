/*
 * embed.h - keeps a thread's embedded SQL on the connection that it should use under an exported switch.
 *
 * These do nothing unless the driver has embedded SQL and the program uses it.
 */
#ifndef TROTH_XA_EMBED_H
#define TROTH_XA_EMBED_H

#include "xa/pool.h"

/* Before the opening connects. It may change the URL, and stop the opening from registering. */
bool embed_open(struct opening *opening, struct fault *fault);
void embed_close(const struct opening *opening);
/* As the thread opens, or starts a visit: make one of its resources the default for its statements. */
bool embed_enter(const struct opening *opening, struct fault *fault);
/* Call these around anything that may change the thread's connection, or hand it to another thread. */
void embed_detach(const struct opening *opening);
void embed_attach(struct opening *opening);

#endif
