#include "tests/monitors/party.h"

#include "tests/support/child.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

enum { PARTY_LIMIT = 16, SCAN_LIMIT = 500 };

struct request {
    enum verb verb;
    XID xid;
    long argument;
};

static struct party *parties[PARTY_LIMIT];

void choose_switch(enum server server, enum switch_style style)
{
    static struct xa_switch_t *const switches[][3] = {
        [ORDERS] = {&troth_pq_switch, &troth_pq_tms_switch, &troth_pq_tms_dynamic_switch},
        [BILLING] = {&troth_mysql_switch, &troth_mysql_tms_switch, &troth_mysql_tms_dynamic_switch},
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

static int perform(const struct party *party, struct request *request)
{
    const struct xa_switch_t *xa = subject->xa;
    int (*const entries[])(XID *, int, long) = {
        [START] = xa->xa_start_entry,   [END] = xa->xa_end_entry,           [PREPARE] = xa->xa_prepare_entry,
        [COMMIT] = xa->xa_commit_entry, [ROLLBACK] = xa->xa_rollback_entry,
    };
    XID found[SCAN_LIMIT];
    switch (request->verb) {
    case OPEN:
        return monitor_open(party->url, RMID);
    case CLOSE:
        return monitor_close(RMID);
    case RECOVER:
        return xa->xa_recover_entry(found, request->argument, RMID, TMSTARTRSCAN);
    case CREDIT:
        return monitor_credit(RMID, (int)request->argument) ? XA_OK : XAER_RMERR;
    default:
        return entries[request->verb](&request->xid, RMID, request->argument);
    }
}

static void *serve(void *argument)
{
    const struct party *party = argument;
    struct request request;
    while (read(party->sockets[1], &request, sizeof request) == sizeof request && request.verb != QUIT) {
        struct answer answer = {.code = perform(party, &request)};
        snprintf(answer.error, sizeof answer.error, "%s", subject->error());
        if (write(party->sockets[1], &answer, sizeof answer) != sizeof answer)
            break;
    }
    return NULL;
}

static struct party **place_of(const struct party *party)
{
    size_t i = 0;
    while (i < PARTY_LIMIT - 1 && parties[i] != party)
        i++;
    assert_ptr_equal(parties[i], party);
    return &parties[i];
}

struct party *party_start(enum party_kind kind)
{
    struct party *party = *place_of(NULL) = calloc(1, sizeof *party);
    assert_non_null(party);
    party->kind = kind;
    snprintf(party->url, sizeof party->url, "%s", server_url(subject->server));
    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, party->sockets), 0);
    if (kind == THREAD) {
        assert_int_equal(pthread_create(&party->thread, NULL, serve, party), 0);
    } else if ((party->pid = child_fork()) == 0) {
        close(party->sockets[0]);
        serve(party);
        _exit(0);
    } else {
        close(party->sockets[1]);
    }
    assert_party(party, OPEN, NULL, TMNOFLAGS, XA_OK);
    return party;
}

void party_stop(struct party *party)
{
    if (party->kind == THREAD) {
        party_send(party, QUIT, NULL, 0);
        pthread_join(party->thread, NULL);
        close(party->sockets[1]);
    } else {
        child_kill(party->pid);
    }
    close(party->sockets[0]);
    *place_of(party) = NULL;
    free(party);
}

void party_send(struct party *party, enum verb verb, const XID *xid, long argument)
{
    struct request request = {verb, xid == NULL ? (XID){0} : *xid, argument};
    assert_int_equal(write(party->sockets[0], &request, sizeof request), sizeof request);
}

int party_await(struct party *party)
{
    assert_int_equal(read(party->sockets[0], &party->last, sizeof party->last), sizeof party->last);
    return party->last.code;
}

int party_call(struct party *party, enum verb verb, const XID *xid, long argument)
{
    party_send(party, verb, xid, argument);
    return party_await(party);
}

void party_begin(struct party *party, const XID *xid, long flags, int account)
{
    assert_party(party, START, xid, flags, XA_OK);
    assert_party(party, CREDIT, NULL, account, XA_OK);
}

void party_finish(struct party *party, const XID *xid)
{
    assert_party(party, PREPARE, xid, TMNOFLAGS, XA_OK);
    assert_party(party, COMMIT, xid, TMNOFLAGS, XA_OK);
}

int party_tear_down(void **state)
{
    for (size_t i = 0; i < PARTY_LIMIT; i++) {
        if (parties[i] != NULL)
            party_stop(parties[i]);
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
