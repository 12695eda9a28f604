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

/* This build has no inbox, so `troth status` has nothing to show or to complain of. */
troth_result troth_inbox_summarize(troth_session *session, const char *resource,
                                   troth_inbox_summary_fn *report, void *context, troth_error *err)
{
    (void)session, (void)resource, (void)report, (void)context, (void)err;
    return TROTH_OK;
}

static troth_result refuse_and_count_none(size_t *count, troth_error *err)
{
    if (count != NULL)
        *count = 0;
    return refuse(err);
}

troth_result troth_inbox_list(troth_session *session, const char *resource,
                              const troth_inbox_selection *selection, troth_inbox_filter filter,
                              troth_inbox_fn *report, void *context, size_t *total, troth_error *err)
{
    (void)session, (void)resource, (void)selection, (void)filter, (void)report, (void)context;
    return refuse_and_count_none(total, err);
}

troth_result troth_inbox_steer(troth_session *session, const char *resource,
                               const troth_inbox_selection *selection, troth_inbox_steering steering,
                               const char *user, size_t *count, troth_error *err)
{
    (void)session, (void)resource, (void)selection, (void)steering, (void)user;
    return refuse_and_count_none(count, err);
}

troth_result troth_inbox_save(troth_session *session, FILE *file, size_t *count, troth_error *err)
{
    (void)session, (void)file;
    return refuse_and_count_none(count, err);
}

troth_result troth_inbox_restore(const troth_config *config, FILE *file, size_t *count, troth_error *err)
{
    (void)config, (void)file;
    return refuse_and_count_none(count, err);
}
