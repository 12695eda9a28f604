#include "tests/sim/sim.h"
#include "tm/api.h"

#include <stdlib.h>
#include <string.h>

static struct transfer {
    char id[TROTH_ID_SIZE];
    unsigned writes; /* That the application attempted, whether or not they worked. */
    unsigned committed;
    bool undone;
    enum claim_made claim;
} transfers[MOST_TRANSFERS];
static unsigned transfer_count;

void oracle_reset(void)
{
    transfer_count = 0;
}

unsigned oracle_transfer(const char *id)
{
    if (transfer_count == MOST_TRANSFERS)
        abort();
    for (unsigned i = 0; i < transfer_count; i++) {
        if (strcmp(transfers[i].id, id) == 0)
            return i;
    }
    transfers[transfer_count] = (struct transfer){0};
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

static void check(const struct transfer *transfer)
{
    if (transfer->committed > 0 && transfer->undone)
        sim_violate("transaction %s is committed on one resource and rolled back on another", transfer->id);
    if (transfer->claim == CLAIM_COMMITTED && transfer->undone)
        sim_violate("transaction %s was reported as committed, and is rolled back", transfer->id);
    if (transfer->claim == CLAIM_ROLLED_BACK && transfer->committed > 0)
        sim_violate("transaction %s was reported as rolled back, and is committed", transfer->id);
}

void oracle_finished(unsigned transfer, enum write_fate fate)
{
    transfers[transfer].committed += fate == WRITE_COMMITTED;
    transfers[transfer].undone |= fate == WRITE_UNDONE;
    check(&transfers[transfer]);
}

void oracle_claim(unsigned transfer, enum claim_made claim)
{
    if (transfers[transfer].claim != CLAIM_NONE && transfers[transfer].claim != claim)
        sim_violate("transaction %s was reported as both committed and rolled back", transfers[transfer].id);
    transfers[transfer].claim = claim;
    check(&transfers[transfer]);
}

void oracle_check_all_finished(void)
{
    for (const struct transfer *transfer = transfers; transfer < transfers + transfer_count; transfer++) {
        if ((transfer->committed > 0 || transfer->claim == CLAIM_COMMITTED) &&
            transfer->committed != transfer->writes)
            sim_violate("transaction %s is committed on %u of its %u resources", transfer->id,
                        transfer->committed, transfer->writes);
    }
}
