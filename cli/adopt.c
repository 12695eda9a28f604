#include "cli/commands.h"
#include "cli/output.h"

struct write_offs {
    json_t *ids;
    FILE *stream;
    bool out_of_memory;
};

static void add_write_off(void *context, const troth_finding *finding)
{
    struct write_offs *write_offs = context;
    write_offs->out_of_memory |= json_array_append_new(write_offs->ids, json_text(finding->id)) != 0;
    say(write_offs->stream, TONE_PLAIN, "%s: %s\n", finding->id, finding->message);
}

static troth_result announce(struct call *call, const char *resource, struct write_offs *write_offs)
{
    troth_result result = troth_adopt_check(call->config, resource, add_write_off, write_offs, &call->err);
    if (write_offs->out_of_memory)
        return call_fail(call, TROTH_ESYSTEM, "out of memory");
    if (result != TROTH_OK || json_array_size(write_offs->ids) == 0)
        return result;
    say(write_offs->stream, TONE_WARNING,
        "\nThis will write off each transaction above, and record it as a heuristic outcome. If the old\n"
        "server still exists, point the resource back at it, run `troth recover`, and move the data "
        "again.\n");
    return call_confirm(call);
}

static void print(const json_t *report)
{
    size_t count = json_array_size(json_object_get(report, "written_off"));
    bool any = json_integer_value(json_object_get(report, "adopted")) > 0;
    fputs(any ? "Adopted. Now run `troth recover`.\n" : "There was nothing to adopt.\n", stdout);
    if (count > 0)
        printf("Written off: %zu. Put the data of each right, then run `troth forget ID`.\n", count);
}

static troth_result run(struct call *call)
{
    const char *resource = call_option(call, "resource");
    struct write_offs write_offs = {json_array(), call->json ? stderr : stdout, false};
    size_t adopted = 0;
    troth_result result = announce(call, resource, &write_offs);
    if (result == TROTH_OK)
        result = troth_adopt(call->config, resource, &adopted, &call->err);
    if (result == TROTH_OK)
        result = deliver(
            call, json_pack("{s:I, s:O}", "adopted", (json_int_t)adopted, "written_off", write_offs.ids),
            print);
    json_decref(write_offs.ids);
    return result;
}

const struct command adopt_command = {
    .name = "adopt",
    .summary = "vouch for a decision store, or a server, that was moved on purpose",
    .details =
        "Recovery trusts only the very store and servers that a process used. This gives your word that a\n"
        "copied or damaged store is the only one and the latest; if it is not, recovery may then roll back\n"
        "half of a committed transaction. With --resource, it first lists the transactions whose part there\n"
        "may be missing, and asks before it writes them off.\n",
    .examples = "  troth adopt && troth recover\n"
                "  troth adopt --resource billing    # its data moved to the server now in its url\n",
    .options = {{"resource", "NAME",
                 "vouch that this resource moved, or if it was dropped, is gone for good"},
                {"yes", NULL, "do not ask"}},
    .run = run,
};
