/* no_amqp.c - what needs RabbitMQ, in a build without rabbitmq-c. */
#include "patterns/amqp/consumer.h"
#include "patterns/amqp/topology.h"
#include "patterns/destination.h"
#include "tm/base/error.h"

static troth_result refuse(troth_error *err)
{
    return error_set(
        err, TROTH_ECONFIG,
        "this build cannot speak to RabbitMQ; install rabbitmq-c (librabbitmq-dev) and build Troth again");
}

troth_result amqp_destination_create(const char *url, struct destination **out, troth_error *err)
{
    (void)url;
    *out = NULL;
    return refuse(err);
}

troth_result consumer_create(const char *url, const char *queue, struct consumer **out, troth_error *err)
{
    (void)url, (void)queue;
    *out = NULL;
    return refuse(err);
}

void consumer_destroy(struct consumer *consumer)
{
    (void)consumer;
}

troth_result consumer_receive(struct consumer *consumer, int64_t until_ms, struct arrival *arrival,
                              troth_error *err)
{
    (void)consumer, (void)until_ms, (void)arrival;
    return refuse(err);
}

void consumer_acknowledge(struct consumer *consumer, struct arrival *arrival, enum ack_manner manner)
{
    (void)consumer, (void)arrival, (void)manner;
}

uint64_t consumer_sent_s(const struct letter *letter)
{
    (void)letter;
    return 0;
}

troth_result topology_examine(const char *url, const char *queue, struct queue_finding *finding,
                              troth_error *err)
{
    (void)url, (void)queue, (void)finding;
    return refuse(err);
}

troth_result topology_declare(const char *url, const char *queue, const char *dead_letters,
                              const troth_binding *bindings, size_t count, troth_error *err)
{
    (void)url, (void)queue, (void)dead_letters, (void)bindings, (void)count;
    return refuse(err);
}
