#include "patterns/amqp/link.h"

#include "tm/base/error.h"

#include <sys/time.h>

/* The wire is cut GRACE_MS late, so that a read which times out by itself leaves the connection usable. */
enum { GRACE_MS = 250, CLOSE_TIMEOUT_MS = 500 };

static struct timeval time_until(int64_t deadline_ms)
{
    int64_t left_ms = deadline_ms - os_now_ms();
    left_ms = GREATER(left_ms, 0);
    return (struct timeval){.tv_sec = left_ms / 1000, .tv_usec = left_ms % 1000 * 1000};
}

troth_result link_init(struct link *link, struct broker broker, troth_error *err)
{
    *link = (struct link){.password.callback = broker.password_callback, .fork_count = os_fork_count()};
    if (address_parse(&link->address, broker.url, &link->fault) &&
        password_use_file(&link->password, link->address.password_file, &link->fault))
        return TROTH_OK;
    return error_from_config_fault(err, NULL, &link->fault);
}

bool link_is_inherited(const struct link *link)
{
    return link->fork_count != os_fork_count();
}

void link_begin(struct link *link, int64_t deadline_ms)
{
    link->deadline_ms = LESSER(deadline_ms, NO_DEADLINE - GRACE_MS);
    wire_arm(&link->wire, link->deadline_ms + GRACE_MS);
}

void link_end(struct link *link)
{
    wire_disarm(&link->wire);
}

void link_drop(struct link *link)
{
    wire_detach(&link->wire);
    if (link->conn != NULL)
        amqp_destroy_connection(link->conn);
    link->conn = NULL;
    link->has_channel = link->is_blocked = false;
    link->refusal = 0;
}

void link_close(struct link *link)
{
    if (link->conn != NULL && !link->is_blocked) {
        link_begin(link, os_now_ms() + CLOSE_TIMEOUT_MS);
        /* Close the channel first, or the broker may discard acknowledgements that it has yet to apply. */
        if (link->has_channel)
            amqp_channel_close(link->conn, LINK_CHANNEL, AMQP_REPLY_SUCCESS);
        amqp_connection_close(link->conn, AMQP_REPLY_SUCCESS);
    }
    link_drop(link);
}

void link_release(struct link *link)
{
    link_close(link);
    password_release(&link->password);
    buffer_release(&link->address.url.text);
}

static void describe(struct link *link, const char *what, amqp_bytes_t why)
{
    fault_set(&link->fault, FAULT_TRANSIENT, "the broker at %s:%u %s: %.*s", link->address.host,
              link->address.port, what, (int)why.len, why.len == 0 ? "" : (const char *)why.bytes);
}

static const char *explain(const struct link *link, int status)
{
    if (link->is_blocked)
        return "it has blocked publishing; give it memory or disk space";
    if (status == AMQP_STATUS_SSL_PEER_VERIFY_FAILED)
        return "its certificate is not trusted; check cacert= in its URL";
    if (status == AMQP_STATUS_SSL_HOSTNAME_VERIFY_FAILED)
        return "its certificate is for another host; use a DNS name that it lists";
    if (status == AMQP_STATUS_TIMEOUT || os_now_ms() >= link->deadline_ms)
        return "it did not answer in time";
    return amqp_error_string2(status);
}

bool link_check(struct link *link, int status)
{
    if (status == AMQP_STATUS_OK)
        return true;
    describe(link, "is unavailable", bytes_of(explain(link, status)));
    link_drop(link);
    return false;
}

/* False if the method closes the channel or the connection. */
static bool handle_method(struct link *link, amqp_method_t method)
{
    if (method.id == AMQP_CONNECTION_BLOCKED_METHOD || method.id == AMQP_CONNECTION_UNBLOCKED_METHOD) {
        link->is_blocked = method.id == AMQP_CONNECTION_BLOCKED_METHOD;
    } else if (method.id == AMQP_CONNECTION_CLOSE_METHOD) {
        const amqp_connection_close_t *closing = method.decoded;
        uint16_t code = closing->reply_code;
        describe(link, "closed the connection", closing->reply_text);
        if (code == AMQP_ACCESS_REFUSED)
            password_explain_refusal(&link->password, &link->fault);
        amqp_send_method(link->conn, 0, AMQP_CONNECTION_CLOSE_OK_METHOD, &(amqp_connection_close_ok_t){0});
        link_drop(link);
        link->refusal = code == AMQP_FRAME_ERROR ? code : 0; /* Such as a name that is not UTF-8. */
        return false;
    } else if (method.id == AMQP_CHANNEL_CLOSE_METHOD) {
        const amqp_channel_close_t *closing = method.decoded;
        describe(link, "refused", closing->reply_text);
        link->fault.kind = FAULT_PERMANENT;
        link->has_channel = false;
        link->refusal = closing->reply_code;
        (void)link_check(link, amqp_send_method(link->conn, LINK_CHANNEL, AMQP_CHANNEL_CLOSE_OK_METHOD,
                                                &(amqp_channel_close_ok_t){0}));
        return false;
    }
    return true;
}

static bool check_reply(struct link *link, amqp_rpc_reply_t reply)
{
    if (reply.reply_type == AMQP_RESPONSE_NORMAL)
        return true;
    if (reply.reply_type == AMQP_RESPONSE_LIBRARY_EXCEPTION)
        return link_check(link, reply.library_error);
    return handle_method(link, reply.reply) && link_check(link, AMQP_STATUS_UNEXPECTED_STATE);
}

bool link_check_call(struct link *link)
{
    return check_reply(link, amqp_get_rpc_reply(link->conn));
}

static int wait_for_frame(struct link *link, int64_t until_ms, amqp_frame_t *frame)
{
    struct timeval limit = time_until(until_ms);
    return amqp_simple_wait_frame_noblock(link->conn, frame, &limit);
}

bool link_next(struct link *link, int64_t until_ms, amqp_method_t *method)
{
    amqp_frame_t frame;
    *method = (amqp_method_t){0};
    do {
        amqp_maybe_release_buffers(link->conn);
        int status = wait_for_frame(link, until_ms, &frame);
        if (status != AMQP_STATUS_OK)
            return status == AMQP_STATUS_TIMEOUT || link_check(link, status);
    } while (frame.frame_type != AMQP_FRAME_METHOD);
    *method = frame.payload.method;
    return handle_method(link, *method);
}

/* amqp_read_message() would fail on a header with an empty name, and again at each redelivery. */
static bool read_part(struct link *link, uint8_t type, amqp_frame_t *frame)
{
    do {
        if (!link_check(link, wait_for_frame(link, link->deadline_ms, frame)) ||
            (frame->frame_type == AMQP_FRAME_METHOD && !handle_method(link, frame->payload.method)))
            return false;
    } while (frame->channel != LINK_CHANNEL);
    return frame->frame_type == type || link_check(link, AMQP_STATUS_UNEXPECTED_STATE);
}

bool link_read_head(struct link *link, struct message_head *head)
{
    amqp_frame_t frame;
    if (!read_part(link, AMQP_FRAME_HEADER, &frame))
        return false;
    const amqp_basic_properties_t *properties = frame.payload.properties.decoded;
    *head = (struct message_head){properties,
                                  properties->_flags & AMQP_BASIC_MESSAGE_ID_FLAG ? properties->message_id
                                                                                  : amqp_empty_bytes,
                                  frame.payload.properties.raw, frame.payload.properties.body_size};
    return true;
}

bool link_read_body(struct link *link, uint64_t size, struct buffer *out)
{
    amqp_frame_t frame;
    for (uint64_t done = 0; done < size; done += frame.payload.body_fragment.len) {
        amqp_maybe_release_buffers(link->conn);
        if (!read_part(link, AMQP_FRAME_BODY, &frame))
            return false;
        buffer_add(out, frame.payload.body_fragment.bytes, frame.payload.body_fragment.len);
    }
    return true;
}

/* A new TLS socket verifies both the chain and the host name. */
static amqp_socket_t *make_socket(struct link *link)
{
    const struct address *at = &link->address;
    amqp_socket_t *socket = at->tls ? amqp_ssl_socket_new(link->conn) : amqp_tcp_socket_new(link->conn);
    if (socket == NULL)
        fault_no_memory(&link->fault);
    if (socket == NULL || !at->tls)
        return socket;
    amqp_ssl_socket_set_ssl_versions(socket, AMQP_TLSv1_2, AMQP_TLSvLATEST); /* 0.11 would go down to 1.0. */
    amqp_ssl_socket_set_key_passwd(socket, ""); /* Or OpenSSL would ask at the terminal. */
    if (amqp_ssl_socket_set_cacert(socket, at->cacert) != AMQP_STATUS_OK)
        fault_set(&link->fault, FAULT_PERMANENT, "cannot read PEM certificates from %s", at->cacert);
    else if (at->cert != NULL && amqp_ssl_socket_set_key(socket, at->cert, at->key) != AMQP_STATUS_OK)
        fault_set(&link->fault, FAULT_PERMANENT,
                  "cannot use the certificate %s with the key %s; both must be PEM, with no passphrase",
                  at->cert, at->key);
    else
        return socket;
    return NULL;
}

static bool log_in(struct link *link)
{
    const struct address *server = &link->address;
    amqp_field_value_t yes = {.kind = AMQP_FIELD_KIND_BOOLEAN, .value.boolean = true};
    amqp_table_entry_t notices[] = {{bytes_of("connection.blocked"), yes},
                                    {bytes_of("consumer_cancel_notify"), yes}};
    amqp_table_entry_t capabilities = {
        bytes_of("capabilities"),
        {.kind = AMQP_FIELD_KIND_TABLE, .value.table = {COUNT_OF(notices), notices}}};
    link_begin(link, link->deadline_ms); /* Attaching the wire disarmed it. */
    return check_reply(link, amqp_login_with_properties(link->conn, server->vhost, LINK_CHANNEL,
                                                        AMQP_DEFAULT_FRAME_SIZE, server->heartbeat_s,
                                                        &(amqp_table_t){1, &capabilities},
                                                        AMQP_SASL_METHOD_PLAIN, server->user,
                                                        password_or(&link->password, server->password)));
}

static bool connect_to_broker(struct link *link)
{
    const struct address *server = &link->address;
    if (!password_fetch(&link->password, &link->fault))
        return false;
    struct timeval limit = time_until(link->deadline_ms);
    if ((link->conn = amqp_new_connection()) == NULL)
        return fault_no_memory(&link->fault);
    amqp_socket_t *socket = make_socket(link);
    if (socket != NULL &&
        link_check(link, amqp_socket_open_noblock(socket, server->host, (int)server->port, &limit)) &&
        wire_attach(&link->wire, amqp_get_sockfd(link->conn), &link->fault) && log_in(link))
        return true;
    link_drop(link);
    return false;
}

bool link_open(struct link *link)
{
    link->refusal = 0;
    if (link->has_channel)
        return true;
    if (link->conn == NULL && !connect_to_broker(link))
        return false;
    amqp_channel_open(link->conn, LINK_CHANNEL);
    return link->has_channel = link_check_call(link);
}
