#include "cli/commands.h"
#include "cli/output.h"
#include "cli/patterns/resources.h"

#include <stdlib.h>
#include <troth/patterns.h>

static troth_result describe(struct call *call)
{
    char *store_sql = NULL;
    char *patterns_sql = NULL;
    troth_result result = troth_init_sql(call->config, &store_sql, &call->err);
    if (result == TROTH_OK)
        result = troth_patterns_init_sql(call->config, &patterns_sql, &call->err);
    if (result == TROTH_OK) {
        say(call->out, TONE_PLAIN, "%s%s", store_sql, patterns_sql);
        result = deliver(call, result, json_pack("{s:s+}", "sql", store_sql, patterns_sql), NULL);
    }
    free(store_sql);
    free(patterns_sql);
    return result;
}

static troth_result run(struct call *call)
{
    if (call_option(call, "sql") != NULL)
        return describe(call);
    troth_result result = troth_init(call->config, &call->err);
    if (result == TROTH_OK)
        result = troth_patterns_init(call->config, &call->err);
    if (result != TROTH_OK)
        return result;
    say(call->out, TONE_GOOD, "The decision store is ready: %s.\n", troth_config_store(call->config));
    json_t *resources = json_array();
    const char *resource;
    for (size_t index = 0; (resource = next_pattern_resource(call->config, NULL, &index)) != NULL;) {
        say(call->out, TONE_GOOD,
            "The tables for sagas, the barrier, the outbox and the inbox are ready in %s.\n", resource);
        json_add(resources, json_text(resource));
    }
    return deliver(
        call, result,
        json_pack("{s:o, s:o}", "store", json_text(troth_config_store(call->config)), "patterns", resources),
        NULL);
}

const struct command init_command = {
    .name = "init",
    .summary = "create the tables or keys that the configuration needs",
    .details = "It is safe to repeat, and leaves alone what exists. A decisions directory needs nothing.\n",
    .examples = "  troth init\n"
                "  troth init --sql > troth.sql    # for a DBA to read and run\n",
    .options = {{"sql", NULL, "print the SQL, and change nothing"}},
    .run = run,
};
