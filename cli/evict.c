#include "cli/commands.h"
#include "cli/output.h"
#include "cli/recover.h"

#include <stdlib.h>
#include <string.h>

static troth_result evict(struct call *call, const char *host, json_t *hosts)
{
    size_t count;
    troth_result result = troth_evict(call->config, host, &count, &call->err);
    if (result != TROTH_OK)
        return result;
    if (count == 0)
        say(call->out, TONE_PLAIN, "No process on %s holds a lease.\n", host);
    else
        say(call->out, TONE_PLAIN, "Processes revoked on %s: %zu.\n", host, count);
    json_add(hosts, json_pack("{s:o, s:I}", "host", json_text(host), "processes", (json_int_t)count));
    return TROTH_OK;
}

/* Serf gives each member a line: its name, address, role and tags, with tabs between them. */
static troth_result evict_failed_members(struct call *call, json_t *hosts)
{
    char *line = NULL;
    size_t size = 0;
    troth_result result = TROTH_OK;
    while (result == TROTH_OK && getline(&line, &size, stdin) > 0) {
        line[strcspn(line, "\t\r\n")] = '\0';
        if (line[0] != '\0')
            result = evict(call, line, hosts);
    }
    free(line);
    return result;
}

static troth_result run(struct call *call)
{
    const char *event = call->operands[0] == NULL ? getenv("SERF_EVENT") : NULL;
    if (call->operands[0] == NULL && event == NULL)
        return call_fail(call, TROTH_EUSAGE, "name the host that has gone, as in `troth evict web1`");
    if (event != NULL && strcmp(event, "member-failed") != 0) /* Serf sends every event unless told not to. */
        return deliver(call, TROTH_OK, json_pack("{s:[]}", "evicted"), NULL);

    json_t *hosts = json_array();
    troth_result result = event != NULL ? evict_failed_members(call, hosts) : TROTH_OK;
    for (char *const *host = call->operands; result == TROTH_OK && *host != NULL; host++)
        result = evict(call, *host, hosts);
    if (result == TROTH_OK)
        return recover_and_report(call, json_pack("{s:o}", "evicted", hosts));
    json_decref(hosts);
    return result;
}

const struct command evict_command = {
    .name = "evict",
    .operands = "[HOST...]",
    .summary = "revoke the processes of a host that has gone, and settle their transactions",
    .details =
        "It is for an outside failure detector, and needs the decisions in a table or etcd. A false alarm\n"
        "costs only the host's open transactions, and many hosts may run it at once. As a Serf handler\n"
        "it takes no HOST: it reads the members of a member-failed event, and ignores other events.\n",
    .examples = "  troth evict web1\n"
                "  serf agent -event-handler 'member-failed=troth evict'\n",
    .run = run,
};
