#include "tests/table/fixture.h"

#include "tests/faults/relay.h"
#include "xa/xid.h"

#include <inttypes.h>
#include <stdlib.h>
#include <troth/mysql.h>
#include <troth/pq.h>

enum { PATIENCE_MS = 20000, LINE_SIZE = 64 };

troth_tm *manager_for(const char *url, const char *key, const char *value)
{
    /* The loader looks for drivers beside the library, which here is no library, so they must be linked. */
    assert_non_null(troth_pq(NULL, ""));
    assert_non_null(troth_mysql(NULL, ""));

    troth_config *config;
    troth_tm *tm;
    troth_error err;
    assert_result(troth_config_new(&config, &err), TROTH_OK, &err);
    assert_result(troth_config_set(config, "troth", "name", "table", &err), TROTH_OK, &err);
    assert_result(
        troth_config_set(config, "troth", "decisions", text("%s/unused", sandbox_directory()), &err),
        TROTH_OK, &err);
    assert_result(troth_config_set(config, "resource home", "url", url, &err), TROTH_OK, &err);
    if (key != NULL)
        assert_result(troth_config_set(config, "resource home", key, value, &err), TROTH_OK, &err);
    assert_result(manager_create(config, &tm, &err), TROTH_OK, &err);
    troth_config_free(config);
    return tm;
}

void host_open(struct host *host, const char *url)
{
    struct fault fault;
    host_close(host);
    host->tm = manager_for(url, NULL, NULL);
    host->registry = table_registry_create(host->tm->resources, &fault);
    assert_non_null(host->registry);
}

void host_close(struct host *host)
{
    if (host->tm == NULL)
        return;
    host->registry->ops->destroy(host->registry);
    rm_destroy(host->rm);
    troth_batch_clear(&host->batch);
    manager_destroy(host->tm);
    *host = (struct host){0};
}

struct registry *ready(struct host *host)
{
    host->registry->deadline_ms = os_now_ms() + PATIENCE_MS;
    return host->registry;
}

uint64_t identity_of(struct host *host)
{
    uint64_t identity = 0;
    assert_done(host, locate, ready(host), &identity);
    return identity;
}

void drop_tables(enum server server)
{
    server_run(server, "DROP TABLE IF EXISTS troth_entries, troth_leases");
}

static int set_up(void **state, enum server server)
{
    struct fixture *f = *state = calloc(1, sizeof *f);
    assert_non_null(f);
    f->server = server;
    drop_tables(server);
    host_open(&f->us, server_url(server));
    host_open(&f->them, server_url(server));
    assert_done(&f->us, set_up, ready(&f->us));
    return 0;
}

int fixture_on_orders(void **state)
{
    return set_up(state, ORDERS);
}

int fixture_on_billing(void **state)
{
    return set_up(state, BILLING);
}

int fixture_tear_down(void **state)
{
    struct fixture *f = *state;
    host_close(&f->us);
    host_close(&f->them);
    relay_stop(f->server);
    server_reset(f->server);
    drop_tables(f->server);
    free(f);
    return 0;
}

enum write_result write_edits(struct host *host, uint64_t lessee, const struct edit *edits)
{
    struct change changes[MOST_CHANGES];
    struct buffer bodies = {0};
    size_t count = 0;
    for (; edits[count].body != NULL; count++) {
        const struct edit *edit = &edits[count];
        changes[count] =
            (struct change){edit->action, edit->key, edit->last_serial, bodies.size, strlen(edit->body)};
        buffer_add_text(&bodies, edit->body);
    }
    enum write_result result =
        host->registry->ops->write(ready(host), &(struct write){lessee, changes, count, bodies.data});
    buffer_release(&bodies);
    return result;
}

static bool add_line(void *lines, struct entry_key key, const char *body, size_t size)
{
    char *line = array_push(lines, LINE_SIZE);
    assert_non_null(line);
    assert_true(key.owner == ALICE || key.owner == BOB);
    line_format(line, LINE_SIZE, "%c%c%" PRIu64 "=%.*s", key.kind, key.owner == ALICE ? 'a' : 'b', key.serial,
                (int)size, body);
    return true;
}

static int compare_lines(const void *a, const void *b)
{
    return strcmp(a, b);
}

const char *listing(struct host *host, const struct entry_key *only, enum certainty certainty)
{
    struct array lines = {0};
    const char *all = "";
    assert_done(host, read, ready(host), only, certainty, add_line, &lines);
    if (lines.count > 0)
        qsort(lines.items, lines.count, LINE_SIZE, compare_lines);
    for (size_t i = 0; i < lines.count; i++)
        all = text("%s%s%s", all, i == 0 ? "" : " ", (const char *)lines.items + i * LINE_SIZE);
    array_release(&lines);
    return all;
}

struct member roll_of(struct host *host, uint64_t owner)
{
    struct array members = {0};
    struct member found = {0};
    assert_done(host, heartbeat, ready(host), WHOLE_RING, &members);
    ARRAY_EACH (const struct member, member, &members) {
        if (member->owner == owner)
            found = *member;
    }
    array_release(&members);
    return found;
}

static int call(struct host *host, struct rm_call call)
{
    call.xid = &host->xid;
    call.deadline_ms = os_now_ms() + PATIENCE_MS;
    return rm_call(host->rm, &call);
}

void branch_begin(struct host *host, uint64_t owner, enum rm_isolation isolation)
{
    struct fault fault;
    uint64_t name = os_random();
    assert_true(resource_connect(host->tm->resources, &host->rm, owner, &fault));
    assert_true(xid_set(&host->xid, 1, &name, sizeof name, "b", 1));
    assert_int_equal(call(host, (struct rm_call){.verb = RM_START, .mode.isolation = isolation}), XA_OK);
}

static int run_first(struct host *host, troth_batch *batch)
{
    struct rm_statement *statement = batch->statements.items;
    struct rm_work work = {.statements = {&statement, 1, 1}};
    assert_int_equal(batch_check(batch, NULL), TROTH_OK);
    return call(host, (struct rm_call){.verb = RM_WORK, .work = &work});
}

int branch_run(struct host *host, const char *sql)
{
    troth_batch batch = {0};
    troth_batch_add(&batch, "home", sql, TROTH_ANY_ROWS);
    int code = run_first(host, &batch);
    troth_batch_clear(&batch);
    return code;
}

int64_t branch_decide(struct host *host, uint64_t serial)
{
    struct buffer body = {0};
    buffer_add_text(&body, "drafted");
    assert_true(host->registry->ops->draft(host->registry, rm_server(host->rm),
                                           (struct entry_key){ENTRY_DECISION, ALICE, serial}, &body,
                                           &host->batch));
    buffer_release(&body);
    assert_int_equal(host->batch.statements.count, 1);
    assert_int_equal(((struct statement *)host->batch.statements.items)->expected_rows, 1);
    return run_first(host, &host->batch) == XA_OK ? troth_batch_rows(&host->batch, 0) : -1;
}

int branch_end(struct host *host, enum rm_verb verb, long flags)
{
    (void)call(host,
               (struct rm_call){.verb = RM_END, .flags = TMSUCCESS}); /* The next call tells of a failure. */
    return call(host, (struct rm_call){.verb = verb, .flags = flags});
}

int branch_commit(struct host *host)
{
    return branch_end(host, RM_COMMIT, TMONEPHASE);
}
