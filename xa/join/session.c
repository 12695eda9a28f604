#include "xa/join/session.h"

#include "xa/base/os.h"
#include "xa/join/tls.h"

bool session_create(struct join_session *session, const struct join_driver *driver, const char *url,
                    enum rm_sharing sharing, struct fault *fault)
{
    session->driver = driver;
    session->rm = rm_create(driver->driver, &(struct rm_target){.url = url, .sharing = sharing}, fault);
    return session->rm != NULL;
}

bool session_connect(struct join_session *session, struct fault *fault)
{
    if (rm_is_open(session->rm) && !rm_is_broken(session->rm))
        return true;
    rm_close(session->rm);
    session->state = (struct join_state){0};
    (void)tls_start();
    if (rm_open(session->rm, (struct rm_fence){os_random(), 1}, JOIN_CONNECT_MS) &&
        session->driver->set_up(rm_conn(session->rm), &session->stream, os_now_ms() + JOIN_CONNECT_MS))
        return true;
    *fault = *rm_fault(session->rm);
    rm_close(session->rm);
    return false;
}

int session_call(struct join_session *session, enum rm_verb verb, const XID *xid, long flags,
                 struct fault *fault)
{
    struct rm_call call = {
        .verb = verb, .xid = xid, .flags = flags, .deadline_ms = os_now_ms() + JOIN_CALL_MS};
    int code = rm_call(session->rm, &call);
    if (code != XA_OK)
        *fault = *rm_fault(session->rm);
    return code;
}
