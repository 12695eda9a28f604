#include "xa/base/placeholders.h"

#include <string.h>

void placeholders_number(struct buffer *sql)
{
    struct buffer numbered = {0};
    const char *rest = sql->data;
    size_t count = 0;
    if (sql->failed || rest == NULL)
        return;
    for (const char *mark; (mark = strchr(rest, '?')) != NULL; rest = mark + 1) {
        buffer_add(&numbered, rest, (size_t)(mark - rest));
        buffer_printf(&numbered, "$%zu", ++count);
    }
    buffer_add_text(&numbered, rest);
    buffer_release(sql);
    *sql = numbered;
}
