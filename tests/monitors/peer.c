#include "tests/monitors/peer.h"

#include "tests/support/child.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

enum { PEER_LIMIT = 16, SCAN_LIMIT = 500 };

struct request {
    enum verb verb;
    XID xid;
    long argument;
    char sql[256];
};

static struct peer *peers[PEER_LIMIT];

void choose_switch(enum server server, enum switch_style style)
{
    static struct xa_switch_t *const switches[][4] = {
        [ORDERS] = {&troth_pq_switch, &troth_pq_tms_switch, &troth_pq_tms_dynamic_switch,
                    &troth_pq_join_switch},
        [BILLING] = {&troth_mysql_switch, &troth_mysql_tms_switch, &troth_mysql_tms_dynamic_switch,
                     &troth_mysql_join_switch},
    };
    static struct subject chosen;
    monitor_choose(server);
    chosen = *subject;
    chosen.xa = switches[server][style];
    subject = &chosen;
}

int run_on_switches(enum switch_style style, const struct CMUnitTest *tests, size_t count)
{
    int failed = 0;
    setenv("TROTH_XA_TRACE", "none", 1);
    EACH_SERVER (server) {
        choose_switch(server, style);
        failed += _cmocka_run_group_tests(subject->xa->name, tests, count, NULL, NULL);
    }
    return failed;
}

static int perform(const struct peer *peer, struct request *request)
{
    const struct xa_switch_t *xa = subject->xa;
    int (*const entries[])(XID *, int, long) = {
        [START] = xa->xa_start_entry,   [END] = xa->xa_end_entry,           [PREPARE] = xa->xa_prepare_entry,
        [COMMIT] = xa->xa_commit_entry, [ROLLBACK] = xa->xa_rollback_entry,
    };
    XID found[SCAN_LIMIT];
    switch (request->verb) {
    case OPEN:
        return monitor_open(peer->url, RMID);
    case CLOSE:
        return monitor_close(RMID);
    case RECOVER:
        return xa->xa_recover_entry(found, request->argument, RMID, TMSTARTRSCAN);
    case CREDIT:
        return monitor_credit(RMID, (int)request->argument) ? XA_OK : XAER_RMERR;
    case RUN:
        return subject->run(RMID, request->sql) ? XA_OK : XAER_RMERR;
    default:
        return entries[request->verb](&request->xid, RMID, request->argument);
    }
}

static void *serve(void *argument)
{
    const struct peer *peer = argument;
    struct request request;
    while (read(peer->sockets[1], &request, sizeof request) == sizeof request && request.verb != QUIT) {
        struct answer answer = {.code = perform(peer, &request)};
        snprintf(answer.error, sizeof answer.error, "%s", subject->error());
        if (write(peer->sockets[1], &answer, sizeof answer) != sizeof answer)
            break;
    }
    return NULL;
}

static struct peer **place_of(const struct peer *peer)
{
    size_t i = 0;
    while (i < PEER_LIMIT - 1 && peers[i] != peer)
        i++;
    assert_ptr_equal(peers[i], peer);
    return &peers[i];
}

struct peer *peer_start(enum peer_kind kind)
{
    struct peer *peer = *place_of(NULL) = calloc(1, sizeof *peer);
    assert_non_null(peer);
    peer->kind = kind;
    snprintf(peer->url, sizeof peer->url, "%s", server_url(subject->server));
    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, peer->sockets), 0);
    if (kind == THREAD) {
        assert_int_equal(pthread_create(&peer->thread, NULL, serve, peer), 0);
    } else if ((peer->pid = child_fork()) == 0) {
        close(peer->sockets[0]);
        serve(peer);
        _exit(0);
    } else {
        close(peer->sockets[1]);
    }
    assert_peer(peer, OPEN, NULL, TMNOFLAGS, XA_OK);
    return peer;
}

void peer_stop(struct peer *peer)
{
    if (peer->kind == THREAD) {
        peer_send(peer, QUIT, NULL, 0);
        pthread_join(peer->thread, NULL);
        close(peer->sockets[1]);
    } else {
        child_kill(peer->pid);
    }
    close(peer->sockets[0]);
    *place_of(peer) = NULL;
    free(peer);
}

void peer_send(struct peer *peer, enum verb verb, const XID *xid, long argument)
{
    struct request request = {verb, xid == NULL ? (XID){0} : *xid, argument, ""};
    assert_int_equal(write(peer->sockets[0], &request, sizeof request), sizeof request);
}

int peer_await(struct peer *peer)
{
    assert_int_equal(read(peer->sockets[0], &peer->last, sizeof peer->last), sizeof peer->last);
    return peer->last.code;
}

int peer_call(struct peer *peer, enum verb verb, const XID *xid, long argument)
{
    peer_send(peer, verb, xid, argument);
    return peer_await(peer);
}

bool peer_run(struct peer *peer, const char *sql)
{
    struct request request = {.verb = RUN};
    snprintf(request.sql, sizeof request.sql, "%s", sql);
    assert_int_equal(write(peer->sockets[0], &request, sizeof request), sizeof request);
    return peer_await(peer) == XA_OK;
}

void peer_begin(struct peer *peer, const XID *xid, long flags, int account)
{
    assert_peer(peer, START, xid, flags, XA_OK);
    assert_peer(peer, CREDIT, NULL, account, XA_OK);
}

void peer_finish(struct peer *peer, const XID *xid)
{
    assert_peer(peer, PREPARE, xid, TMNOFLAGS, XA_OK);
    assert_peer(peer, COMMIT, xid, TMNOFLAGS, XA_OK);
}

int peer_tear_down(void **state)
{
    for (size_t i = 0; i < PEER_LIMIT; i++) {
        if (peers[i] != NULL)
            peer_stop(peers[i]);
    }
    return monitor_tear_down(state);
}

bool is_lost(int code)
{
    return code == XA_RBCOMMFAIL || code == XAER_RMFAIL;
}

void assert_untouched(int account)
{
    server_run(subject->server, text("UPDATE accounts SET balance = balance WHERE id = %d", account));
    assert_credited(account, 0);
}
