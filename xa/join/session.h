/* session.h - a connection to the server that a joinable switch keeps out of the application's hands. */
#ifndef TROTH_XA_JOIN_SESSION_H
#define TROTH_XA_JOIN_SESSION_H

#include "xa/join/driver.h"
#include "xa/rm.h"

/* The last is how long an owner has for a call that should be instant, before it is taken for frozen. */
enum { JOIN_CONNECT_MS = 5000, JOIN_CALL_MS = 30000, JOIN_PATIENCE_MS = 3000 };

struct join_session {
    const struct join_driver *driver;
    struct rm *rm;
    struct join_stream stream;
    struct join_state state;
};

bool session_create(struct join_session *session, const struct join_driver *driver, const char *url,
                    enum rm_sharing sharing, struct fault *fault);
/* Connect, unless it is connected and sound. It must carry no branch. */
bool session_connect(struct join_session *session, struct fault *fault);
int session_call(struct join_session *session, enum rm_verb verb, const XID *xid, long flags,
                 struct fault *fault);

#endif
