/* backup.c - troth inbox save and restore. */
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/patterns/resources.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

static troth_result fail_on_file(struct call *call, troth_result code, const char *verb)
{
    return call_fail(call, code, "cannot %s %s: %s", verb, call->operands[0], strerror(errno));
}

static troth_result conclude(struct call *call, troth_result result, const char *outcome, size_t count)
{
    if (result != TROTH_OK)
        return result;
    say(call->out, TONE_PLAIN, "Messages %s: %zu.\n", outcome, count);
    return deliver(call, result, json_pack("{s:I}", "count", (json_int_t)count), NULL);
}

static troth_result save_to(struct call *call, FILE *file, size_t *count)
{
    troth_tm *tm;
    troth_session *session;
    troth_result result = troth_open_passive(call->config, &tm, &call->err);
    if (result == TROTH_OK && (result = troth_session_open(tm, &session, &call->err)) == TROTH_OK)
        result = troth_inbox_save(session, file, count, &call->err);
    troth_close(tm);
    return result == TROTH_OK && fsync(fileno(file)) != 0 ? fail_on_file(call, TROTH_ESYSTEM, "sync")
                                                          : result;
}

/* Only the owner may read the file, since it holds the messages' bodies. An earlier backup is never replaced.
 */
static troth_result run_save(struct call *call)
{
    size_t count = 0;
    troth_result result = check_resource_choice(call);
    if (result != TROTH_OK)
        return result;
    int fd = open(call->operands[0], O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return fail_on_file(call, TROTH_EUSAGE, "create");
    FILE *file = fdopen(fd, "w");
    result = file != NULL ? save_to(call, file, &count) : fail_on_file(call, TROTH_ESYSTEM, "write");
    (void)(file != NULL ? fclose(file) : close(fd));
    if (result != TROTH_OK)
        (void)unlink(call->operands[0]);
    return conclude(call, result, "saved", count);
}

static troth_result run_restore(struct call *call)
{
    size_t count = 0;
    FILE *file = fopen(call->operands[0], "re");
    if (file == NULL)
        return fail_on_file(call, TROTH_EUSAGE, "read");
    say(call->prompt, TONE_WARNING,
        "This will DELETE all that is now in the saved queues, dead letters included.\n");
    troth_result result = call_confirm(call);
    if (result == TROTH_OK)
        result = troth_inbox_restore(call->config, file, &count, &call->err);
    (void)fclose(file);
    return conclude(call, result, "restored", count);
}

const struct command inbox_save_command = {
    .name = "inbox save",
    .operands = "FILE",
    .summary = "copy the inboxes' queues and dead letters to a new file",
    .details =
        "Stop the application and its relays first, and back up the databases before they start again.\n"
        "The messages stay in their queues.\n",
    .examples = "  troth inbox save backup/queues\n",
    .run = run_save,
};

const struct command inbox_restore_command = {
    .name = "inbox restore",
    .operands = "FILE",
    .summary = "put the inboxes' queues back as `inbox save` found them",
    .details = "Stop the application and its relays first, and restore the databases from the same backup.\n"
               "If it is interrupted, repeat it.\n",
    .examples = "  troth inbox restore backup/queues\n",
    .options = {{"yes", NULL, "do not ask"}},
    .run = run_restore,
};
