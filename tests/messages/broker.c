#include "tests/messages/broker.h"

#include "tests/support/sandbox.h"
#include "tests/support/testing.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/time.h>

enum { CHANNEL = 1, URL_SIZE = 1024 };

static char plain_url[URL_SIZE];
static char tls_url[URL_SIZE];

void broker_up(void)
{
    sandbox_run("rabbitmq up --tls");
    snprintf(tls_url, sizeof tls_url, "%.1000s", sandbox_run("rabbitmq url"));
    snprintf(plain_url, sizeof plain_url, "%.1000s", sandbox_run("rabbitmq url --no-tls"));
}

void broker_down(void)
{
    sandbox_run("rabbitmq down");
}

void broker_kill(void)
{
    sandbox_run("rabbitmq kill");
}

void broker_start(void)
{
    sandbox_run("rabbitmq start");
}

void broker_block(void)
{
    sandbox_run("rabbitmq ctl set_vm_memory_high_watermark 0");
}

void broker_unblock(void)
{
    sandbox_run("rabbitmq ctl set_vm_memory_high_watermark 0.4");
}

const char *broker_url(void)
{
    return plain_url;
}

const char *broker_tls_url(void)
{
    return tls_url;
}

static void assert_replied(amqp_connection_state_t conn)
{
    assert_int_equal(amqp_get_rpc_reply(conn).reply_type, AMQP_RESPONSE_NORMAL);
}

static amqp_connection_state_t visit(void)
{
    char url[URL_SIZE];
    struct amqp_connection_info at;
    struct timeval limit = {.tv_sec = 30};
    amqp_connection_state_t conn = amqp_new_connection();
    memcpy(url, plain_url, sizeof url);
    assert_int_equal(amqp_parse_url(url, &at), 0);
    assert_int_equal(amqp_socket_open_noblock(amqp_tcp_socket_new(conn), at.host, at.port, &limit), 0);
    amqp_set_rpc_timeout(conn, &limit);
    amqp_rpc_reply_t reply = amqp_login(conn, at.vhost, 0, AMQP_DEFAULT_FRAME_SIZE, 0, AMQP_SASL_METHOD_PLAIN,
                                        at.user, at.password);
    assert_int_equal(reply.reply_type, AMQP_RESPONSE_NORMAL);
    assert_non_null(amqp_channel_open(conn, CHANNEL));
    return conn;
}

static void leave(amqp_connection_state_t conn)
{
    assert_replied(conn);
    amqp_connection_close(conn, AMQP_REPLY_SUCCESS);
    amqp_destroy_connection(conn);
}

void broker_declare(const char *queue, const char *exchange, const char *pattern)
{
    amqp_connection_state_t conn = visit();
    amqp_bytes_t name = amqp_cstring_bytes(queue);
    assert_non_null(amqp_queue_declare(conn, CHANNEL, name, false, true, false, false, amqp_empty_table));
    assert_non_null(amqp_queue_purge(conn, CHANNEL, name));
    if (exchange != NULL) {
        assert_non_null(amqp_exchange_declare(conn, CHANNEL, amqp_cstring_bytes(exchange),
                                              amqp_cstring_bytes("topic"), false, true, false, false,
                                              amqp_empty_table));
        amqp_queue_bind(conn, CHANNEL, name, amqp_cstring_bytes(exchange), amqp_cstring_bytes(pattern),
                        amqp_empty_table);
    }
    leave(conn);
}

void broker_declare_with(const char *queue, const char *name, const char *value)
{
    amqp_connection_state_t conn = visit();
    amqp_table_entry_t argument;
    amqp_table_t arguments = {name != NULL, &argument};
    if (name != NULL)
        argument =
            (amqp_table_entry_t){amqp_cstring_bytes(name),
                                 {.kind = AMQP_FIELD_KIND_UTF8, .value.bytes = amqp_cstring_bytes(value)}};
    amqp_queue_declare(conn, CHANNEL, amqp_cstring_bytes(queue), false, true, false, false, arguments);
    leave(conn);
}

static bool takes_one(amqp_connection_state_t conn, const char *queue)
{
    return amqp_basic_get(conn, CHANNEL, amqp_cstring_bytes(queue), false).reply.id ==
           AMQP_BASIC_GET_OK_METHOD;
}

void broker_abandon_one(const char *queue)
{
    amqp_connection_state_t conn = visit();
    assert_eventually(takes_one(conn, queue), 10000);
    amqp_destroy_connection(conn);
}

void broker_delete_exchange(const char *exchange)
{
    amqp_connection_state_t conn = visit();
    amqp_exchange_delete(conn, CHANNEL, amqp_cstring_bytes(exchange), false);
    leave(conn);
}

void broker_delete_queue(const char *queue)
{
    amqp_connection_state_t conn = visit();
    amqp_queue_delete(conn, CHANNEL, amqp_cstring_bytes(queue), false, false);
    leave(conn);
}

int broker_count(const char *queue)
{
    amqp_connection_state_t conn = visit();
    const amqp_queue_declare_ok_t *found = amqp_queue_declare(conn, CHANNEL, amqp_cstring_bytes(queue), true,
                                                              false, false, false, amqp_empty_table);
    int count = found == NULL ? -1 : (int)found->message_count;
    leave(conn);
    return count;
}

static bool is_confirmed(const char *queue, const amqp_basic_properties_t *properties, const char *body)
{
    amqp_connection_state_t conn = visit();
    amqp_frame_t answer;
    assert_non_null(amqp_confirm_select(conn, CHANNEL));
    assert_int_equal(amqp_basic_publish(conn, CHANNEL, amqp_empty_bytes, amqp_cstring_bytes(queue), true,
                                        false, properties, amqp_cstring_bytes(body)),
                     0);
    assert_int_equal(amqp_simple_wait_frame(conn, &answer), 0);
    leave(conn);
    if (answer.payload.method.id != AMQP_BASIC_NACK_METHOD)
        assert_int_equal(answer.payload.method.id, AMQP_BASIC_ACK_METHOD);
    return answer.payload.method.id == AMQP_BASIC_ACK_METHOD;
}

/* Just after a restart, a quorum queue has no leader and rejects what it is sent. */
void broker_publish_with(const char *queue, const amqp_basic_properties_t *properties, const char *body)
{
    assert_eventually(is_confirmed(queue, properties, body), 30000);
}

void broker_publish(const char *queue, const char *id, const char *body)
{
    amqp_basic_properties_t properties = {._flags = AMQP_BASIC_DELIVERY_MODE_FLAG,
                                          .delivery_mode = AMQP_DELIVERY_PERSISTENT};
    if (id != NULL) {
        properties._flags |= AMQP_BASIC_MESSAGE_ID_FLAG;
        properties.message_id = amqp_cstring_bytes(id);
    }
    broker_publish_with(queue, &properties, body);
}

void broker_publish_series(const char *queue, const char *key, int first, int last)
{
    amqp_connection_state_t conn = visit();
    assert_non_null(amqp_confirm_select(conn, CHANNEL));
    for (int number = first; number <= last; number++) {
        char digits[16];
        snprintf(digits, sizeof digits, "%d", number);
        amqp_table_entry_t headers[] = {
            {bytes_of("troth-ordering-key"), text_field(bytes_of(key))},
            {bytes_of("troth-sequence"), {.kind = AMQP_FIELD_KIND_I64, .value.i64 = number}}};
        amqp_basic_properties_t properties = {._flags = AMQP_BASIC_MESSAGE_ID_FLAG | AMQP_BASIC_HEADERS_FLAG,
                                              .message_id = bytes_of(digits),
                                              .headers = {2, headers}};
        assert_int_equal(amqp_basic_publish(conn, CHANNEL, amqp_empty_bytes, bytes_of(queue), true, false,
                                            &properties, bytes_of(digits)),
                         0);
    }
    for (int confirmed = 0; confirmed <= last - first;) {
        amqp_method_t confirm;
        assert_int_equal(amqp_simple_wait_method(conn, CHANNEL, AMQP_BASIC_ACK_METHOD, &confirm), 0);
        confirmed = (int)((const amqp_basic_ack_t *)confirm.decoded)->delivery_tag;
    }
    leave(conn);
}

static const char *text_of(amqp_bytes_t bytes)
{
    return text("%.*s", (int)(bytes.len < 1000 ? bytes.len : 1000),
                bytes.len == 0 ? "" : (char *)bytes.bytes);
}

int broker_major_version(void)
{
    amqp_connection_state_t conn = visit();
    const amqp_table_t *properties = amqp_get_server_properties(conn);
    long major = 0;
    for (int i = 0; i < properties->num_entries; i++) {
        if (strcmp(text_of(properties->entries[i].key), "version") == 0)
            major = strtol(text_of(properties->entries[i].value.value.bytes), NULL, 10);
    }
    amqp_connection_close(conn, AMQP_REPLY_SUCCESS);
    amqp_destroy_connection(conn);
    return (int)major;
}

static void copy_content(struct fetched *out, const amqp_message_t *message)
{
    const amqp_basic_properties_t *has = &message->properties;
    if (has->_flags & AMQP_BASIC_MESSAGE_ID_FLAG)
        snprintf(out->id, sizeof out->id, "%s", text_of(has->message_id));
    if (has->_flags & AMQP_BASIC_CONTENT_TYPE_FLAG)
        snprintf(out->content_type, sizeof out->content_type, "%s", text_of(has->content_type));
    for (int i = 0; (has->_flags & AMQP_BASIC_HEADERS_FLAG) && i < has->headers.num_entries; i++) {
        const amqp_table_entry_t *header = &has->headers.entries[i];
        size_t used = strlen(out->headers);
        out->header_count += strcmp(text_of(header->key), "x-delivery-count") != 0;
        if (header->value.kind == AMQP_FIELD_KIND_UTF8)
            snprintf(out->headers + used, sizeof out->headers - used, "%s=%s\n", text_of(header->key),
                     text_of(header->value.value.bytes));
    }
    out->persistent =
        (has->_flags & AMQP_BASIC_DELIVERY_MODE_FLAG) && has->delivery_mode == AMQP_DELIVERY_PERSISTENT;
    out->properties = has->_flags;
    out->timestamp = has->timestamp;
    out->size = message->body.len;
    if (out->size > 0)
        memcpy(out->body, message->body.bytes,
               out->size < sizeof out->body ? out->size : sizeof out->body - 1);
}

size_t broker_fetch(const char *queue, struct fetched *messages, size_t room)
{
    amqp_connection_state_t conn = visit();
    size_t count = 0;
    for (; count < room; count++) {
        amqp_message_t message;
        struct fetched *out = &messages[count];
        amqp_maybe_release_buffers(conn);
        amqp_rpc_reply_t reply = amqp_basic_get(conn, CHANNEL, amqp_cstring_bytes(queue), true);
        assert_int_equal(reply.reply_type, AMQP_RESPONSE_NORMAL);
        if (reply.reply.id != AMQP_BASIC_GET_OK_METHOD)
            break;
        const amqp_basic_get_ok_t *got = reply.reply.decoded;
        *out = (struct fetched){0};
        snprintf(out->exchange, sizeof out->exchange, "%s", text_of(got->exchange));
        snprintf(out->routing_key, sizeof out->routing_key, "%s", text_of(got->routing_key));
        assert_int_equal(amqp_read_message(conn, CHANNEL, &message, 0).reply_type, AMQP_RESPONSE_NORMAL);
        copy_content(out, &message);
        amqp_destroy_message(&message);
    }
    leave(conn);
    return count;
}
