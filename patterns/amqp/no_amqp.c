/* no_amqp.c - what needs RabbitMQ, in a build without rabbitmq-c. */
#include "patterns/failure.h"
#include "patterns/outbox/destination.h"

static troth_result refuse(troth_error *err)
{
    return fail(
        err, TROTH_ECONFIG,
        "this build cannot speak to RabbitMQ; install rabbitmq-c (librabbitmq-dev) and build Troth again");
}

troth_result amqp_destination_create(const char *url, struct destination **out, troth_error *err)
{
    (void)url;
    *out = NULL;
    return refuse(err);
}
