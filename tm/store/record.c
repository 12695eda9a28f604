#include "tm/store/record.h"

#include <errno.h>
#include <string.h>

enum { LONGEST_TEXT = 1024 };

static void add_text(struct buffer *out, const char *text)
{
    size_t length = text == NULL ? 0 : strnlen(text, LONGEST_TEXT - 1);
    buffer_add_number(out, length, 2);
    buffer_add(out, text, length);
}

static void add_leb128(struct buffer *out, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        buffer_add_number(out, (value & 0x7f) | 0x80, 1);
    buffer_add_number(out, value, 1);
}

static void add_head(struct buffer *out, char type, struct txid key)
{
    buffer_add(out, &type, 1);
    buffer_add_number(out, key.owner, 8);
    if (type != 'O' && type != 'H')
        buffer_add_number(out, key.sequence, 8);
}

static void add_label(struct buffer *out, const struct label *label)
{
    if (label->text[0] == '\0')
        return;
    buffer_add_text(out, "L");
    add_text(out, label->text);
}

static void add_ends(struct buffer *out, const struct array *ends)
{
    if (ends->count == 0)
        return;
    buffer_add_text(out, "E");
    buffer_add_number(out, ends->count, 2);
    ARRAY_EACH (const struct branch_end, end, ends) {
        add_text(out, end->resource);
        buffer_add_number(out, end->outcome, 1);
    }
}

static void add_participants(struct buffer *out, const struct array *participants)
{
    buffer_add_number(out, participants->count, 2);
    ARRAY_EACH (const struct participant, participant, participants) {
        add_text(out, participant->name);
        buffer_add_number(out, participant->server, 8);
        buffer_add_number(out, participant->state, 1);
        if (participant->state == PARTICIPANT_AWAITS_RESTART)
            buffer_add_number(out, participant->run, 8);
    }
}

void record_owner(struct buffer *out, const struct owner *owner)
{
    add_head(out, 'O', owner->key);
    buffer_add_number(out, owner->state, 1);
    buffer_add_number(out, owner->proof, 1);
    buffer_add_number(out, owner->watermark, 8);
    buffer_add_number(out, (uint64_t)owner->opened_at, 8);
    buffer_add_number(out, owner->process_id, 4);
    add_text(out, owner->host);
    add_participants(out, owner->state >= OWNER_SETTLED ? &(struct array){0} : &owner->participants);
}

void record_history(struct buffer *out, const struct history *history)
{
    uint64_t end = 0;
    add_head(out, 'H', history->key);
    buffer_add_number(out, history->version, 8);
    buffer_add_number(out, history->spans.count, 4);
    ARRAY_EACH (const struct span, span, &history->spans) {
        add_leb128(out, span->first - end);
        add_leb128(out, span->last - span->first);
        add_leb128(out, span->kind);
        end = span->last;
    }
}

void record_kept_decision(struct buffer *out, const struct decision *decision)
{
    add_label(out, &decision->label);
    add_head(out, 'D', decision->key);
    add_participants(out, &decision->participants);
}

void record_decision(struct buffer *out, const struct decision *decision)
{
    if (decision_is_done(decision))
        add_head(out, 'F', decision->key);
    else
        record_kept_decision(out, decision);
}

void record_outcome(struct buffer *out, const struct outcome *outcome)
{
    add_label(out, &outcome->label);
    add_ends(out, &outcome->ends);
    add_head(out, 'R', outcome->key);
    buffer_add_number(out, outcome->kind, 1);
    buffer_add_number(out, (uint64_t)outcome->at, 8);
    add_text(out, outcome->text);
}

void record_move(struct buffer *out, const struct move *move)
{
    add_head(out, 'M', move->key);
    buffer_add_number(out, move->from, 8);
    buffer_add_number(out, move->to, 8);
    buffer_add_number(out, (uint64_t)move->at, 8);
}

void record_resolution(struct buffer *out, const struct resolution *resolution)
{
    add_label(out, &resolution->label);
    add_head(out, 'U', resolution->key);
    buffer_add_number(out, resolution->commit, 1);
    buffer_add_number(out, resolution->stage, 1);
    buffer_add_number(out, (uint64_t)resolution->at, 8);
    add_text(out, resolution->id);
    add_text(out, resolution->user);
    add_text(out, resolution->host);
}

void record_state(struct buffer *out, const struct log_state *state)
{
    ARRAY_EACH (const struct owner, owner, &state->owners)
        record_owner(out, owner);
    ARRAY_EACH (const struct history, history, &state->histories)
        record_history(out, history);
    ARRAY_EACH (const struct decision, decision, &state->decisions)
        record_decision(out, decision);
    ARRAY_EACH (const struct outcome, outcome, &state->outcomes)
        record_outcome(out, outcome);
    ARRAY_EACH (const struct move, move, &state->moves)
        record_move(out, move);
    ARRAY_EACH (const struct resolution, resolution, &state->resolutions)
        record_resolution(out, resolution);
}

/* Texts reach terminals, so a control character is replaced. */
static void read_text(struct reader *in, char *text, size_t size)
{
    size_t length = reader_number(in, 2);
    const char *bytes = reader_take(in, length);
    in->failed |= length >= size;
    length = in->failed ? 0 : length;
    for (size_t i = 0; i < length; i++)
        text[i] = (char)((unsigned char)bytes[i] < ' ' ? '?' : bytes[i]);
    text[length] = '\0';
}

static unsigned read_choice(struct reader *in, unsigned last)
{
    unsigned choice = (unsigned)reader_number(in, 1);
    in->failed |= choice > last;
    return in->failed ? 0 : choice;
}

static uint64_t read_leb128(struct reader *in)
{
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
        uint64_t byte = reader_number(in, 1);
        value |= (byte & 0x7f) << shift;
        if (byte < 0x80)
            return value;
    }
    in->failed = true;
    return 0;
}

static struct txid read_key(struct reader *in)
{
    struct txid key = {.owner = reader_number(in, 8)};
    key.sequence = reader_number(in, 8);
    return key;
}

static bool read_participants(struct reader *in, struct array *participants)
{
    for (uint64_t left = reader_number(in, 2); left > 0 && !in->failed; left--) {
        struct participant *participant = array_push(participants, sizeof *participant);
        if (participant == NULL)
            return false;
        read_text(in, participant->name, sizeof participant->name);
        participant->server = reader_number(in, 8);
        participant->state = (enum participant_state)read_choice(in, PARTICIPANT_DONE);
        participant->run = participant->state == PARTICIPANT_AWAITS_RESTART ? reader_number(in, 8) : 0;
    }
    return true;
}

static bool read_spans(struct reader *in, struct array *spans)
{
    uint64_t end = 0;
    for (uint64_t left = reader_number(in, 4); left > 0 && !in->failed; left--) {
        struct span *span = array_push(spans, sizeof *span);
        if (span == NULL)
            return false;
        span->first = end + read_leb128(in);
        span->last = span->first + read_leb128(in);
        span->kind = (enum span_kind)read_choice(in, SPAN_MERGED);
        in->failed |= (span->first <= end && spans->count > 1) || span->last < span->first;
        end = span->last;
    }
    return true;
}

struct prefixes {
    struct label label;
    struct array ends;
};

static bool take_prefix(struct reader *in, char type)
{
    return in->left > 0 && *in->at == type && reader_take(in, 1) != NULL;
}

static bool read_prefixes(struct reader *in, struct prefixes *prefixes)
{
    if (take_prefix(in, 'L'))
        read_text(in, prefixes->label.text, sizeof prefixes->label.text);
    for (uint64_t left = take_prefix(in, 'E') ? reader_number(in, 2) : 0; left > 0 && !in->failed; left--) {
        struct branch_end *end = array_push(&prefixes->ends, sizeof *end);
        if (end == NULL)
            return false;
        read_text(in, end->resource, sizeof end->resource);
        end->outcome = (troth_outcome)read_choice(in, TROTH_OUTCOME_MIXED);
    }
    return true;
}

/* Each of these returns false when memory ran out, and leaves a malformed record to the reader. */
static bool apply_owner(struct log_state *state, struct reader *in)
{
    struct owner owner = {.key.owner = reader_number(in, 8)};
    owner.state = (enum owner_state)read_choice(in, OWNER_CLOSED);
    owner.proof = (enum owner_proof)read_choice(in, PROOF_GAPS);
    owner.watermark = reader_number(in, 8);
    owner.opened_at = (int64_t)reader_number(in, 8);
    owner.process_id = (uint32_t)reader_number(in, 4);
    read_text(in, owner.host, sizeof owner.host);
    bool had_memory =
        read_participants(in, &owner.participants) && (in->failed || state_put_owner(state, &owner));
    array_release(&owner.participants);
    return had_memory;
}

static bool apply_history(struct log_state *state, struct reader *in)
{
    struct history history = {.key.owner = reader_number(in, 8)};
    history.version = reader_number(in, 8);
    bool had_memory = read_spans(in, &history.spans) && (in->failed || state_put_history(state, &history));
    array_release(&history.spans);
    return had_memory;
}

static bool apply_decision(struct log_state *state, struct reader *in, const struct prefixes *prefixes)
{
    struct decision decision = {.key = read_key(in), .label = prefixes->label};
    bool had_memory =
        read_participants(in, &decision.participants) && (in->failed || state_put_decision(state, &decision));
    array_release(&decision.participants);
    return had_memory;
}

static bool apply_outcome(struct log_state *state, struct reader *in, const struct prefixes *prefixes)
{
    char text[LONGEST_TEXT];
    struct outcome outcome = {.key = read_key(in), .label = prefixes->label, .ends = prefixes->ends};
    outcome.kind = (enum outcome_kind)read_choice(in, OUTCOME_MIXED_FORGOTTEN);
    outcome.at = (int64_t)reader_number(in, 8);
    read_text(in, text, sizeof text);
    outcome.text = text[0] == '\0' ? NULL : text;
    return in->failed || state_put_outcome(state, &outcome);
}

static bool apply_move(struct log_state *state, struct reader *in)
{
    struct move move = {.key = read_key(in)};
    move.from = reader_number(in, 8);
    move.to = reader_number(in, 8);
    move.at = (int64_t)reader_number(in, 8);
    return in->failed || state_put_move(state, &move);
}

static bool apply_resolution(struct log_state *state, struct reader *in, const struct prefixes *prefixes)
{
    struct resolution resolution = {.key = read_key(in), .label = prefixes->label};
    resolution.commit = read_choice(in, true);
    resolution.stage = (enum resolution_stage)read_choice(in, RESOLUTION_WITHDRAWN);
    resolution.at = (int64_t)reader_number(in, 8);
    read_text(in, resolution.id, sizeof resolution.id);
    read_text(in, resolution.user, sizeof resolution.user);
    read_text(in, resolution.host, sizeof resolution.host);
    return in->failed || state_put_resolution(state, &resolution);
}

static bool apply_one(struct log_state *state, struct reader *in, const struct prefixes *prefixes)
{
    struct txid key;
    switch (reader_number(in, 1)) {
    case 'O':
        return apply_owner(state, in);
    case 'H':
        return apply_history(state, in);
    case 'D':
        return apply_decision(state, in, prefixes);
    case 'F':
        key = read_key(in);
        return in->failed || state_forget(state, key);
    case 'R':
        return apply_outcome(state, in, prefixes);
    case 'M':
        return apply_move(state, in);
    case 'U':
        return apply_resolution(state, in, prefixes);
    default:
        in->failed = true;
        return true;
    }
}

int records_apply(struct log_state *state, const char *bytes, size_t size)
{
    struct reader in = {bytes, size, false};
    while (in.left > 0 && !in.failed) {
        struct prefixes prefixes = {0};
        bool had_memory = read_prefixes(&in, &prefixes) && apply_one(state, &in, &prefixes);
        array_release(&prefixes.ends);
        if (!had_memory)
            return ENOMEM;
    }
    return in.failed ? EILSEQ : 0;
}
