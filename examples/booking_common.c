/* What the parts of the booking example share. */
#include "booking.h"

#include <stdio.h>
#include <unistd.h>

troth_answer change_row(troth_session *session, const char *resource, const char *sql,
                        const char *const *values, troth_error *err)
{
    troth_batch *batch;
    if (troth_batch_new(&batch, err) != TROTH_OK)
        return TROTH_AGAIN;
    size_t statement = troth_batch_add(batch, resource, sql, TROTH_ANY_ROWS);
    for (size_t i = 0; values[i] != NULL; i++)
        troth_batch_text(batch, statement, i + 1, values[i]);
    troth_answer answer = TROTH_AGAIN;
    if (troth_batch_run(session, batch, err) == TROTH_OK)
        answer = troth_batch_rows(batch, statement) > 0 ? TROTH_DONE : TROTH_REFUSED;
    troth_batch_free(batch);
    return answer;
}

void log_and_pause(const troth_error *err)
{
    fprintf(stderr, "booking: %s\n", err->message);
    sleep(1);
}
