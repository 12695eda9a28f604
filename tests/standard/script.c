#include "tests/standard/script.h"

#include "tm/resource/loader.h"
#include "tm/store/shared/registry.h"
#include "xa/xid.h"

#include <pthread.h>
#include <stdlib.h>

#define SCHEME "odbc:"

enum { STEP_LIMIT = 32 };

struct server {
    int answers[STEP_LIMIT];
    int counts[STEP_LIMIT];
    bool refuses_connections;
    bool holds_branch;
    XID xid;
    int outcome; /* Of the held branch: XA_OK while it is only prepared. */
};

struct script_conn {
    struct rm_conn base;
    struct server *server;
    struct rm_request request;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* The manager's own thread connects too. */
static struct server servers[SCRIPT_RESOURCES];
static int wrong_cell_count;

void script_reset(void)
{
    pthread_mutex_lock(&lock);
    memset(servers, 0, sizeof servers);
    pthread_mutex_unlock(&lock);
}

void script_answer(int resource, enum rm_step step, int code)
{
    pthread_mutex_lock(&lock);
    servers[resource].answers[step] = code;
    pthread_mutex_unlock(&lock);
}

void script_refuse_connections(int resource)
{
    pthread_mutex_lock(&lock);
    servers[resource].refuses_connections = true;
    pthread_mutex_unlock(&lock);
}

int script_count(int resource, enum rm_step step)
{
    pthread_mutex_lock(&lock);
    int count = servers[resource].counts[step];
    pthread_mutex_unlock(&lock);
    return count;
}

static int healthy_answer(const struct server *server, enum rm_step step, bool held)
{
    if (step == STEP_BEGIN)
        return held ? XAER_DUPID : XA_OK;
    if (step == STEP_COMMIT_OTHER || step == STEP_ROLLBACK_OTHER)
        return held ? server->outcome : XAER_NOTA;
    if (step == STEP_VERIFY || step == STEP_JOIN_OTHER)
        return !held ? XAER_NOTA : step == STEP_VERIFY ? XA_OK : XAER_RMERR;
    if (step == STEP_FORGET)
        return held && server->outcome != XA_OK ? XA_OK : XAER_NOTA;
    return XA_OK;
}

static int take_step(struct server *server, enum rm_step step, const XID *xid)
{
    bool held = xid != NULL && server->holds_branch && xid_equal(&server->xid, xid);
    int code = server->answers[step] != XA_OK ? server->answers[step] : healthy_answer(server, step, held);
    server->counts[step]++;
    if (xid != NULL && (xa_is_heuristic(code) || (step == STEP_PREPARE && code == XA_OK))) {
        server->holds_branch = true;
        server->xid = *xid;
        server->outcome = code;
    } else if (held && step != STEP_VERIFY && step != STEP_JOIN_OTHER &&
               (code == XA_OK || xa_is_rollback(code) || (code == XAER_RMERR && step != STEP_FORGET))) {
        server->holds_branch = false;
    }
    return code;
}

static int answer(struct rm_conn *conn, enum rm_step step, const XID *xid)
{
    pthread_mutex_lock(&lock);
    int code = take_step(((struct script_conn *)conn)->server, step, xid);
    pthread_mutex_unlock(&lock);
    conn->fault.text[0] = '\0';
    if (code != XA_OK)
        fault_set(&conn->fault, FAULT_PERMANENT, "the script says %d", code);
    return code;
}

static bool init(struct rm_conn *conn, const struct rm_target *target, struct fault *fault)
{
    (void)fault;
    ((struct script_conn *)conn)->server = &servers[target->url[strlen(SCHEME)] - '0'];
    return true;
}

static bool connect_to(struct rm_conn *conn, struct rm_fence fence, int64_t timeout_ms)
{
    (void)fence, (void)timeout_ms;
    const struct server *server = ((struct script_conn *)conn)->server;
    pthread_mutex_lock(&lock);
    conn->connected = !server->refuses_connections;
    pthread_mutex_unlock(&lock);
    conn->server = (uint64_t)(server - servers) + 1;
    return conn->connected || fault_set(&conn->fault, FAULT_TRANSIENT, "the script refuses connections");
}

static void disconnect(struct rm_conn *conn)
{
    conn->connected = false;
}

static void do_nothing(struct rm_conn *conn)
{
    (void)conn;
}

static bool is_broken(struct rm_conn *conn)
{
    (void)conn;
    return false;
}

static int check(struct rm_conn *conn)
{
    return answer(conn, AT_END, NULL);
}

static void send_request(struct rm_conn *conn, const struct rm_request *request)
{
    ((struct script_conn *)conn)->request = *request;
}

static int collect(struct rm_conn *conn)
{
    const struct rm_request *request = &((struct script_conn *)conn)->request;
    return answer(conn, request->step, request->xid);
}

/* Listing nothing keeps recovery from taking steps that a test would count. */
static int scan(struct rm_conn *conn, struct rm_scan *found, int64_t deadline_ms)
{
    (void)conn, (void)found, (void)deadline_ms;
    return XA_OK;
}

static int fence(struct rm_conn *conn, struct rm_fence name, bool end_them, int64_t deadline_ms)
{
    (void)conn, (void)name, (void)end_them, (void)deadline_ms;
    return XA_OK;
}

static void *handle(struct rm_conn *conn)
{
    return conn;
}

static int restore(struct rm_conn *conn)
{
    (void)conn;
    return XA_OK;
}

const struct rm_driver script_driver = {
    .abi = RM_DRIVER_ABI,
    .kind = "scripted",
    .conn_size = sizeof(struct script_conn),
    .init = init,
    .release = do_nothing,
    .connect = connect_to,
    .disconnect = disconnect,
    .cut = do_nothing,
    .is_broken = is_broken,
    .check = check,
    .send = send_request,
    .collect = collect,
    .scan = scan,
    .fence = fence,
    .handle = handle,
    .withhold = do_nothing,
    .restore = restore,
};

const struct rm_driver *loader_driver(const char *url, struct fault *fault)
{
    (void)url, (void)fault;
    return &script_driver;
}

struct registry *etcd_registry_create(const char *url, struct fault *fault)
{
    fault_set(fault, FAULT_PERMANENT, "these tests have no %s", url);
    return NULL;
}

troth_config *script_config(const char *directory, int count)
{
    troth_config *config = NULL;
    troth_error err;
    assert_result(troth_config_new(&config, &err), TROTH_OK, &err);
    assert_result(troth_config_set(config, "troth", "name", "tables", &err), TROTH_OK, &err);
    assert_result(troth_config_set(config, "troth", "decisions", directory, &err), TROTH_OK, &err);
    for (int i = 0; i < count; i++)
        assert_result(troth_config_set(config, text("resource r%d", i), "url", text(SCHEME "%d", i), &err),
                      TROTH_OK, &err);
    return config;
}

int script_set_up(void **state)
{
    static char directory[SCRATCH_PATH_SIZE];
    scratch_create(directory);
    *state = directory;
    script_reset();
    wrong_cell_count = 0;
    return 0;
}

int script_tear_down(void **state)
{
    scratch_remove(*state);
    return wrong_cell_count;
}

void check_cell(const char *cell, const char *what, long actual, long expected)
{
    if (actual == expected)
        return;
    print_error("%s: %s is %ld, not %ld\n", cell, what, actual, expected);
    wrong_cell_count++;
}
