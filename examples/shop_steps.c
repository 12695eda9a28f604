/* How the order examples' steps reach the databases. */
#include "shop.h"

#include <stdlib.h>

troth_session *payments_session;

static troth_answer change(troth_step *step, troth_session *session, const char *resource, const char *sql)
{
    troth_batch *batch;
    troth_error err;
    long quantity = strtol(troth_step_payload(step, NULL), NULL, 10);
    if (quantity < 1 || quantity > 1000000)
        return troth_step_explain(step, TROTH_REFUSED, "the quantity must be from 1 to 1000000");
    troth_result result = troth_batch_new(&batch, &err);
    troth_batch_int(batch, troth_batch_add(batch, resource, sql, TROTH_ANY_ROWS), 1, quantity);
    if (result == TROTH_OK)
        result = troth_batch_run(session, batch, &err);
    bool matched = troth_batch_rows(batch, 0) == 1;
    troth_batch_free(batch);
    if (result != TROTH_OK)
        return troth_step_explain(step, TROTH_AGAIN, err.message);
    return matched ? TROTH_DONE : troth_step_explain(step, TROTH_REFUSED, "there is not enough");
}

troth_answer change_stock(troth_step *step, troth_session *session, void *sql)
{
    return change(step, session, "orders", sql);
}

struct payment {
    troth_step *step;
    const char *sql;
};

static troth_answer change_wallet(troth_session *session, void *context)
{
    const struct payment *payment = context;
    return change(payment->step, session, "billing", payment->sql);
}

static troth_answer pass_barrier(troth_step *step, troth_phase phase, const char *sql)
{
    troth_error err;
    troth_answer answer = troth_barrier_run(payments_session, "billing", troth_step_id(step), phase, NULL,
                                            change_wallet, &(struct payment){step, sql}, &err);
    return answer == TROTH_AGAIN ? troth_step_explain(step, answer, err.message) : answer;
}

troth_answer pay(troth_step *step, void *sql)
{
    return pass_barrier(step, TROTH_PHASE_ACTION, sql);
}

troth_answer confirm_payment(troth_step *step, void *sql)
{
    return pass_barrier(step, TROTH_PHASE_CONFIRM, sql);
}

troth_answer undo_payment(troth_step *step, void *sql)
{
    return pass_barrier(step, TROTH_PHASE_UNDO, sql);
}
