/* recovery.c - leaves many decided transactions prepared on both servers, and times their recovery. */
#include "tests/bench/load.h"
#include "tests/support/intercept.h"

#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static int refuse_second_phase(const struct call *call)
{
    bool is_send = call->kind == CALL_SEND && call->moment == BEFORE_CALL;
    if (is_send && memmem(call->data, call->size, "COMMIT", 6) != NULL)
        shutdown(call->fd, SHUT_RDWR);
    return 0;
}

static void leave_in_doubt(int transactions)
{
    const struct contender *batch = &batch_contenders[0];
    struct client client = {0};
    batch->open_process();
    batch->open_client(&client);
    intercept_set(refuse_second_phase);
    for (; client.done < (uint64_t)transactions; client.done++)
        batch->transact(&client);
    raise(SIGKILL);
}

static void count_committed(void *count, const troth_finding *finding)
{
    *(int *)count += finding->kind == TROTH_FOUND_COMMITTED;
}

double time_recovery(int branches)
{
    pid_t child = fork();
    if (child == 0)
        leave_in_doubt(branches / 2);
    waitpid(child, NULL, 0);

    troth_config *config = bench_config();
    troth_error err;
    int committed = 0;
    int64_t began_ns = now_ns();
    if (troth_recover(config, count_committed, &committed, &err) != TROTH_OK)
        die(err.message);
    double elapsed_ms = (double)(now_ns() - began_ns) / 1e6;
    if (committed != branches)
        die("recovery did not commit every branch");
    troth_config_free(config);
    return elapsed_ms;
}
