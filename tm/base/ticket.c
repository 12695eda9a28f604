#include "tm/base/ticket.h"

#include "tm/base/error.h"
#include "xa/base/buffer.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <xxhash.h>

enum { FORMAT = 1, CHECKSUM_AT = 21, TICKET_BYTES = 25 };

#define SPACE " \t\r\n"

static const char *const names[] = {[TICKET_TOKEN] = "token", [TICKET_RECEIPT] = "receipt"};

void ticket_to_text(enum ticket_kind kind, const struct ticket *ticket, char text[TROTH_TOKEN_SIZE])
{
    char bytes[TICKET_BYTES];
    number_store(bytes, ticket->txid.owner, 8);
    number_store(bytes + 8, ticket->txid.sequence, 8);
    number_store(bytes + 16, ticket->number, 1);
    number_store(bytes + 17, ticket->time_left_ms, 4);
    number_store(bytes + CHECKSUM_AT, XXH3_64bits_withSeed(bytes, CHECKSUM_AT, kind), 4);
    size_t length = (size_t)snprintf(text, TROTH_TOKEN_SIZE, "troth-%s-%d-", names[kind], FORMAT);
    for (size_t i = 0; i < sizeof bytes; i++)
        length += (size_t)snprintf(text + length, TROTH_TOKEN_SIZE - length, "%02x", (unsigned char)bytes[i]);
}

static struct ticket decode(const char *hex)
{
    char bytes[CHECKSUM_AT] = {0};
    for (size_t i = 0; i < sizeof bytes && hex[0] != '\0' && hex[1] != '\0'; i++, hex += 2)
        bytes[i] = (char)strtoul((const char[]){hex[0], hex[1], '\0'}, NULL, 16);
    return (struct ticket){{number_load(bytes, 8), number_load(bytes + 8, 8)},
                           (unsigned)number_load(bytes + 16, 1),
                           (uint32_t)number_load(bytes + 17, 4)};
}

/* Whatever it decodes to, it is sound only if that encodes to the same text. */
troth_result ticket_from_text(enum ticket_kind kind, struct ticket *ticket, const char *text,
                              troth_error *err)
{
    char again[TROTH_TOKEN_SIZE];
    char *end = NULL;
    size_t prefix = (size_t)snprintf(again, sizeof again, "troth-%s-", names[kind]);
    text = text == NULL ? "" : text + strspn(text, SPACE);
    if (strncasecmp(text, again, prefix) != 0)
        return error_set(err, TROTH_EUSAGE, "that is not a %s, which starts with \"%s\"", names[kind], again);
    if (strtoul(text + prefix, &end, 10) > FORMAT)
        return error_set(err, TROTH_EUSAGE, "the %s is from a newer release of Troth; upgrade this program",
                         names[kind]);
    *ticket = decode(end + (*end == '-'));
    ticket_to_text(kind, ticket, again);
    size_t length = strlen(again);
    if (strncasecmp(text, again, length) != 0 || text[length + strspn(text + length, SPACE)] != '\0')
        return error_set(err, TROTH_EUSAGE,
                         "the %s was cut or changed on its way; pass on all %zu characters", names[kind],
                         length);
    return TROTH_OK;
}
