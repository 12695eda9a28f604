#include "tests/manual/reader.h"

#include "tests/manual/page.h"

#include <fnmatch.h>
#include <stdio.h>

#define COMMAND_AND_OUTPUT "^\\$ (.*\n([^$\n].*\n|\n)*)"

static void add_sql(FILE *script, const char *where, const char *sql)
{
    EACH_SERVER (server) {
        if (strcmp(where, "both") == 0 || strcmp(where, server_name(server)) == 0)
            fprintf(script, "administer %s <<'END_OF_BLOCK'\n%sEND_OF_BLOCK\n", server_name(server), sql);
    }
}

/* Returns the number for the next command's output. */
static int add_console(FILE *script, const char *body, int number)
{
    EACH_MATCH (command, body, "^\\$ (.*)")
        fprintf(script, "{ %s; } >.output-%d 2>&1 || true\n", command, number++);
    return number;
}

static void write_script(const char *path, const char *page)
{
    FILE *script = fopen(path, "we");
    assert_non_null(script);
    fprintf(script, "source='%s' build='%s'\n. \"$source/tests/manual/prologue.sh\"\n", SOURCE_DIRECTORY,
            BUILD_DIRECTORY);
    struct block block;
    int output_number = 0;
    EACH_BLOCK (block, page) {
        const char *info = block.info;
        if (info == NULL || strstr(info, " not-run") != NULL)
            continue;
        if (strstr(info, " file=") != NULL)
            fprintf(script, "cat >%s <<'END_OF_BLOCK'\n%sEND_OF_BLOCK\n", strchr(info, '=') + 1, block.body);
        else if (strstr(info, "sql on=") == info)
            add_sql(script, strchr(info, '=') + 1, block.body);
        else if (strcmp(info, "sh") == 0)
            fputs(block.body, script);
        else if (strcmp(info, "console") == 0)
            output_number = add_console(script, block.body, output_number);
        else
            fail_msg("tests/manual/reader.h has no rule for a block that opens with ```%s", info);
    }
    assert_int_equal(fclose(script), 0);
}

/* What differs from run to run: "...", or a transaction's id. */
static size_t wildcard_length(const char *at)
{
    if (strncmp(at, "...", 3) == 0)
        return 3;
    bool is_id = strspn(at, "0123456789abcdef") == 16 && at[16] == '-';
    return is_id ? 17 + strspn(at + 17, "0123456789") : 0;
}

static bool is_as_shown(const char *output, const char *shown)
{
    char pattern[8192];
    size_t length = 0;
    assert_in_range(strlen(shown), 0, sizeof pattern / 2 - 1);
    for (const char *at = shown; *at != '\0';) {
        size_t skipped = wildcard_length(at);
        if (skipped == 0)
            pattern[length++] = '\\';
        pattern[length++] = (char)(skipped == 0 ? *at++ : '*');
        at += skipped;
    }
    pattern[length] = '\0';
    return fnmatch(pattern, output, 0) == 0;
}

static void assert_outputs_as_shown(const char *directory, const char *page)
{
    struct block block;
    int number = 0;
    int wrong = 0;
    EACH_BLOCK (block, page) {
        bool is_console = block.info != NULL && strcmp(block.info, "console") == 0;
        EACH_MATCH (exchange, is_console ? block.body : "", COMMAND_AND_OUTPUT) {
            const char *output = file_text(text("%s/.output-%d", directory, number++));
            if (!is_as_shown(output, strchr(exchange, '\n') + 1)) {
                fprintf(stderr, "The page shows:\n$ %sbut it printed:\n%s\n", exchange, output);
                wrong++;
            }
        }
    }
    assert_int_equal(wrong, 0);
}

void follow_page(struct bank *bank, const char *page)
{
    const char *contents = file_text(text("%s/%s", SOURCE_DIRECTORY, page));
    write_script(text("%s/.script", bank->directory), contents);
    bank_run(bank, "bash .script");
    assert_outputs_as_shown(bank->directory, contents);
}
