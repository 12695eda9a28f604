#include "patterns/inbox/order.h"

#include "patterns/inbox/receipts.h"

troth_result order_release(struct db *db, const char *queue, const char *id, enum order_release how,
                           bool *found, troth_error *err)
{
    db_addf(db, TROTH_ANY_ROWS,
            "UPDATE troth_inbox SET epoch = epoch + 1, attempts = 0, hopeless = 0, due_at = {now}%s"
            " WHERE queue = ? AND id = ? AND hopeless = %d",
            how == ORDER_DROP ? ", expires_at = {now} + ?, message = NULL, reason = NULL" : "", RECEIPT_DEAD);
    if (how == ORDER_DROP)
        db_int(db, FOR_GOOD_MS);
    db_text(db, queue);
    db_text_as_bytes(db, id);
    troth_result result = db_commit(db, err);
    *found = result == TROTH_OK && db_rows(db, 0) == 1;
    return result;
}
