/* trace.h - logs why a switch's call failed, since XA returns only a number. */
#ifndef TROTH_XA_TRACE_H
#define TROTH_XA_TRACE_H

#include <xa.h>

/* Write one line to the file that $TROTH_XA_TRACE names: to syslog if it is unset, and nowhere for "none". */
void trace_call(const char *call, int rmid, const XID *xid, int code, const char *text);

#endif
