#include "tm/store/record.h"

#include "xa/base/fault.h"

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

static void add_parties(struct buffer *out, const struct array *parties)
{
    buffer_add_number(out, parties->count, 2);
    ARRAY_EACH (const struct party, party, parties) {
        add_text(out, party->name);
        buffer_add_number(out, party->server, 8);
        buffer_add_number(out, party->state, 1);
        if (party->state == PARTY_PARKED)
            buffer_add_number(out, party->run, 8);
    }
}

void record_owner(struct buffer *out, const struct owner *owner)
{
    add_head(out, 'O', owner->key);
    buffer_add_number(out, owner->state, 1);
    buffer_add_number(out, owner->proof, 1);
    buffer_add_number(out, owner->last_mark, 8);
    buffer_add_number(out, (uint64_t)owner->opened_at, 8);
    buffer_add_number(out, owner->process_id, 4);
    add_text(out, owner->host);
    add_parties(out, owner->state >= OWNER_SETTLED ? &(struct array){0} : &owner->parties);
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
    add_head(out, 'D', decision->key);
    add_parties(out, &decision->parties);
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

void record_ruling(struct buffer *out, const struct ruling *ruling)
{
    add_head(out, 'U', ruling->key);
    buffer_add_number(out, ruling->commit, 1);
    buffer_add_number(out, ruling->stage, 1);
    buffer_add_number(out, (uint64_t)ruling->at, 8);
    add_text(out, ruling->id);
    add_text(out, ruling->user);
    add_text(out, ruling->host);
}

void record_ledger(struct buffer *out, const struct ledger *ledger)
{
    ARRAY_EACH (const struct owner, owner, &ledger->owners)
        record_owner(out, owner);
    ARRAY_EACH (const struct history, history, &ledger->histories)
        record_history(out, history);
    ARRAY_EACH (const struct decision, decision, &ledger->decisions)
        record_decision(out, decision);
    ARRAY_EACH (const struct outcome, outcome, &ledger->outcomes)
        record_outcome(out, outcome);
    ARRAY_EACH (const struct move, move, &ledger->moves)
        record_move(out, move);
    ARRAY_EACH (const struct ruling, ruling, &ledger->rulings)
        record_ruling(out, ruling);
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

static bool read_parties(struct reader *in, struct array *parties)
{
    parties->count = 0;
    for (uint64_t left = reader_number(in, 2); left > 0 && !in->failed; left--) {
        struct party *party = array_push(parties, sizeof *party);
        if (party == NULL)
            return false;
        read_text(in, party->name, sizeof party->name);
        party->server = reader_number(in, 8);
        party->state = (enum party_state)read_choice(in, PARTY_DONE);
        party->run = party->state == PARTY_PARKED ? reader_number(in, 8) : 0;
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

/* Each of these returns false when memory ran out, and leaves a malformed record to the reader. */
static bool apply_owner(struct ledger *ledger, struct reader *in, struct array *parties)
{
    struct owner owner = {.key.owner = reader_number(in, 8)};
    owner.state = (enum owner_state)read_choice(in, OWNER_CLOSED);
    owner.proof = (enum owner_proof)read_choice(in, PROOF_GAPS);
    owner.last_mark = reader_number(in, 8);
    owner.opened_at = (int64_t)reader_number(in, 8);
    owner.process_id = (uint32_t)reader_number(in, 4);
    read_text(in, owner.host, sizeof owner.host);
    if (!read_parties(in, parties))
        return false;
    owner.parties = *parties;
    return in->failed || ledger_put_owner(ledger, &owner);
}

static bool apply_history(struct ledger *ledger, struct reader *in)
{
    struct history history = {.key.owner = reader_number(in, 8)};
    history.version = reader_number(in, 8);
    bool had_memory = read_spans(in, &history.spans) && (in->failed || ledger_put_history(ledger, &history));
    array_release(&history.spans);
    return had_memory;
}

static bool apply_decision(struct ledger *ledger, struct reader *in, struct array *parties)
{
    struct txid key = read_key(in);
    return read_parties(in, parties) &&
           (in->failed || ledger_put_decision(ledger, &(struct decision){key, *parties}));
}

static bool apply_outcome(struct ledger *ledger, struct reader *in)
{
    char text[LONGEST_TEXT];
    struct outcome outcome = {.key = read_key(in)};
    outcome.kind = (enum outcome_kind)read_choice(in, OUTCOME_MIXED_FORGOTTEN);
    outcome.at = (int64_t)reader_number(in, 8);
    read_text(in, text, sizeof text);
    outcome.text = text[0] == '\0' ? NULL : text;
    return in->failed || ledger_put_outcome(ledger, &outcome);
}

static bool apply_move(struct ledger *ledger, struct reader *in)
{
    struct move move = {.key = read_key(in)};
    move.from = reader_number(in, 8);
    move.to = reader_number(in, 8);
    move.at = (int64_t)reader_number(in, 8);
    return in->failed || ledger_put_move(ledger, &move);
}

static bool apply_ruling(struct ledger *ledger, struct reader *in)
{
    struct ruling ruling = {.key = read_key(in)};
    ruling.commit = read_choice(in, true);
    ruling.stage = (enum ruling_stage)read_choice(in, RULING_WITHDRAWN);
    ruling.at = (int64_t)reader_number(in, 8);
    read_text(in, ruling.id, sizeof ruling.id);
    read_text(in, ruling.user, sizeof ruling.user);
    read_text(in, ruling.host, sizeof ruling.host);
    return in->failed || ledger_put_ruling(ledger, &ruling);
}

static bool apply_one(struct ledger *ledger, struct reader *in, struct array *parties)
{
    struct txid key;
    switch (reader_number(in, 1)) {
    case 'O':
        return apply_owner(ledger, in, parties);
    case 'H':
        return apply_history(ledger, in);
    case 'D':
        return apply_decision(ledger, in, parties);
    case 'F':
        key = read_key(in);
        return in->failed || ledger_forget(ledger, key);
    case 'R':
        return apply_outcome(ledger, in);
    case 'M':
        return apply_move(ledger, in);
    case 'U':
        return apply_ruling(ledger, in);
    default:
        in->failed = true;
        return true;
    }
}

int records_apply(struct ledger *ledger, const char *bytes, size_t size)
{
    struct reader in = {bytes, size, false};
    struct array parties = {0};
    bool had_memory = true;
    while (had_memory && in.left > 0 && !in.failed)
        had_memory = apply_one(ledger, &in, &parties);
    array_release(&parties);
    if (!had_memory)
        return ENOMEM;
    return in.failed ? EILSEQ : 0;
}
