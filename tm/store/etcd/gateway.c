#include "tm/store/etcd/gateway.h"

#include "tm/store/etcd/keys.h"
#include "xa/base/os.h"

#include <stdlib.h>
#include <string.h>

enum {
    LARGEST_REPLY = 256 << 20,
    FIRST_PATIENCE_MS = 1000, /* With each endpoint; it doubles with each round of them. */
    /* Shorter than a presence lasts, since nothing renews it meanwhile. A later write was lost with a leader.
     */
    WRITE_PATIENCE_MS = (PRESENCE_S - 2) * 1000,
    PAUSE_MS = 50, /* Between rounds. */
    LONGEST_CALL_MS = 60000,
    BRIEF_MS = 500, /* For what can be done without. */
};

struct call {
    const char *method;
    json_t *body;
    bool once;
    int64_t deadline_ms;
    int64_t patience_ms;
    json_t *answer;
};

bool gateway_open(struct gateway *gateway, struct registry *registry, const char *url)
{
    *gateway = (struct gateway){.registry = registry, .fork_count = os_fork_count()};
    if (!etcd_address_parse(&gateway->address, url, &registry->fault) ||
        !password_use_file(&registry->password, gateway->address.parts[ETCD_PASSWORD_FILE], &registry->fault))
        return false;
    gateway->transfer = transfer_create(LARGEST_REPLY);
    return gateway->transfer != NULL || fault_no_memory(&registry->fault);
}

void gateway_close(struct gateway *gateway)
{
    transfer_destroy(gateway->transfer);
    etcd_address_release(&gateway->address);
    password_release(&gateway->registry->password);
    free(gateway->token);
}

bool gateway_is_ours(const struct gateway *gateway)
{
    return gateway->fork_count == os_fork_count();
}

/* Make a request to the current endpoint. A NULL `body` GETs `method`, which is then a page outside the API.
 */
static void make_request(const struct gateway *gateway, struct transfer *transfer, const char *method,
                         const json_t *body)
{
    const struct etcd_address *address = &gateway->address;
    char *json = body == NULL ? NULL : json_dumps(body, JSON_COMPACT);
    struct buffer url = {0};
    buffer_printf(&url, "%s%s%s", address->endpoints[gateway->current], body == NULL ? "" : "v3/", method);
    transfer_begin(transfer, url.data, json, json == NULL ? 0 : strlen(json));
    transfer->failed |= url.failed || (body != NULL && json == NULL);
    buffer_release(&url);
    free(json);

    transfer_add_header(transfer, "Content-Type: application/json");
    if (gateway->token != NULL)
        transfer_add_header(transfer, "Authorization: %s", gateway->token);
    if (address->parts[ETCD_CACERT] != NULL) { /* Trust no other authority. */
        TRANSFER_SET(transfer, CAINFO, address->parts[ETCD_CACERT]);
        TRANSFER_SET(transfer, CAPATH, NULL);
    }
    TRANSFER_SET(transfer, SSLCERT, address->parts[ETCD_CERT]);
    TRANSFER_SET(transfer, SSLKEY, address->parts[ETCD_KEY]);
    TRANSFER_SET(transfer, KEYPASSWD, ""); /* Or OpenSSL would ask at the terminal. */
}

static enum verdict no_memory(struct gateway *gateway)
{
    fault_no_memory(&gateway->registry->fault);
    return VERDICT_REFUSED;
}

/* Stop waiting in time to try the other endpoints, unless (`for_good`) the request may not be sent again. */
static int64_t give_up_ms(const struct gateway *gateway, const struct call *call, bool for_good)
{
    int64_t now_ms = os_now_ms();
    int64_t left_ms = call->deadline_ms - now_ms;
    if (for_good)
        return now_ms + LESSER(left_ms, WRITE_PATIENCE_MS);
    return now_ms +
           LESSER(gateway->address.endpoint_count > 1 ? left_ms / 2 + 1 : left_ms, call->patience_ms);
}

static enum verdict exchange(struct gateway *gateway, struct call *call)
{
    make_request(gateway, gateway->transfer, call->method, call->body);
    /* With this, a member that knows of no leader refuses at once. */
    transfer_add_header(gateway->transfer, "Grpc-Metadata-Hasleader: true");
    if (call->body == NULL || !transfer_start(gateway->transfer))
        return no_memory(gateway);
    const struct http_result *result = &gateway->transfer->result;
    int64_t last_ms = give_up_ms(gateway, call, true);
    if (!transfer_wait(gateway->transfer, give_up_ms(gateway, call, false)) && call->once && result->sent)
        transfer_wait(gateway->transfer, last_ms);
    transfer_abandon(gateway->transfer);
    return reply_judge(result, gateway->address.endpoints[gateway->current], &call->answer,
                       &gateway->registry->fault);
}

/* Send a request that must precede `call`, within its deadline. If that is lost, `call` is still unsent. */
static enum verdict prepare(struct gateway *gateway, const struct call *call, struct call *step,
                            enum verdict (*send)(struct gateway *, struct call *))
{
    step->deadline_ms = call->deadline_ms;
    step->patience_ms = call->patience_ms;
    enum verdict verdict = send(gateway, step);
    json_decref(step->body);
    if (verdict == VERDICT_LOST)
        return gateway->registry->fault.kind == FAULT_PERMANENT ? VERDICT_UNREACHABLE : VERDICT_BUSY;
    return verdict == VERDICT_FULL ? VERDICT_REFUSED : verdict;
}

/* The body of a login, or NULL after setting the fault. */
static json_t *fetch_credentials(struct gateway *gateway)
{
    struct registry *registry = gateway->registry;
    char *const *parts = gateway->address.parts;
    if (!password_fetch(&registry->password, &registry->fault))
        return NULL;
    const char *password = password_or(&registry->password, parts[ETCD_PASSWORD]);
    json_t *body =
        password == NULL ? NULL : json_pack("{ssss}", "name", parts[ETCD_USER], "password", password);
    if (body == NULL)
        fault_set(&registry->fault, FAULT_PERMANENT,
                  "etcd needs a password in UTF-8; give one in the URL, in its password_file, or from the "
                  "password callback");
    return body;
}

static enum verdict log_in(struct gateway *gateway, const struct call *call)
{
    free(gateway->token);
    gateway->token = NULL;
    struct call login = {.method = "auth/authenticate", .body = fetch_credentials(gateway)};
    if (login.body == NULL)
        return VERDICT_REFUSED;
    enum verdict verdict = prepare(gateway, call, &login, exchange);
    if (verdict == VERDICT_REFUSED)
        password_explain_refusal(&gateway->registry->password, &gateway->registry->fault);
    const char *token = json_string_value(json_object_get(login.answer, "token"));
    if (token != NULL && strpbrk(token, "\r\n") == NULL && (gateway->token = strdup(token)) == NULL)
        verdict = no_memory(gateway);
    json_decref(login.answer);
    return verdict;
}

/* A token is fetched only when etcd asks for one, which covers the first, and one that has expired. */
static enum verdict exchange_logged_in(struct gateway *gateway, struct call *call)
{
    enum verdict verdict = exchange(gateway, call);
    if (verdict != VERDICT_NEEDS_TOKEN)
        return verdict;
    if (gateway->address.parts[ETCD_USER] == NULL)
        return VERDICT_REFUSED;
    verdict = log_in(gateway, call);
    return verdict == VERDICT_ANSWERED ? exchange(gateway, call) : verdict;
}

/* A write that met a frozen or isolated member would be in doubt, so a read goes there first. */
static enum verdict probe(struct gateway *gateway, const struct call *call)
{
    struct call read = {.method = "kv/range",
                        .body = keys_one(gateway->address.parts[ETCD_PREFIX], FORMAT_KEY)};
    enum verdict verdict = prepare(gateway, call, &read, exchange_logged_in);
    json_decref(read.answer);
    return verdict;
}

static enum verdict try_endpoint(struct gateway *gateway, struct call *call)
{
    enum verdict verdict = call->once && !gateway->proven ? probe(gateway, call) : VERDICT_ANSWERED;
    if (verdict == VERDICT_ANSWERED)
        verdict = exchange_logged_in(gateway, call);
    /* A leader that has lost its quorum still renews leases for a while, so those prove nothing. */
    gateway->proven =
        verdict == VERDICT_ANSWERED && (gateway->proven || strncmp(call->method, "kv/", 3) == 0);
    if (verdict != VERDICT_ANSWERED && verdict != VERDICT_REFUSED && verdict != VERDICT_FULL)
        gateway->current = (gateway->current + 1) % gateway->address.endpoint_count;
    return verdict;
}

static bool is_final(const struct call *call, enum verdict verdict)
{
    return verdict == VERDICT_ANSWERED || verdict == VERDICT_REFUSED || verdict == VERDICT_FULL ||
           (verdict == VERDICT_LOST && call->once) || os_now_ms() >= call->deadline_ms;
}

/* Go round the endpoints for as long as one of them is there, and may be about to have a leader. */
static enum verdict try_endpoints(struct gateway *gateway, struct call *call)
{
    struct fault *fault = &gateway->registry->fault;
    for (;; call->patience_ms = LESSER(call->patience_ms * 2, LONGEST_CALL_MS)) {
        struct fault telling = {
            0}; /* The most useful: a wrong certificate, rather than a member that is down. */
        bool hopeful = false;
        for (size_t i = 0; i < gateway->address.endpoint_count; i++) {
            enum verdict verdict = try_endpoint(gateway, call);
            if (is_final(call, verdict))
                return verdict;
            hopeful |= verdict != VERDICT_UNREACHABLE && fault->kind != FAULT_PERMANENT;
            if (i == 0 || verdict != VERDICT_UNREACHABLE || fault->kind == FAULT_PERMANENT)
                telling = *fault;
        }
        *fault = telling;
        if (!hopeful || os_now_ms() + PAUSE_MS >= call->deadline_ms)
            return VERDICT_UNREACHABLE;
        os_sleep_ms(PAUSE_MS);
    }
}

static enum verdict run(struct gateway *gateway, struct call *call)
{
    struct registry *registry = gateway->registry;
    int64_t now_ms = os_now_ms();
    call->deadline_ms = LESSER(registry->deadline_ms, now_ms + LONGEST_CALL_MS);
    call->patience_ms = FIRST_PATIENCE_MS;
    enum verdict verdict = VERDICT_REFUSED;
    if (!gateway_is_ours(gateway))
        fault_set(&registry->fault, FAULT_PERMANENT,
                  "etcd was opened before a fork; open it again in the child");
    else if (now_ms >= call->deadline_ms)
        fault_set(&registry->fault, FAULT_TRANSIENT, "time ran out while waiting for etcd");
    else
        verdict = try_endpoints(gateway, call);
    json_decref(call->body);
    return verdict;
}

json_t *gateway_ask(struct gateway *gateway, const char *method, json_t *body)
{
    struct call call = {.method = method, .body = body};
    run(gateway, &call);
    return call.answer;
}

bool gateway_tell(struct gateway *gateway, const char *method, json_t *body)
{
    json_t *answer = gateway_ask(gateway, method, body);
    bool answered = answer != NULL;
    json_decref(answer);
    return answered;
}

void gateway_mention(struct gateway *gateway, const char *method, json_t *body)
{
    struct registry *registry = gateway->registry;
    int64_t deadline_ms = registry->deadline_ms;
    struct fault fault = registry->fault;
    registry->deadline_ms = LESSER(deadline_ms, os_now_ms() + BRIEF_MS);
    (void)gateway_tell(gateway, method, body);
    registry->deadline_ms = deadline_ms;
    registry->fault = fault;
}

const char *gateway_read_metrics(struct gateway *gateway)
{
    make_request(gateway, gateway->transfer, "metrics", NULL);
    const struct http_result *result = &gateway->transfer->result;
    bool ended =
        transfer_start(gateway->transfer) &&
        transfer_wait(gateway->transfer, LESSER(gateway->registry->deadline_ms, os_now_ms() + BRIEF_MS));
    transfer_abandon(gateway->transfer);
    return ended && result->code == CURLE_OK && result->body.data != NULL ? result->body.data : "";
}

json_t *gateway_ask_once(struct gateway *gateway, const char *method, json_t *body, bool *unknown)
{
    struct call call = {.method = method, .body = body, .once = true};
    enum verdict verdict = run(gateway, &call);
    *unknown = verdict == VERDICT_LOST || verdict == VERDICT_FULL;
    return call.answer;
}

struct transfer *gateway_start_aside(struct gateway *gateway, const char *method, json_t *body)
{
    struct transfer *transfer = body == NULL ? NULL : transfer_create(LARGEST_REPLY);
    if (transfer != NULL)
        make_request(gateway, transfer, method, body);
    if (transfer == NULL || !transfer_start(transfer)) {
        transfer_destroy(transfer);
        transfer = NULL;
        no_memory(gateway);
    }
    json_decref(body);
    return transfer;
}
