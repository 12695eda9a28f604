/*
 * cobol.c - the COBOL binding of the TX calls. The copybooks in cobol/ describe the same records.
 *
 * A record may lie at any address, so each is copied rather than cast. Every call returns 0, because COBOL
 * stores the result in RETURN-CODE, which becomes the program's exit status.
 */
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <tx.h>

#pragma GCC visibility push(default)
int TXOPEN(void *status);
int TXCLOSE(void *status);
int TXBEGIN(void *status);
int TXCOMMIT(void *status);
int TXROLLBACK(void *status);
int TXINFORM(void *info, void *status);
int TXSETCOMMITRET(const void *info, void *status);
int TXSETTRANCTL(const void *info, void *status);
int TXSETTIMEOUT(const void *info, void *status);
#pragma GCC visibility pop

struct info_record {
    int32_t format_id;
    int32_t gtrid_length;
    int32_t branch_length;
    char xid_data[XIDDATASIZE];
    int32_t transaction_mode;
    int32_t commit_return;
    int32_t transaction_control;
    int32_t transaction_timeout;
    int32_t transaction_state;
};
_Static_assert(sizeof(struct info_record) == 160, "TXINFDEF has no padding");

/* An OMITTED argument arrives as NULL. */
static int report(void *status, int32_t code)
{
    if (status != NULL)
        memcpy(status, &code, sizeof code);
    return 0;
}

int TXOPEN(void *status)
{
    return report(status, tx_open());
}

int TXCLOSE(void *status)
{
    return report(status, tx_close());
}

int TXBEGIN(void *status)
{
    return report(status, tx_begin());
}

int TXCOMMIT(void *status)
{
    return report(status, tx_commit());
}

int TXROLLBACK(void *status)
{
    return report(status, tx_rollback());
}

int TXINFORM(void *info, void *status)
{
    TXINFO known;
    int mode = tx_info(&known);
    if (mode < 0 || info == NULL)
        return report(status, mode < 0 ? mode : TX_OK);
    struct info_record record = {
        .format_id = (int32_t)known.xid.formatID,
        .gtrid_length = (int32_t)known.xid.gtrid_length,
        .branch_length = (int32_t)known.xid.bqual_length,
        .transaction_mode = mode,
        .commit_return = (int32_t)known.when_return,
        .transaction_control = (int32_t)known.transaction_control,
        .transaction_timeout = (int32_t)known.transaction_timeout,
        .transaction_state = (int32_t)known.transaction_state,
    };
    memcpy(record.xid_data, known.xid.data, sizeof record.xid_data);
    memcpy(info, &record, sizeof record);
    return report(status, TX_OK);
}

static long field_at(const void *info, size_t offset)
{
    int32_t value = -1; /* No setting takes this. */
    if (info != NULL)
        memcpy(&value, (const char *)info + offset, sizeof value);
    return value;
}
#define FIELD(info, name) field_at(info, offsetof(struct info_record, name))

int TXSETCOMMITRET(const void *info, void *status)
{
    return report(status, tx_set_commit_return(FIELD(info, commit_return)));
}

int TXSETTRANCTL(const void *info, void *status)
{
    return report(status, tx_set_transaction_control(FIELD(info, transaction_control)));
}

int TXSETTIMEOUT(const void *info, void *status)
{
    return report(status, tx_set_transaction_timeout(FIELD(info, transaction_timeout)));
}
