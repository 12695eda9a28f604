/* fixture.h - registries on the sandbox's servers, and branches that stand for an application's. */
#ifndef TROTH_TESTS_TABLE_FIXTURE_H
#define TROTH_TESTS_TABLE_FIXTURE_H

#include "tests/support/servers.h"
#include "tests/support/testing.h"
#include "tm/manager/manager.h"
#include "tm/resource/batch.h"
#include "tm/store/sql/table.h"

/* Stored as a negative number, and as a positive one. */
#define ALICE UINT64_C(0xfedcba9876543210)
#define BOB UINT64_C(7)

/* What one process would have: a manager with one resource, its registry, and an application's connection. */
struct host {
    troth_tm *tm;
    struct registry *registry;
    struct rm *rm;
    XID xid;
    troth_batch batch;
};

struct fixture {
    enum server server;
    struct host us; /* Its tables are set up and empty. */
    struct host them;
};

int fixture_on_orders(void **state);
int fixture_on_billing(void **state);
int fixture_tear_down(void **state);
#define on_orders(function)                                                         \
    {                                                                               \
#function " (orders)", function, fixture_on_orders, fixture_tear_down, NULL \
    }
#define on_billing(function)                                                          \
    {                                                                                 \
#function " (billing)", function, fixture_on_billing, fixture_tear_down, NULL \
    }
#define on_both(function) on_orders(function), on_billing(function)

void drop_tables(enum server server);

/* A manager whose one resource has this URL, and one more setting unless `key` is NULL. */
troth_tm *manager_for(const char *url, const char *key, const char *value);
void host_open(struct host *host, const char *url);
void host_close(struct host *host);
struct registry *ready(struct host *host); /* With a new deadline. */
#define assert_done(host, op, ...)                              \
    do {                                                        \
        if (!(host)->registry->ops->op(__VA_ARGS__))            \
            fail_msg(#op ": %s", (host)->registry->fault.text); \
    } while (0)
uint64_t identity_of(struct host *host);

/* A change with its body as text. A list of them ends with a zeroed one. */
struct edit {
    enum change_action action;
    struct entry_key key;
    const char *body;
    uint64_t last_serial;
};
#define PUT(kind, owner, serial, body)             \
    {                                              \
        CHANGE_PUT, {kind, owner, serial}, body, 0 \
    }
#define REPLACE(kind, owner, serial, body)             \
    {                                                  \
        CHANGE_REPLACE, {kind, owner, serial}, body, 0 \
    }
#define ERASE(kind, owner, first, last)              \
    {                                                \
        CHANGE_ERASE, {kind, owner, first}, "", last \
    }
#define TAKE(kind, owner, serial)                 \
    {                                             \
        CHANGE_TAKE, {kind, owner, serial}, "", 0 \
    }
#define GRANT_LEASE(owner) PUT(ENTRY_LEASE, owner, 0, "")
#define REVOKE_LEASE(owner) ERASE(ENTRY_LEASE, owner, 0, 0)

enum write_result write_edits(struct host *host, uint64_t lessee, const struct edit *edits);
#define WRITE(host, lessee, ...) write_edits(host, lessee, (const struct edit[]){__VA_ARGS__, {0}})
#define assert_write(expected, host, lessee, ...)                                                       \
    do {                                                                                                \
        enum write_result actual = WRITE(host, lessee, __VA_ARGS__);                                    \
        if (actual != (expected))                                                                       \
            fail_msg("the write gave %d, not " #expected ": %s", actual, (host)->registry->fault.text); \
    } while (0)

/* What a read gives, sorted, as "Da1=body Lb0=": the kind, a for ALICE or b for BOB, and the serial. */
const char *listing(struct host *host, const struct entry_key *only, enum certainty certainty);
#define assert_holds(host, expected) assert_string_equal(listing(host, NULL, READ_GLANCE), expected)
struct member roll_of(struct host *host, uint64_t owner);

/* The application's side. These give XA codes. */
void branch_begin(struct host *host, uint64_t owner, enum rm_isolation isolation);
int branch_run(struct host *host, const char *sql);
/* Run the drafted insert of ALICE's decision, and give its row count, or -1 if it failed. */
int64_t branch_decide(struct host *host, uint64_t serial);
int branch_end(struct host *host, enum rm_verb verb, long flags);
int branch_commit(struct host *host);

#endif
