#include "cli/commands.h"
#include "cli/output.h"

#include <stdlib.h>

static void print_ready(const json_t *report)
{
    say(stdout, TONE_GOOD, "The decision store is ready: %s.\n", json_member(report, "store"));
}

static void print_sql(const json_t *report)
{
    say(stdout, TONE_PLAIN, "%s", json_member(report, "sql"));
}

static troth_result run(struct call *call)
{
    char *sql = NULL;
    bool only_prints = call_option(call, "sql") != NULL;
    troth_result result =
        only_prints ? troth_init_sql(call->config, &sql, &call->err) : troth_init(call->config, &call->err);
    if (result == TROTH_OK && only_prints)
        result = deliver(call, json_pack("{s:o}", "sql", json_text(sql)), print_sql);
    else if (result == TROTH_OK)
        result = deliver(call, json_pack("{s:o}", "store", json_text(troth_config_store(call->config))),
                         print_ready);
    free(sql);
    return result;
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
