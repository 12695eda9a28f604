/*
 * votes.c - tm/store/votes.h in a registry. A vote is an entry under the subordinate's transaction:
 *
 *   superior's owner(8) superior's sequence(8) token(1)
 *   a decision record for the subordinate, and one for each of its own subordinates
 */
#include "tm/store/record.h"
#include "tm/store/shared/shared.h"

#include <errno.h>

_Static_assert(3 * TROTH_MAX_GUESTS + 2 <= MOST_CHANGES, "the root's decision must be one write");

static bool invite(struct store *store, struct txid superior, const struct label *label, struct fault *fault)
{
    struct shared *shared = (struct shared *)store;
    struct changes changes = {0};
    if (!shared_check_room(shared, fault))
        return false;
    buffer_add_text(changes_add(&changes, CHANGE_PUT, entry_key_of(ENTRY_INVITATION, superior)), label->text);
    return shared_submit(shared, &changes, superior.owner, fault) == WRITE_DURABLE;
}

static enum lookup find_invitation(struct store *store, struct txid superior, struct label *label,
                                   struct fault *fault)
{
    struct buffer body = {0};
    enum lookup lookup = shared_find_aside((struct shared *)store, entry_key_of(ENTRY_INVITATION, superior),
                                           label == NULL ? NULL : &body, fault);
    if (label != NULL)
        *label = label_from_bytes(body.data, body.size);
    buffer_release(&body);
    return lookup;
}

static void dismiss(struct store *store, struct txid txid)
{
    struct shared *shared = (struct shared *)store;
    struct fault unused;
    os_lock(&shared->lock);
    changes_add(&shared->deferred, CHANGE_ERASE, entry_key_of(ENTRY_INVITATION, txid));
    changes_add(&shared->deferred, CHANGE_ERASE, entry_key_of(ENTRY_VOTE, txid));
    os_unlock(&shared->lock);
    if (turn_begin(shared, BRIEF_MS, &unused)) {
        (void)shared_write_deferred(shared, &unused);
        turn_end(shared);
    }
}

static bool cast(struct store *store, const struct vote *vote, struct fault *fault)
{
    struct changes changes = {0};
    struct buffer *body = changes_add(&changes, CHANGE_PUT, entry_key_of(ENTRY_VOTE, vote->subordinate));
    buffer_add_number(body, vote->superior.owner, 8);
    buffer_add_number(body, vote->superior.sequence, 8);
    buffer_add_number(body, vote->token, 1);
    ARRAY_EACH (const struct decision, decision, &vote->decisions.decisions)
        record_kept_decision(body, decision);
    return shared_submit((struct shared *)store, &changes, vote->subordinate.owner, fault) == WRITE_DURABLE;
}

static bool decode_vote(struct vote *vote, const struct buffer *body, struct fault *fault)
{
    struct reader in = {body->data, body->size, false};
    vote->superior.owner = reader_number(&in, 8);
    vote->superior.sequence = reader_number(&in, 8);
    vote->token = (unsigned)reader_number(&in, 1);
    int errnum = in.failed ? EILSEQ : records_apply(&vote->decisions, in.at, in.left);
    if (errnum == ENOMEM)
        return fault_no_memory(fault);
    return (errnum == 0 && state_decision(&vote->decisions, vote->subordinate) != NULL) ||
           fault_set(fault, FAULT_PERMANENT, "the receipt's entry in the decision store is damaged");
}

static enum lookup find_vote(struct store *store, struct vote *vote, struct fault *fault)
{
    struct buffer body = {0};
    enum lookup lookup = shared_find((struct shared *)store, entry_key_of(ENTRY_VOTE, vote->subordinate),
                                     READ_GLANCE, &body, fault);
    if (lookup == LOOKUP_FOUND && !decode_vote(vote, &body, fault))
        lookup = LOOKUP_FAILED;
    buffer_release(&body);
    return lookup;
}

static enum store_write decide_all(struct store *store, struct txid root, const struct log_state *decisions,
                                   struct fault *fault)
{
    struct changes changes = {0};
    ARRAY_EACH (const struct decision, decision, &decisions->decisions) {
        if (txid_compare(decision->key, root) != 0)
            changes_add(&changes, CHANGE_TAKE, entry_key_of(ENTRY_VOTE, decision->key));
        changes_add(&changes, CHANGE_ERASE, entry_key_of(ENTRY_INVITATION, decision->key));
        record_kept_decision(changes_add(&changes, CHANGE_PUT, entry_key_of(ENTRY_DECISION, decision->key)),
                             decision);
    }
    enum write_result result = shared_submit((struct shared *)store, &changes, root.owner, fault);
    if (result != WRITE_UNKNOWN)
        return result == WRITE_DURABLE ? STORE_DURABLE : STORE_REFUSED;
    shared_renounce(store, root.owner);
    return STORE_IN_DOUBT;
}

/*
 * Check for a restore before acting on `state`. A restored registry may lack the root's decision, or have one
 * that took a vote which another subordinate had withdrawn. A commit, which is the usual case, is checked
 * only when this process has been out of touch.
 */
static enum vote_state confirm(struct shared *shared, uint64_t owner, enum vote_state state,
                               struct fault *fault)
{
    if (!continuity_look(shared, owner, state != VOTE_TAKEN, fault))
        return VOTE_UNKNOWN;
    return shared_check_claim(shared, owner, fault) ? state : VOTE_LOST;
}

/*
 * Once the vote is gone, a missing decision means that there never was one, provided that recovery cannot
 * have forgotten it. The second withdrawal shows that: the lease still existed after the second look.
 */
static enum vote_state conclude(struct store *store, struct txid subordinate, struct fault *fault)
{
    struct shared *shared = (struct shared *)store;
    for (int look = 1; look <= 2; look++) {
        struct changes changes = {0};
        enum lookup lookup =
            shared_find(shared, entry_key_of(ENTRY_DECISION, subordinate), READ_DURABLE, NULL, fault);
        if (lookup != LOOKUP_MISSING)
            return lookup == LOOKUP_FOUND ? confirm(shared, subordinate.owner, VOTE_TAKEN, fault)
                                          : VOTE_UNKNOWN;
        changes_add(&changes, CHANGE_ERASE, entry_key_of(ENTRY_VOTE, subordinate));
        enum write_result result = shared_submit(shared, &changes, subordinate.owner, fault);
        if (result != WRITE_DURABLE)
            return result == WRITE_NO_LEASE ? VOTE_LOST : VOTE_UNKNOWN;
    }
    return confirm(shared, subordinate.owner, VOTE_WITHDRAWN, fault);
}

const struct vote_ops shared_vote_ops = {invite,    find_invitation, dismiss, cast,
                                         find_vote, decide_all,      conclude};
