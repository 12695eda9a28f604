/* changes.h - builds the changes of a registry write. A failure is remembered in `bodies`. */
#ifndef TROTH_TM_STORE_SHARED_CHANGES_H
#define TROTH_TM_STORE_SHARED_CHANGES_H

#include "tm/store/shared/registry.h"
#include "tm/store/state.h"

struct changes {
    struct array list; /* Of struct change. */
    struct buffer bodies;
};

struct entry_key entry_key_of(enum entry_kind kind, struct txid txid);
struct entry_key entry_key_of_owner(enum entry_kind kind, uint64_t owner);

/* Returns the buffer in which to write the entry's body. */
struct buffer *changes_add(struct changes *changes, enum change_action action, struct entry_key key);
void changes_erase_range(struct changes *changes, struct entry_key first, uint64_t last_serial);
void changes_put_owner(struct changes *changes, const struct owner *owner);
/* Each version is an entry of its own, so that a write which lands late cannot replace a later history. */
void changes_put_history(struct changes *changes, const struct history *history);
void changes_erase_member(struct changes *changes, uint64_t owner); /* With its watermark. */

/* In order, and atomically only if there are at most MOST_CHANGES. Stops at the first write that fails. */
enum write_result changes_write(struct changes *changes, struct registry *registry, uint64_t lessee);
void changes_release(struct changes *changes);

#endif
