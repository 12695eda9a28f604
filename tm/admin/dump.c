/* dump.c - reports every record in the decision store. It scans no resource. */
#include "tm/admin/inspect.h"
#include "tm/base/callbacks.h"
#include "tm/base/error.h"
#include "xa/base/unwind.h"

#include <inttypes.h>
#include <string.h>

enum { DETAIL_SIZE = 2048 };

static troth_record record_of(troth_record_kind kind, const char *id, const char *state, int64_t at)
{
    return (troth_record){kind, id, state, at, .host = "", .user = "", .detail = "", .label = ""};
}

static troth_record labelled(const struct label *label, troth_record record)
{
    record.label = label->text;
    return record;
}

static void tell(const troth_observer *observer, troth_record record, const char *detail)
{
    record.detail = detail;
    report_observation((struct observation){observer, .record = &record});
}

static void describe_participants(char detail[DETAIL_SIZE], const struct owner *owner,
                                  const struct array *participants)
{
    static const char *const proofs[] = {[PROOF_WHOLE] = "",
                                         [PROOF_GAPS] = "(some decisions may be lost) ",
                                         [PROOF_COPIED] = "(in a copied log) ",
                                         [PROOF_DAMAGED] = "(in a damaged log) "};
    static const char *const states[] = {[PARTICIPANT_OPEN] = "",
                                         [PARTICIPANT_AWAITS_RESTART] = " (done; kept until it restarts)",
                                         [PARTICIPANT_DONE] = " (done)"};
    line_format(detail, DETAIL_SIZE, "%s", proofs[owner == NULL ? PROOF_GAPS : owner->proof]);
    ARRAY_EACH (const struct participant, participant, participants) {
        size_t used = strlen(detail);
        line_format(detail + used, DETAIL_SIZE - used, "%s%s%s",
                    participant == participants->items ? "" : ", ", participant->name,
                    states[participant->state]);
    }
}

static void describe_history(char detail[DETAIL_SIZE], const struct history *history)
{
    size_t used = strlen(detail);
    ARRAY_EACH (const struct span, span, &history->spans) {
        if (span->kind == SPAN_MERGED) /* The last one overwrites the others. */
            line_format(detail + used, DETAIL_SIZE - used, "%s(history merged up to transaction %" PRIu64 ")",
                        used == 0 ? "" : " ", span->last);
    }
}

static void tell_owner(const troth_observer *observer, const struct owner *owner,
                       const struct history *history)
{
    static const char *const states[] = {[OWNER_ACTIVE] = "dead",
                                         [OWNER_REVOKED] = "dead",
                                         [OWNER_SETTLED] = "recovered",
                                         [OWNER_CLOSED] = "closed"};
    char id[TROTH_ID_SIZE];
    char detail[DETAIL_SIZE];
    line_format(id, sizeof id, "%016" PRIx64, owner->key.owner);
    const char *state = owner->alive ? "running" : states[owner->state];
    troth_record record =
        record_of(TROTH_RECORD_OWNER, id, owner_is_trusted(owner) ? state : "unknown", owner->opened_at);
    record.host = owner->host;
    record.process_id = owner->process_id;
    describe_participants(detail, owner, &owner->participants);
    if (history != NULL)
        describe_history(detail, history);
    tell(observer, record, detail);
}

static void tell_move(const troth_observer *observer, const troth_config *config, const struct move *move)
{
    char id[TROTH_ID_SIZE];
    const char *resource = "a resource that is not configured";
    line_format(id, sizeof id, "%016" PRIx64, move->key.owner);
    for (size_t i = 0; i < config->resource_count; i++)
        resource =
            name_hash(config->resources[i].name) == move->key.sequence ? config->resources[i].name : resource;
    tell(observer, record_of(TROTH_RECORD_MOVE, id, move->to == 0 ? "gone" : "moved", move->at), resource);
}

void tell_resolution(const troth_observer *observer, const struct resolution *resolution)
{
    const char *way = resolution->commit ? "commit" : "rollback";
    const char *states[] = {
        [RESOLUTION_PROPOSED] = "proposed", [RESOLUTION_MADE] = way, [RESOLUTION_WITHDRAWN] = "withdrawn"};
    troth_record record =
        record_of(TROTH_RECORD_AUDIT, resolution->id, states[resolution->stage], resolution->at);
    record.host = resolution->host;
    record.user = resolution->user;
    record.label = resolution->label.text;
    tell(observer, record, resolution->stage == RESOLUTION_MADE ? "" : way);
}

static void tell_state(const troth_observer *observer, const troth_config *config,
                       const struct log_state *state)
{
    static const char *const kinds[] = {[OUTCOME_COMMITTED] = "commit",
                                        [OUTCOME_ROLLED_BACK] = "rollback",
                                        [OUTCOME_MIXED] = "mixed",
                                        [OUTCOME_MIXED_FORGOTTEN] = "forgotten"};
    char id[TROTH_ID_SIZE];
    char detail[DETAIL_SIZE];
    ARRAY_EACH (const struct owner, owner, &state->owners)
        tell_owner(observer, owner, state_history(state, owner->key.owner));
    ARRAY_EACH (const struct decision, decision, &state->decisions) {
        txid_to_text(decision->key, id);
        describe_participants(detail, state_owner(state, decision->key.owner), &decision->participants);
        tell(observer, labelled(&decision->label, record_of(TROTH_RECORD_DECISION, id, "commit", 0)), detail);
    }
    ARRAY_EACH (const struct outcome, outcome, &state->outcomes) {
        txid_to_text(outcome->key, id);
        tell(
            observer,
            labelled(&outcome->label, record_of(TROTH_RECORD_OUTCOME, id, kinds[outcome->kind], outcome->at)),
            outcome->text == NULL ? "" : outcome->text);
    }
    ARRAY_EACH (const struct move, move, &state->moves)
        tell_move(observer, config, move);
    ARRAY_EACH (const struct resolution, resolution, &state->resolutions)
        tell_resolution(observer, resolution);
}

troth_result troth_dump(const troth_config *config, const troth_observer *observer, troth_error *err)
{
    HOLD_CANCELLATION;
    struct operation operation;
    const struct survey *survey = &operation.pass.survey;
    troth_result result = operation_start(&operation, config, true, err);
    tell_state(observer, config, &survey->state);
    ARRAY_EACH (const struct fault, problem, &survey->problems)
        report_observation((struct observation){observer, .problem = problem->text, .resource = ""});
    if (result == TROTH_OK && (survey->problems.count > 0 || survey->busy))
        result = error_set(err, TROTH_EUNSETTLED, "part of the decision store could not be read or trusted");
    operation_end(&operation);
    return result;
}
