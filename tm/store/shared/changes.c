#include "tm/store/shared/changes.h"

#include "tm/store/record.h"

struct entry_key entry_key_of(enum entry_kind kind, struct txid txid)
{
    return (struct entry_key){kind, txid.owner, txid.sequence & LAST_SERIAL};
}

struct entry_key entry_key_of_owner(enum entry_kind kind, uint64_t owner)
{
    return (struct entry_key){kind, owner, 0};
}

static void add(struct changes *changes, enum change_action action, struct entry_key key,
                uint64_t last_serial)
{
    struct change change = {action, key, last_serial, changes->bodies.size, 0};
    changes->bodies.failed |= !array_append(&changes->list, &change, sizeof change);
}

struct buffer *changes_add(struct changes *changes, enum change_action action, struct entry_key key)
{
    add(changes, action, key, key.serial);
    return &changes->bodies;
}

void changes_erase_range(struct changes *changes, struct entry_key first, uint64_t last_serial)
{
    add(changes, CHANGE_ERASE, first, last_serial);
}

void changes_put_owner(struct changes *changes, const struct owner *owner)
{
    record_owner(changes_add(changes, CHANGE_PUT, entry_key_of(ENTRY_OWNER, owner->key)), owner);
}

void changes_put_history(struct changes *changes, const struct history *history)
{
    struct entry_key key = {ENTRY_HISTORY, history->key.owner, history->version};
    record_history(changes_add(changes, CHANGE_PUT, key), history);
    if (history->version > 0)
        changes_erase_range(changes, entry_key_of_owner(ENTRY_HISTORY, key.owner), history->version - 1);
}

void changes_erase_member(struct changes *changes, uint64_t owner)
{
    changes_erase_range(changes, entry_key_of_owner(ENTRY_WATERMARK, owner), LAST_SERIAL);
    changes_add(changes, CHANGE_ERASE, entry_key_of_owner(ENTRY_MEMBER, owner));
}

enum write_result changes_write(struct changes *changes, struct registry *registry, uint64_t lessee)
{
    struct change *list = changes->list.items;
    size_t count = changes->list.count;
    if (changes->bodies.failed) {
        fault_no_memory(&registry->fault);
        return WRITE_FAILED;
    }
    for (size_t i = 0; i < count; i++)
        list[i].body_size = (i + 1 < count ? list[i + 1].body_at : changes->bodies.size) - list[i].body_at;

    enum write_result result = WRITE_DURABLE;
    const char *bodies = changes->bodies.data == NULL ? "" : changes->bodies.data;
    for (size_t at = 0; at < count && result == WRITE_DURABLE; at += MOST_CHANGES)
        result = registry->ops->write(
            registry, &(struct write){lessee, list + at, LESSER(count - at, (size_t)MOST_CHANGES), bodies});
    return result;
}

void changes_release(struct changes *changes)
{
    array_release(&changes->list);
    buffer_release(&changes->bodies);
}
