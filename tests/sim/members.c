#include "tests/sim/members.h"

#include "tests/sim/sim.h"

enum { MOST_SUBMITTED = 4, SHORT_TIMEOUT_MS = 450 /* Just long enough to join a group. */ };

struct member {
    unsigned number;
    bool is_refused;
    troth_batch *batch;
    troth_options options;
};

static void invent(struct member *member, const char *const *resources, unsigned resource_count)
{
    char sql[32];
    *member = (struct member){oracle_member(), .options.timeout_ms = sim_one_in(6) ? SHORT_TIMEOUT_MS : 0,
                              .is_refused = sim_one_in(6)};
    line_format(sql, sizeof sql, MEMBER_SQL "%u", member->number);
    (void)troth_batch_new(&member->batch, NULL);
    unsigned refused_at = sim_below(resource_count);
    for (unsigned i = 0; i < resource_count; i++)
        troth_batch_add(member->batch, resources[i], sql, member->is_refused && i == refused_at ? 2 : 1);
    if (!sim_one_in(8))
        troth_batch_allow_merge(member->batch);
}

static void note(const struct member *member, troth_result result, const char *id)
{
    sim_trace("batch %u has result %d in %s", member->number, (int)result, id);
    if (result == TROTH_MIXED || (result == TROTH_OK && member->is_refused))
        sim_violate("batch %u had result %d in %s", member->number, (int)result, id);
    sightings.merged_refusals += member->is_refused;
    sightings.merged_in_doubt += result == TROTH_IN_DOUBT;
    enum claim_made claim = result == TROTH_OK         ? CLAIM_COMMITTED
                            : result == TROTH_IN_DOUBT ? CLAIM_NONE
                                                       : CLAIM_ROLLED_BACK;
    oracle_member_told(member->number, claim, id);
    if (result == TROTH_OK)
        oracle_claim(oracle_transfer(id), CLAIM_COMMITTED);
}

static void note_completion(void *unused, const troth_completion *completion)
{
    (void)unused;
    note(completion->context, completion->result, completion->id);
}

void members_run(troth_session *session, const char *const *resources, unsigned resource_count)
{
    struct member members[MOST_SUBMITTED + 1];
    unsigned count = 1 + sim_below(MOST_SUBMITTED);
    troth_queue *queue;
    troth_counters counters;
    (void)troth_queue_open(troth_session_tm(session), 0, &queue, NULL);
    for (unsigned i = 0; i <= count; i++)
        invent(&members[i], resources, resource_count);
    for (unsigned i = 0; i < count; i++)
        (void)troth_queue_submit(queue, members[i].batch, &members[i].options, &members[i], NULL);
    if (sim_one_in(6))
        sightings.cancelled_submissions += troth_queue_cancel(queue, members[sim_below(count)].batch);

    troth_result result = troth_batch_commit(session, members[count].batch, &members[count].options, NULL);
    note(&members[count], result, troth_id(session));
    troth_queue_close(queue, note_completion, NULL);
    for (unsigned i = 0; i <= count; i++)
        troth_batch_free(members[i].batch);
    troth_stats(troth_session_tm(session), &counters);
    sightings.merged_commits += counters.merged;
}
