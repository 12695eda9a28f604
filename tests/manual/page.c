#include "tests/manual/page.h"

#include "tests/support/testing.h"

#include <regex.h>
#include <stdio.h>
#include <stdlib.h>

/* Chained, so that a leak checker sees each as still in use. */
static struct kept {
    struct kept *older;
    char text[];
} * newest;

static const char *keep(const char *start, const char *end)
{
    size_t length = (size_t)(end - start);
    struct kept *kept = calloc(1, sizeof *kept + length + 1);
    assert_non_null(kept);
    kept->older = newest;
    newest = kept;
    return memcpy(kept->text, start, length);
}

const char *file_text(const char *path)
{
    static char contents[1 << 20];
    FILE *file = fopen(path, "re");
    if (file == NULL)
        fail_msg("cannot open %s", path);
    size_t size = fread(contents, 1, sizeof contents, file);
    assert_true(feof(file));
    fclose(file);
    return keep(contents, contents + size);
}

static const char *next_line(const char *text)
{
    text += strcspn(text, "\n");
    return text + (*text != '\0');
}

static bool is_fence(const char *line)
{
    return strncmp(line, "```", 3) == 0;
}

bool block_next(const char **rest, struct block *block)
{
    const char *start = *rest;
    if (*start == '\0')
        return false;
    block->info = NULL;
    if (is_fence(start)) {
        block->info = keep(start + 3, start + strcspn(start, "\n"));
        start = next_line(start);
    }
    const char *end = start;
    while (*end != '\0' && !is_fence(end))
        end = next_line(end);
    block->body = keep(start, end);
    *rest = block->info == NULL ? end : next_line(end);
    return true;
}

const char *match_next(const char **rest, const char *pattern)
{
    regex_t regex;
    regmatch_t groups[2];
    assert_int_equal(regcomp(&regex, pattern, REG_EXTENDED | REG_NEWLINE), 0);
    int status = regexec(&regex, *rest, 2, groups, 0);
    regfree(&regex);
    if (status != 0)
        return NULL;
    const char *match = keep(*rest + groups[1].rm_so, *rest + groups[1].rm_eo);
    *rest += groups[0].rm_eo;
    return match;
}
