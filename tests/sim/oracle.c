#include "tests/sim/sim.h"
#include "tm/base/api.h"

#include <stdlib.h>
#include <string.h>

static struct transfer {
    char id[TROTH_ID_SIZE];
    unsigned writes; /* That the application attempted, whether or not they worked. */
    unsigned committed;
    bool undone;
    bool is_subordinate;
    enum claim_made claim;
    unsigned tokens;   /* That it tried to export. */
    unsigned superior; /* Who accepted its receipt, or else itself. */
} transfers[MOST_TRANSFERS];
static unsigned transfer_count;

static struct member {
    uint64_t ran_in[MOST_TRANSFERS / 64]; /* A bit for each transfer. */
    enum claim_made claim;
    char id[TROTH_ID_SIZE];
} members[MOST_TRANSFERS];
static unsigned member_count;

void oracle_reset(void)
{
    transfer_count = member_count = 0;
}

unsigned oracle_transfer(const char *id)
{
    if (transfer_count == MOST_TRANSFERS)
        abort();
    for (unsigned i = 0; i < transfer_count; i++) {
        if (strcmp(transfers[i].id, id) == 0)
            return i;
    }
    transfers[transfer_count] = (struct transfer){.superior = transfer_count};
    memcpy(transfers[transfer_count].id, id, strlen(id));
    return transfer_count++;
}

const char *oracle_id(unsigned transfer)
{
    return transfers[transfer].id;
}

unsigned oracle_transfer_count(void)
{
    return transfer_count;
}

void oracle_wrote(unsigned transfer)
{
    transfers[transfer].writes++;
}

static const struct transfer *root_of(const struct transfer *transfer)
{
    while (transfer != &transfers[transfer->superior])
        transfer = &transfers[transfer->superior];
    return transfer;
}

/* The sum of a transaction's parts in all processes. */
struct whole {
    const struct transfer *root;
    unsigned writes, committed, tokens, receipts;
    bool undone;
    bool claimed[CLAIM_ROLLED_BACK + 1];
};

static struct whole whole_of(const struct transfer *transfer)
{
    struct whole whole = {.root = root_of(transfer)};
    for (const struct transfer *part = transfers; part < transfers + transfer_count; part++) {
        if (root_of(part) != whole.root)
            continue;
        whole.writes += part->writes;
        whole.committed += part->committed;
        whole.tokens += part->tokens;
        whole.receipts += part != whole.root;
        whole.undone |= part->undone;
        whole.claimed[part->claim] = true;
    }
    return whole;
}

static void check(const struct transfer *transfer)
{
    struct whole whole = whole_of(transfer);
    const char *id = whole.root->id;
    bool commits = whole.committed > 0 || whole.claimed[CLAIM_COMMITTED];
    if (whole.committed > 0 && whole.undone)
        sim_violate("transaction %s is committed on one resource and rolled back on another", id);
    if (whole.claimed[CLAIM_COMMITTED] && whole.undone)
        sim_violate("transaction %s was reported as committed, and is rolled back", id);
    if (whole.claimed[CLAIM_ROLLED_BACK] && whole.committed > 0)
        sim_violate("transaction %s was reported as rolled back, and is committed", id);
    if (whole.claimed[CLAIM_ROLLED_BACK] && whole.claimed[CLAIM_COMMITTED])
        sim_violate("transaction %s was reported differently to two of its processes", id);
    if (commits && whole.root->is_subordinate)
        sim_violate("transaction %s committed, although its receipt was never accepted", id);
    if (whole.receipts > whole.tokens || (commits && whole.receipts < whole.tokens))
        sim_violate("transaction %s went ahead with %u receipts for %u tokens", id, whole.receipts,
                    whole.tokens);
}

void oracle_exported(unsigned transfer)
{
    transfers[transfer].tokens++;
}

void oracle_joined(unsigned subordinate)
{
    transfers[subordinate].is_subordinate = true;
}

void oracle_accepted(unsigned superior, unsigned subordinate)
{
    transfers[subordinate].superior = superior;
    check(&transfers[superior]);
}

void oracle_finished(unsigned transfer, enum write_fate fate)
{
    transfers[transfer].committed += fate == WRITE_COMMITTED;
    transfers[transfer].undone |= fate == WRITE_UNDONE;
    check(&transfers[transfer]);
}

void oracle_uncommit(unsigned transfer)
{
    transfers[transfer].committed--;
    transfers[transfer].claim = CLAIM_COMMITTED; /* Others may have seen its data. */
}

void oracle_claim(unsigned transfer, enum claim_made claim)
{
    if (transfers[transfer].claim != CLAIM_NONE && transfers[transfer].claim != claim)
        sim_violate("transaction %s was reported as both committed and rolled back", transfers[transfer].id);
    transfers[transfer].claim = claim;
    check(&transfers[transfer]);
}

unsigned oracle_member(void)
{
    if (member_count == MOST_TRANSFERS)
        abort();
    members[member_count] = (struct member){0};
    return member_count++;
}

void oracle_member_ran(unsigned member, unsigned transfer)
{
    members[member].ran_in[transfer / 64] |= BIT64(transfer % 64);
}

void oracle_member_told(unsigned member, enum claim_made claim, const char *id)
{
    members[member].claim = claim;
    memcpy(members[member].id, id, strlen(id));
}

static void check_member(const struct member *member)
{
    unsigned commit_count = 0;
    for (unsigned i = 0; i < transfer_count; i++) {
        if ((member->ran_in[i / 64] & BIT64(i % 64)) == 0 || transfers[i].committed == 0)
            continue;
        if (++commit_count > 1 || member->claim == CLAIM_ROLLED_BACK ||
            (member->id[0] != '\0' && strcmp(member->id, transfers[i].id) != 0))
            sim_violate("a merged batch is committed in %s, which its caller was not told of",
                        transfers[i].id);
    }
    if (member->claim == CLAIM_COMMITTED && commit_count == 0)
        sim_violate("a merged batch was reported as committed in %s, and is not", member->id);
}

void oracle_check_all_finished(void)
{
    for (unsigned i = 0; i < member_count; i++)
        check_member(&members[i]);
    for (const struct transfer *transfer = transfers; transfer < transfers + transfer_count; transfer++) {
        struct whole whole = whole_of(transfer);
        if ((whole.committed > 0 || whole.claimed[CLAIM_COMMITTED]) && whole.committed != whole.writes)
            sim_violate("transaction %s is committed on %u of its %u resources", whole.root->id,
                        whole.committed, whole.writes);
    }
}
