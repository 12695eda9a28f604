#include "cli/commands.h"
#include "cli/output.h"

#include <stdlib.h>
#include <troth/patterns.h>

static void print_ready(const json_t *report)
{
    say(stdout, TONE_GOOD, "The decision store is ready: %s.\n", json_member(report, "store"));
}

static void print_sql(const json_t *report)
{
    say(stdout, TONE_PLAIN, "%s", json_member(report, "sql"));
}

static troth_result describe(struct call *call)
{
    char *store_sql = NULL;
    char *patterns_sql = NULL;
    troth_result result = troth_init_sql(call->config, &store_sql, &call->err);
    if (result == TROTH_OK)
        result = troth_patterns_init_sql(call->config, &patterns_sql, &call->err);
    if (result == TROTH_OK)
        result = deliver(call, json_pack("{s:s+}", "sql", store_sql, patterns_sql), print_sql);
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
    return deliver(call, json_pack("{s:o}", "store", json_text(troth_config_store(call->config))),
                   print_ready);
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
