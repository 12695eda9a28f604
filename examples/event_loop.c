/* Many transfers in flight from one thread, on libuv. Each moves 1, and is refused if the money is not there.
 */
#include <stdio.h>
#include <stdlib.h>
#include <troth/troth.h>
#include <uv.h>

enum { IN_FLIGHT = 256 };

static troth_queue *queue;
static long unsent, in_flight, committed, refused, failed;

/* A batch belongs to Troth until its completion, so each transfer in flight has one of its own. */
static troth_batch *new_transfer(void)
{
    troth_batch *batch = NULL;
    (void)troth_batch_new(&batch, NULL); /* Submitting it reports any failure. */
    troth_batch_add(batch, "orders", "UPDATE accounts SET balance = balance - 1 WHERE id = 1 AND balance > 0",
                    1);
    troth_batch_add(batch, "billing", "UPDATE accounts SET balance = balance + 1 WHERE id = 1", 1);
    troth_batch_allow_merge(batch);
    return batch;
}

static void submit_more(void)
{
    troth_error err;
    for (; unsent > 0 && in_flight < IN_FLIGHT; unsent--) {
        troth_batch *batch = new_transfer();
        if (troth_queue_submit(queue, batch, NULL, NULL, &err) == TROTH_OK) {
            in_flight++;
            continue;
        }
        fprintf(stderr, "event_loop: %s\n", err.message);
        troth_batch_free(batch);
        failed++;
    }
}

static void finish(void *context, const troth_completion *completion)
{
    (void)context;
    if (completion->result == TROTH_OK) {
        committed++;
    } else if (troth_batch_failed(completion->batch, 0) && troth_batch_rows(completion->batch, 0) == 0) {
        refused++;
    } else {
        fprintf(stderr, "event_loop: %s\n", completion->error.message);
        failed++;
    }
    troth_batch_free(completion->batch);
    in_flight--;
}

static void on_readable(uv_poll_t *watcher, int status, int events)
{
    (void)status, (void)events;
    for (troth_completion completion; troth_queue_next(queue, &completion);)
        finish(NULL, &completion);
    submit_more();
    if (in_flight == 0)
        uv_close((uv_handle_t *)watcher, NULL);
}

int main(int argc, char **argv)
{
    troth_tm *tm;
    troth_error err;
    uv_poll_t watcher;
    unsent = argc > 1 ? strtol(argv[1], NULL, 10) : 500;
    if (troth_open(NULL, &tm, &err) != TROTH_OK ||
        troth_queue_open(tm, IN_FLIGHT, &queue, &err) != TROTH_OK) {
        fprintf(stderr, "event_loop: %s\n", err.message);
        troth_close(tm);
        return EXIT_FAILURE;
    }

    submit_more();
    if (in_flight > 0 && uv_poll_init(uv_default_loop(), &watcher, troth_queue_fd(queue)) == 0 &&
        uv_poll_start(&watcher, UV_READABLE, on_readable) == 0)
        uv_run(uv_default_loop(), UV_RUN_DEFAULT);

    troth_queue_close(queue, finish, NULL);
    troth_close(tm);
    printf("%ld committed, %ld refused\n", committed, refused);
    return failed + unsent == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
