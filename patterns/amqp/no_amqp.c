/* no_amqp.c - what needs RabbitMQ, in a build without rabbitmq-c. */
#include "patterns/amqp/topology.h"
#include "patterns/destination.h"
#include "tm/base/error.h"

static troth_result refuse(troth_error *err)
{
    return error_set(
        err, TROTH_ECONFIG,
        "this build cannot speak to RabbitMQ; install rabbitmq-c (librabbitmq-dev) and build Troth again");
}

troth_result amqp_destination_create(struct broker broker, struct destination **out, troth_error *err)
{
    (void)broker;
    *out = NULL;
    return refuse(err);
}

troth_result troth_inbox_open(troth_tm *tm, const troth_inbox_options *options, troth_inbox **out,
                              troth_error *err)
{
    (void)tm, (void)options;
    if (out != NULL)
        *out = NULL;
    return refuse(err);
}

void troth_inbox_close(troth_inbox *inbox)
{
    (void)inbox;
}

troth_result troth_inbox_declare(troth_inbox *inbox, const troth_binding *bindings, size_t count,
                                 troth_error *err)
{
    (void)inbox, (void)bindings, (void)count;
    return refuse(err);
}

troth_result troth_inbox_work(troth_inbox *inbox, troth_session *session, int64_t wait_ms, bool *worked,
                              troth_error *err)
{
    (void)inbox, (void)session, (void)wait_ms;
    if (worked != NULL)
        *worked = false;
    return refuse(err);
}

troth_result topology_examine(struct broker broker, const char *queue, struct queue_finding *finding,
                              troth_error *err)
{
    (void)broker, (void)queue, (void)finding;
    return refuse(err);
}
