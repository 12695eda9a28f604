/*
 * ticket.h - tokens and receipts as text: "troth-token-1-" or "troth-receipt-1-", where 1 is the format, and
 * then in hex, with numbers little-endian:
 *
 *   owner(8) sequence(8) number(1) time_left_ms(4) checksum(4)
 */
#ifndef TROTH_TM_BASE_TICKET_H
#define TROTH_TM_BASE_TICKET_H

#include "tm/base/txid.h"

enum ticket_kind { TICKET_TOKEN, TICKET_RECEIPT };

#define TICKET_ENDLESS UINT32_MAX

struct ticket {
    struct txid txid; /* Of the superior in a token, and of the subordinate in a receipt. */
    unsigned number;  /* Which of the superior's tokens. */
    uint32_t time_left_ms;
};

void ticket_to_text(enum ticket_kind kind, const struct ticket *ticket, char text[TROTH_TOKEN_SIZE]);
/* White space around it is ignored, as is letter case. */
troth_result ticket_from_text(enum ticket_kind kind, struct ticket *ticket, const char *text,
                              troth_error *err);

#endif
