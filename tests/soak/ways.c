/* ways.c - each of Troth's ways to make a transfer. To soak another, add a function and a row. */
#include "tests/soak/soak.h"

#include <poll.h>
#include <tx.h>

static bool post(troth_session *session, const struct transfer *transfer, enum server server)
{
    int account = transfer->account[server];
    int change = transfer->change[server];
    return session_run(session, server,
                       text("UPDATE accounts SET balance = balance + (%d) WHERE id = %d", change, account)) &&
           session_run(session, server,
                       text("INSERT INTO transfers VALUES (%u, %d, %d)", transfer->id, account, change));
}

/* Either side may come first, so some transfers deadlock across the two servers. */
static bool work(troth_session *session, const struct transfer *transfer)
{
    return post(session, transfer, transfer->first) &&
           post(session, transfer, other_server(transfer->first)) && !transfer->abandoned;
}

static enum answer answer_of(troth_result result)
{
    switch (result) {
    case TROTH_OK:
        return ACKNOWLEDGED;
    case TROTH_IN_DOUBT:
        return IN_DOUBT;
    case TROTH_MIXED:
        return MIXED;
    default:
        return REFUSED;
    }
}

static enum answer by_begin_and_commit(struct teller *teller, const struct transfer *transfer)
{
    if (troth_begin(teller->session, NULL, &teller->err) != TROTH_OK)
        return REFUSED;
    if (work(teller->session, transfer))
        return answer_of(troth_commit(teller->session, &teller->err));
    return troth_rollback(teller->session, &teller->err) == TROTH_OK ? REFUSED : MIXED;
}

static bool work_callback(troth_session *session, void *transfer)
{
    return work(session, transfer);
}

static enum answer by_run(struct teller *teller, const struct transfer *transfer)
{
    const troth_options options = {.start = (const char *[]){"orders", "billing", NULL}};
    struct transfer copy = *transfer;
    return answer_of(troth_run(teller->session, &options, work_callback, &copy, &teller->err));
}

static void add_posting(troth_batch *batch, const struct transfer *transfer, enum server server)
{
    const char *name = server_name(server);
    size_t update =
        troth_batch_add(batch, name,
                        server == ORDERS ? "UPDATE accounts SET balance = balance + $1 WHERE id = $2"
                                         : "UPDATE accounts SET balance = balance + ? WHERE id = ?",
                        transfer->abandoned ? 2 : 1);
    size_t insert = troth_batch_add(batch, name,
                                    server == ORDERS ? "INSERT INTO transfers VALUES ($1, $2, $3)"
                                                     : "INSERT INTO transfers VALUES (?, ?, ?)",
                                    1);
    troth_batch_int(batch, update, 1, transfer->change[server]);
    troth_batch_int(batch, update, 2, transfer->account[server]);
    troth_batch_int(batch, insert, 1, transfer->id);
    troth_batch_int(batch, insert, 2, transfer->account[server]);
    troth_batch_int(batch, insert, 3, transfer->change[server]);
}

/* With `as_tail`, the first side is posted interactively. */
static enum answer by_batch_as(bool as_tail, struct teller *teller, const struct transfer *transfer)
{
    troth_batch *batch = NULL;
    if (as_tail && troth_begin(teller->session, NULL, &teller->err) != TROTH_OK)
        return REFUSED;
    (void)troth_batch_new(&batch, NULL);
    if (!as_tail)
        add_posting(batch, transfer, transfer->first);
    else if (!post(teller->session, transfer, transfer->first))
        troth_set_rollback_only(teller->session, NULL);
    add_posting(batch, transfer, other_server(transfer->first));
    troth_result result = troth_batch_commit(teller->session, batch, NULL, &teller->err);
    troth_batch_free(batch);
    return answer_of(result);
}

static enum answer by_batch(struct teller *teller, const struct transfer *transfer)
{
    return by_batch_as(false, teller, transfer);
}

static enum answer by_batch_tail(struct teller *teller, const struct transfer *transfer)
{
    return by_batch_as(true, teller, transfer);
}

static troth_batch *mergeable(const struct transfer *transfer)
{
    troth_batch *batch = NULL;
    (void)troth_batch_new(&batch, NULL);
    add_posting(batch, transfer, transfer->first);
    add_posting(batch, transfer, other_server(transfer->first));
    troth_batch_allow_merge(batch);
    return batch;
}

static enum answer by_merged_batch(struct teller *teller, const struct transfer *transfer)
{
    troth_batch *batch = mergeable(transfer);
    troth_result result = troth_batch_commit(teller->session, batch, NULL, &teller->err);
    troth_batch_free(batch);
    return answer_of(result);
}

static enum answer by_queue(struct teller *teller, const struct transfer *transfer)
{
    troth_completion completion = {.result = TROTH_ROLLED_BACK};
    troth_batch *batch = mergeable(transfer);
    if ((teller->queue != NULL ||
         troth_queue_open(teller->tm, 1, &teller->queue, &teller->err) == TROTH_OK) &&
        troth_queue_submit(teller->queue, batch, NULL, NULL, &teller->err) == TROTH_OK) {
        while (!troth_queue_next(teller->queue, &completion))
            poll(&(struct pollfd){.fd = troth_queue_fd(teller->queue), .events = POLLIN}, 1, -1);
        teller->err = completion.error;
    }
    troth_batch_free(batch);
    return answer_of(completion.result);
}

static enum answer by_tx_returning(COMMIT_RETURN when, struct teller *teller, const struct transfer *transfer)
{
    if (tx_open() != TX_OK || tx_set_commit_return(when) != TX_OK || tx_begin() != TX_OK)
        return REFUSED;
    bool commit = work(troth_tx_session(), transfer);
    int code = commit ? tx_commit() : tx_rollback();
    if (code == TX_OK)
        return commit ? ACKNOWLEDGED : REFUSED;
    /* TX_HAZARD stands for both "committed, not shown yet" and "mixed"; the error tells them apart. */
    teller->err = *troth_tx_error();
    if (code == TX_HAZARD && commit && teller->err.code == TROTH_OK)
        return ACKNOWLEDGED;
    if (code == TX_FAIL) {
        tx_close();
        return IN_DOUBT;
    }
    return code == TX_ROLLBACK ? REFUSED : MIXED;
}

static enum answer by_tx(struct teller *teller, const struct transfer *transfer)
{
    return by_tx_returning(TX_COMMIT_COMPLETED, teller, transfer);
}

static enum answer by_early_tx(struct teller *teller, const struct transfer *transfer)
{
    return by_tx_returning(TX_COMMIT_DECISION_LOGGED, teller, transfer);
}

const struct way ways[] = {
    {"troth_commit", false, by_begin_and_commit},
    {"troth_run", false, by_run},
    {"batch", false, by_batch},
    {"batch as a tail", false, by_batch_tail},
    {"merged batch", false, by_merged_batch},
    {"submitted batch", false, by_queue},
    {"tx_commit", true, by_tx},
    {"early tx_commit", true, by_early_tx},
};
const unsigned way_count = sizeof ways / sizeof *ways;
_Static_assert(sizeof ways / sizeof *ways <= MAX_WAYS, "raise MAX_WAYS");
