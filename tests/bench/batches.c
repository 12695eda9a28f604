/* batches.c - the contenders that are batches: plain, merged, and submitted to a queue. */
#include "tests/bench/load.h"

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { MANY_STATEMENTS = 100 };

static troth_tm *tm;
static troth_queue *queue;
static bool merges;
static _Thread_local troth_error err;

static void check(troth_result result)
{
    if (result != TROTH_OK)
        die(err.message);
}

static void open_plain(void)
{
    troth_config *config = bench_config();
    check(troth_open_config(config, &tm, &err));
    troth_config_free(config);
}

static void open_merged(void)
{
    merges = true;
    open_plain();
}

static void open_queue(void)
{
    open_merged();
    check(troth_queue_open(tm, 0, &queue, &err));
}

static void close_manager(void)
{
    troth_queue_close(queue, NULL, NULL);
    troth_close(tm);
}

static void add_update(struct client *client, int database)
{
    troth_batch_add(client->batch, database_names[database],
                    database % 2 == 0 ? "UPDATE accounts SET balance = balance + 1 WHERE id = $1"
                                      : "UPDATE accounts SET balance = balance + 1 WHERE id = ?",
                    1);
}

static int statements_of(const struct client *client)
{
    return cell.workload == WORKLOAD_MIXED && client->number % 8 == 0 ? MANY_STATEMENTS : cell.statements;
}

static void open_client(struct client *client)
{
    if (queue == NULL)
        check(troth_session_open(tm, &client->session, &err));
    check(troth_batch_new(&client->batch, &err));
    for (int i = 0; i < cell.databases * statements_of(client); i++)
        add_update(client, i / statements_of(client));
    if (cell.workload == WORKLOAD_KEYS)
        troth_batch_add(client->batch, database_names[0], "INSERT INTO decisions VALUES ($1)", 1);
    if (cell.workload == WORKLOAD_HOT)
        troth_batch_keep_order(client->batch);
    if (merges)
        troth_batch_allow_merge(client->batch);
}

static void close_client(struct client *client)
{
    troth_batch_free(client->batch);
    troth_session_close(client->session);
}

static bool is_refused(const struct client *client)
{
    if (cell.workload == WORKLOAD_KEYS)
        return client->done % 100 == (uint64_t)(1 + client->number % 99);
    return cell.workload == WORKLOAD_REFUSALS && draw(client, 0, 20) == 0;
}

static void write_transfer(struct client *client)
{
    int from = first_database(client);
    troth_batch_clear(client->batch);
    add_update(client, from);
    if (cell.workload == WORKLOAD_ORDERED)
        troth_batch_keep_order(client->batch);
    add_update(client, (from + 1 + draw(client, 1, cell.databases - 1)) % cell.databases);
    for (size_t i = 0; i < 2; i++)
        troth_batch_int(client->batch, i, 1, 1 + draw(client, 2 + i, cell.accounts));
}

static void bind_all(struct client *client)
{
    char key[64];
    int count = cell.databases * statements_of(client);
    if (is_transfer()) {
        write_transfer(client);
        return;
    }
    for (int i = 0; i < count; i++)
        troth_batch_int(client->batch, (size_t)i, 1,
                        cell.workload == WORKLOAD_FEW ? 1 + draw(client, (uint64_t)i, cell.accounts)
                                                      : account_of(client, i % statements_of(client)));
    if (cell.workload == WORKLOAD_REFUSALS && is_refused(client))
        troth_batch_int(client->batch, 0, 1, 0);
    if (cell.workload == WORKLOAD_KEYS && !is_refused(client)) {
        snprintf(key, sizeof key, "%d-%d-%lld", getpid(), client->number, (long long)now_ns());
        troth_batch_text(client->batch, (size_t)count, 1, key);
    }
}

static void check_outcome(const struct client *client, troth_result result, const troth_error *error)
{
    if (result != (is_refused(client) ? TROTH_ROLLED_BACK : TROTH_OK))
        die(result == TROTH_OK ? "a batch that should have been refused was committed" : error->message);
}

static void commit(struct client *client)
{
    bind_all(client);
    check_outcome(client, troth_batch_commit(client->session, client->batch, NULL, &err), &err);
}

static void submit(struct client *client)
{
    bind_all(client);
    check(troth_queue_submit(queue, client->batch, NULL, client, &err));
}

static struct client *await_completion(void)
{
    troth_completion completion;
    while (!troth_queue_next(queue, &completion))
        poll(&(struct pollfd){.fd = troth_queue_fd(queue), .events = POLLIN}, 1, -1);
    check_outcome(completion.context, completion.result, &completion.error);
    return completion.context;
}

const struct contender batch_contenders[] = {
    {"batch", open_plain, open_client, commit, close_client, close_manager, NULL},
    {"merged", open_merged, open_client, commit, close_client, close_manager, NULL},
    {"submitted", open_queue, open_client, submit, close_client, close_manager, await_completion},
};
