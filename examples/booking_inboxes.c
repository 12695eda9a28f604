/* Two services that write down every event of every booking. Any number of processes may run each. */
#include "booking.h"

#include <string.h>

static struct service {
    const char *queue, *resource, *sql;
} emails = {"emails", "orders", "INSERT INTO emails (booking, event) VALUES ($1, $2)"},
  history = {"history", "billing", "INSERT INTO history (booking, event) VALUES (?, ?)"};

static troth_answer write_down(troth_session *session, const troth_message *event, void *context)
{
    const struct service *service = context;
    if (event->ordering_key == NULL) {
        troth_set_rollback_only(session, "it names no booking"); /* `troth inbox list` shows this. */
        return TROTH_REFUSED;
    }
    return change_row(session, service->resource, service->sql,
                      (const char *[]){event->ordering_key, event->routing_key, NULL}, NULL);
}

static troth_result open_inbox(troth_tm *tm, struct service *service, troth_inbox **inbox, troth_error *err)
{
    troth_inbox_options options = {
        .resource = service->resource, .queue = service->queue, .handle = write_down, .context = service};
    return troth_inbox_open(tm, &options, inbox, err);
}

static troth_result declare(troth_tm *tm, struct service *service, troth_error *err)
{
    troth_inbox *inbox;
    troth_result result = open_inbox(tm, service, &inbox, err);
    if (result == TROTH_OK)
        result =
            troth_inbox_declare(inbox, &(troth_binding){.exchange = "travel", .routing_key = "#"}, 1, err);
    troth_inbox_close(inbox);
    return result;
}

/* Declare both before the first relay starts, because a queue gets only what is published after it is bound.
 */
troth_result declare_inboxes(troth_tm *tm, troth_error *err)
{
    troth_result result = declare(tm, &emails, err);
    return result == TROTH_OK ? declare(tm, &history, err) : result;
}

troth_result serve_inbox(troth_tm *tm, troth_session *session, const char *queue, troth_error *err)
{
    troth_inbox *inbox;
    troth_result result = open_inbox(tm, strcmp(queue, emails.queue) == 0 ? &emails : &history, &inbox, err);
    if (result != TROTH_OK)
        return result;
    for (;;) {
        if (troth_inbox_work(inbox, session, 1000, NULL, err) != TROTH_OK)
            log_and_pause(err);
    }
}
