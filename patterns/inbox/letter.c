#include "patterns/inbox/letter.h"

bool letter_unpack(struct letter *letter)
{
    struct reader in = {.at = letter->packed.data, .left = letter->packed.size};
    troth_message *message = &letter->message;
    if (letter->packed.failed || in.left == 0)
        return false;
    *message = (troth_message){.id = letter->id};
    message->exchange = content_take_text(&in);
    message->routing_key = content_take_text(&in);
    letter->properties_size = reader_number(&in, 4);
    letter->properties = reader_take(&in, letter->properties_size);
    return !in.failed && content_unpack(in.at, in.left, message, &letter->headers);
}

void letter_release(struct letter *letter)
{
    buffer_release(&letter->packed);
    buffer_release(&letter->headers);
}
