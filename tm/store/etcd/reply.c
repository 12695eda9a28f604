#include "tm/store/etcd/reply.h"

#include <stdlib.h>
#include <string.h>

struct known_error {
    const char *words;
    enum verdict verdict;
    enum fault_kind kind;
    const char *advice;
};

/* etcd's own client tells errors apart by their words too, since many share a code. */
static const struct known_error known_errors[] = {
    {"etcdserver: no leader", VERDICT_BUSY, FAULT_TRANSIENT,
     "; more than half of its members must be running"},
    {"too many requests", VERDICT_BUSY, FAULT_TRANSIENT, ""},
    {"user name is empty", VERDICT_NEEDS_TOKEN, FAULT_PERMANENT, "; give a user and password in the URL"},
    {"invalid auth token", VERDICT_NEEDS_TOKEN, FAULT_TRANSIENT, ""},
    {"revision of auth store is old", VERDICT_NEEDS_TOKEN, FAULT_TRANSIENT, ""},
    {"revision in header is old", VERDICT_NEEDS_TOKEN, FAULT_TRANSIENT, ""},
    {"authentication failed", VERDICT_REFUSED, FAULT_PERMANENT,
     "; correct them in the URL, or wherever the password comes from"},
    {"authentication is not enabled", VERDICT_REFUSED, FAULT_TRANSIENT, ""},
    {"permission denied", VERDICT_REFUSED, FAULT_PERMANENT,
     "; grant the user's role readwrite on the URL's prefix, with `etcdctl role grant-permission --prefix`"},
    {"CommonName of client", VERDICT_REFUSED, FAULT_PERMANENT,
     "; use a client certificate without a common name, and a user and password in the URL"},
    {"request is too large", VERDICT_REFUSED, FAULT_PERMANENT, "; raise etcd's --max-request-bytes"},
    {"received message larger than max", VERDICT_REFUSED, FAULT_PERMANENT,
     "; raise etcd's --max-request-bytes"},
    {"too many operations", VERDICT_REFUSED, FAULT_PERMANENT, "; leave etcd's --max-txn-ops at 128 or more"},
    {"duplicate key given", VERDICT_REFUSED, FAULT_PERMANENT, ""},
    {"has been compacted", VERDICT_REFUSED, FAULT_TRANSIENT, "; try again"},
    {"lease already exists", VERDICT_REFUSED, FAULT_TRANSIENT, ""},
    {"lease not found", VERDICT_REFUSED, FAULT_TRANSIENT, ""},
    /* A write that crosses the quota as it is applied takes effect, and gets this error all the same. */
    {"database space exceeded", VERDICT_FULL, FAULT_TRANSIENT,
     "; run `etcdctl compact --physical REVISION`, `etcdctl defrag --cluster` and `etcdctl alarm disarm`, "
     "and start etcd with --auto-compaction-retention=5m so that it does not fill again"},
};

static enum verdict judge_error(const char *message, const char *endpoint, struct fault *fault)
{
    struct known_error error = {.verdict = VERDICT_LOST, .kind = FAULT_TRANSIENT, .advice = ""};
    for (size_t i = 0; i < COUNT_OF(known_errors); i++) {
        if (strstr(message, known_errors[i].words) != NULL)
            error = known_errors[i];
    }
    fault_set(fault, error.kind, "etcd at %s says \"%.200s\"%s", endpoint, message + strspn(message, " \n"),
              error.advice);
    return error.verdict;
}

static enum verdict judge_transport(const struct http_result *result, const char *endpoint,
                                    struct fault *fault)
{
    CURLcode code = result->code;
    bool is_tls = code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE ||
                  code == CURLE_SSL_CERTPROBLEM || strstr(result->error, " alert ") != NULL;
    fault_set(fault, is_tls ? FAULT_PERMANENT : FAULT_TRANSIENT, "no answer from etcd at %s: %s; %s",
              endpoint, result->error,
              is_tls ? "check cacert, cert and key in the URL"
                     : "check the URL, and that more than half of the members are running");
    if (result->sent)
        return VERDICT_LOST;
    return code == CURLE_OPERATION_TIMEDOUT ? VERDICT_BUSY : VERDICT_UNREACHABLE;
}

enum verdict reply_judge(const struct http_result *result, const char *endpoint, json_t **answer,
                         struct fault *fault)
{
    if (result->code != CURLE_OK)
        return judge_transport(result, endpoint, fault);
    const char *body = result->body.data == NULL ? "" : result->body.data;
    json_t *reply = json_loads(body, JSON_DISABLE_EOF_CHECK, NULL);

    /* A streaming method wraps its answer, or its error. */
    json_t *inner = json_object_get(reply, "result");
    if (inner == NULL)
        inner = json_object_get(reply, "error");
    if (!json_is_object(inner))
        inner = reply;

    const char *message = json_string_value(json_object_get(inner, "message"));
    enum verdict verdict = VERDICT_LOST;
    if (result->status == 200 && json_is_object(json_object_get(inner, "header"))) {
        *answer = json_incref(inner);
        verdict = VERDICT_ANSWERED;
    } else if (message != NULL || strstr(body, "CommonName of client") != NULL) {
        verdict = judge_error(message != NULL ? message : body, endpoint, fault);
    } else {
        fault_set(
            fault, result->status == 200 || result->status >= 500 ? FAULT_TRANSIENT : FAULT_PERMANENT,
            "%s gave HTTP status %ld and no answer of etcd's; check the URL's scheme and port, and that "
            "etcd is 3.4 or later and has --enable-grpc-gateway",
            endpoint, result->status);
    }
    json_decref(reply);
    return verdict;
}

uint64_t reply_number(const json_t *object, const char *name)
{
    const char *digits = json_string_value(json_object_get(object, name));
    return digits == NULL ? 0 : strtoull(digits, NULL, 10);
}

const json_t *reply_range(const json_t *transaction, size_t index)
{
    return json_object_get(json_array_get(json_object_get(transaction, "responses"), index),
                           "response_range");
}
