/*
 * channel.h - Unix sockets between the processes of one user, and the messages that they carry.
 *
 * Every descriptor made here is non-blocking, and is closed in a forked child, which would otherwise keep a
 * dead process's branches alive. Close it with channel_close(). A call that fails gives -1 and sets errno.
 */
#ifndef TROTH_XA_JOIN_CHANNEL_H
#define TROTH_XA_JOIN_CHANNEL_H

#include "xa/join/driver.h"
#include "xa/rm.h"

enum request_kind {
    REQUEST_CALL,
    REQUEST_CANCEL, /* Of the visitor's statement. */
    REQUEST_XID,
};

/* A request to a branch's owner, or its reply. */
struct message {
    uint32_t version;
    enum request_kind kind;
    XID xid; /* In the reply to REQUEST_XID. */
    enum rm_verb verb;
    long flags;
    uint64_t visitor; /* Names the calling thread. */
    int code;
    struct fault fault;
    enum visit_end end;
    bool was_cut; /* The owner closed the session, so the server may not have rolled back yet. */
    struct join_state state;
};

enum receipt { RECEIVED, NOT_YET, HUNG_UP };

int channel_listen(const char *name, int type);
int channel_connect(const char *name); /* EACCES if another user listens there. */
int channel_accept(int listener);      /* It turns other users away. */
bool channel_pair(int type, int pair[2]);
int channel_copy(int fd);
void channel_close(int *fd); /* Takes -1, and leaves -1. */

/* Add to `names`, whose items have JOIN_NAME_SIZE, what comes before `suffix` in each socket's name that has
 * this prefix and suffix. False if memory ran out. */
bool channel_list(const char *prefix, const char *suffix, struct array *names);

bool channel_wait(int fd, short events, int64_t deadline_ms);
bool channel_send(int fd, struct message *message, int passed_fd); /* `passed_fd` may be -1. */
/* `passed_fd` may be NULL. A message from another release counts as hanging up. */
enum receipt channel_receive(int fd, struct message *message, int *passed_fd);
/* Send `message`, and replace it with the reply. */
enum receipt channel_ask(int fd, struct message *message, int *passed_fd, int64_t deadline_ms);

/* For a stream. What is written must be small enough for the socket's buffer. */
bool channel_read(int fd, void *bytes, size_t size, int64_t deadline_ms);
bool channel_write(int fd, const struct buffer *bytes);

#endif
