/*
 * record.h - the records that every store keeps. Each is a type byte and its fields; numbers are
 * little-endian, and a text is a 2-byte length and its bytes. Applied in order, they rebuild the log state.
 *
 *   'O' owner       id(8) state(1) proof(1) watermark(8) opened_at(8) pid(4) host(text) participants
 *   'H' history     owner(8) version(8) count(4) spans; new in format 2
 *   'D' decision    owner(8) sequence(8) participants
 *   'F' forget      owner(8) sequence(8), which also adds the transaction to its owner's history
 *   'R' outcome     owner(8) sequence(8) kind(1) at(8) text
 *   'M' move        owner(8) name_hash(8) from(8) to(8) at(8)
 *   'U' resolution  id_hash(8) ballot(8) commit(1) stage(1) at(8) id(text) user(text) host(text)
 *
 * Format 2 also has two prefixes, in this order, which are left out if they are empty:
 *
 *   'L' label       text; before a decision, an outcome or a resolution
 *   'E' ends        count(2), then for each branch: resource(text) troth_outcome(1); before an outcome
 *
 *   participants    count(2), then for each: name(text) server(8) state(1), and run(8) if it awaits a restart
 *   span            how far it starts after the last one's end, its length less one, and its kind, each in
 *                   unsigned LEB128
 */
#ifndef TROTH_TM_STORE_RECORD_H
#define TROTH_TM_STORE_RECORD_H

#include "tm/store/state.h"
#include "xa/base/buffer.h"

void record_owner(struct buffer *out, const struct owner *owner);
void record_history(struct buffer *out, const struct history *history);
void record_decision(struct buffer *out, const struct decision *decision); /* 'F' if it is done, else 'D'. */
void record_kept_decision(struct buffer *out, const struct decision *decision); /* Always 'D'. */
void record_outcome(struct buffer *out, const struct outcome *outcome);
void record_move(struct buffer *out, const struct move *move);
void record_resolution(struct buffer *out, const struct resolution *resolution);
void record_state(struct buffer *out, const struct log_state *state);

/* Returns 0, ENOMEM, or EILSEQ for bytes that are not records. */
int records_apply(struct log_state *state, const char *bytes, size_t size);

#endif
