/* file.c - reads the INI file: its sections, its `key = value` lines, and the quotes and ${VAR} in values. */
#include "tm/base/error.h"
#include "tm/config/config.h"
#include "xa/base/array.h"
#include "xa/base/unwind.h"
#include "xa/url.h"

#include <ctype.h>
#include <errno.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { LARGEST_FILE = 1 << 20, LONGEST_VARIABLE = 255 };

struct seen {
    const struct resource_config *resource;
    char key[TROTH_NAME_SIZE]; /* "" for the section's heading. */
    unsigned line;
};

struct parse {
    troth_config *config;
    const char *directory;
    unsigned line;
    bool in_section;
    struct resource_config *resource;
    struct array seen;
    struct fault fault;
};

static char *trim(char *text)
{
    text += strspn(text, " \t");
    size_t length = strlen(text);
    while (length > 0 && isspace((unsigned char)text[length - 1]))
        text[--length] = '\0';
    return text;
}

static bool is_comment_or_end(const char *text)
{
    text += strspn(text, " \t");
    return *text == '\0' || *text == ';' || *text == '#';
}

static bool see_once(struct parse *parse, const char *key)
{
    ARRAY_EACH (const struct seen, seen, &parse->seen) {
        if (seen->resource == parse->resource && strcasecmp(seen->key, key) == 0)
            return fault_set(&parse->fault, FAULT_PERMANENT,
                             "%s was already given on line %u; remove one of them",
                             *key ? seen->key : "this section", seen->line);
    }
    struct seen seen = {.resource = parse->resource, .line = parse->line};
    line_format(seen.key, sizeof seen.key, "%s", key);
    return array_append(&parse->seen, &seen, sizeof seen) || fault_no_memory(&parse->fault);
}

static bool enter_section(struct parse *parse, char *line)
{
    char *end = strchr(line, ']');
    if (end == NULL || !is_comment_or_end(end + 1))
        return fault_set(&parse->fault, FAULT_PERMANENT,
                         "a section's heading must be [troth] or [resource NAME]");
    *end = '\0';
    parse->in_section = true;
    return config_section(parse->config, trim(line + 1), &parse->resource, &parse->fault) &&
           see_once(parse, "");
}

/* Refuse the invisible spaces of text pasted from a web page, which would spoil a path or a password. */
static bool check_spaces(struct parse *parse, const char *line)
{
    static const char *const unseen[] = {"\xc2\xa0", "\xe2\x80\x8b", "\xe2\x80\xaf", "\xe3\x80\x80"};
    for (size_t i = 0; i < COUNT_OF(unseen); i++) {
        if (strstr(line, unseen[i]) != NULL)
            return fault_set(
                &parse->fault, FAULT_PERMANENT,
                "this has a non-breaking or invisible space; type a plain one, or if it is meant, "
                "put the value in quotes");
    }
    return true;
}

/* A `;` or `#` starts a comment only after a space, so a password may hold either. Returns NULL for none. */
static char *find_comment(char *text)
{
    for (char *at = text; *at != '\0'; at++) {
        if (isblank((unsigned char)*at) && (at[1] == ';' || at[1] == '#'))
            return at;
    }
    return NULL;
}

static char *unquote(struct parse *parse, char *text)
{
    char *value = text + strspn(text, " \t");
    if (*value == '"' || *value == '\'') {
        for (char *end = strchr(value + 1, *value); end != NULL; end = strchr(end + 1, *value)) {
            if (end[1] == '\0' || (isblank((unsigned char)end[1]) && is_comment_or_end(end + 1))) {
                *end = '\0';
                return value + 1;
            }
        }
        fault_set(&parse->fault, FAULT_PERMANENT, "the value's opening quote has no closing one at its end");
        return NULL;
    }
    char *comment = find_comment(text);
    if (comment != NULL)
        *comment = '\0';
    return check_spaces(parse, text) ? trim(text) : NULL;
}

/* Returns what follows the reference that `text` starts with, or NULL. */
static const char *expand_variable(struct buffer *out, const char *text, bool in_url, struct fault *fault)
{
    char name[LONGEST_VARIABLE + 1];
    size_t length = strspn(text + 2, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_");
    if (length == 0 || length > LONGEST_VARIABLE || text[2 + length] != '}') {
        fault_set(fault, FAULT_PERMANENT,
                  "`${` must be followed by a variable's name and `}`; write `$${` to keep it");
        return NULL;
    }
    (void)snprintf(name, sizeof name, "%.*s", (int)length, text + 2);
    const char *value = getenv(name);
    const char *after = text + length + 3;
    if (value == NULL) {
        fault_set(fault, FAULT_PERMANENT, "${%s} is not set in the environment; export it", name);
        return NULL;
    }
    if (in_url && !out->failed && url_is_password_position(out->data, after))
        url_escape(out, value);
    else
        buffer_add_text(out, value);
    return after;
}

static bool expand(struct buffer *out, const char *text, bool in_url, struct fault *fault)
{
    buffer_add_text(out, "");
    while (text != NULL && *text != '\0' && out->size <= LARGEST_FILE) {
        if (strncmp(text, "$${", 3) == 0) {
            buffer_add_text(out, "${");
            text += 3;
        } else if (strncmp(text, "${", 2) == 0) {
            text = expand_variable(out, text, in_url, fault);
        } else {
            buffer_add(out, text++, 1);
        }
        if (out->failed)
            return fault_no_memory(fault);
    }
    return text != NULL && (*text == '\0' || fault_set(fault, FAULT_PERMANENT, "the value is over 1 MiB"));
}

static bool takes_url(const char *key)
{
    return strcasecmp(key, "url") == 0 || strcasecmp(key, "direct_url") == 0 ||
           strcasecmp(key, "decisions") == 0 || strcasecmp(key, "broker") == 0;
}

/* A comment that touches a path would quietly name a new, empty decision store. */
static bool check_no_comment(struct parse *parse, const char *key, const char *text, const char *written)
{
    bool is_quoted = text != written + strspn(written, " \t");
    if (is_quoted || strcasecmp(key, "decisions") != 0 || strstr(text, "://") != NULL ||
        strpbrk(text + strcspn(text, ";#"), " \t") == NULL)
        return true;
    return fault_set(
        &parse->fault, FAULT_PERMANENT,
        "this may be a path or a comment; put a space before the comment, or the path in quotes");
}

static bool assign(struct parse *parse, const char *key, char *written)
{
    if (!parse->in_section)
        return fault_set(&parse->fault, FAULT_PERMANENT,
                         "this line is outside any section; put [troth] above it");
    struct buffer value = {0};
    const char *text = unquote(parse, written);
    bool assigned = text != NULL && check_no_comment(parse, key, text, written) &&
                    expand(&value, text, takes_url(key), &parse->fault) &&
                    config_assign((struct config_entry){parse->config, parse->resource, key, value.data,
                                                        parse->directory},
                                  &parse->fault) &&
                    see_once(parse, key);
    buffer_release(&value);
    return assigned;
}

static bool parse_line(struct parse *parse, char *line)
{
    if (is_comment_or_end(line))
        return true;
    if (line[0] == '[')
        return enter_section(parse, line);
    char *separator = strpbrk(line, "=:");
    if (separator != NULL)
        *separator = '\0';
    if (separator == NULL || find_comment(line) != NULL)
        return fault_set(&parse->fault, FAULT_PERMANENT,
                         "expected `key = value`, a [section], or a comment after `;`");
    return assign(parse, trim(line), separator + 1);
}

/* After a failure, `parse->line` is the line at fault. */
static bool parse_text(struct parse *parse, char *text)
{
    char *rest = text + byte_order_mark_size(text);
    for (parse->line = 1; rest != NULL; parse->line++) {
        char *line = rest;
        char *end = line + strcspn(line, "\r\n");
        rest = *end == '\0' ? NULL : end + (strncmp(end, "\r\n", 2) == 0 ? 2 : 1);
        *end = '\0';
        if (!parse_line(parse, trim(line)))
            return false;
    }
    parse->line = 0;
    return true;
}

/* Only a lack of memory or descriptors is transient. Any other failure needs the user to act. */
static bool explain_file(struct fault *fault, int errnum, const char *what)
{
    fault_errno(fault, errnum, "%s", what);
    if (errnum != ENOMEM && errnum != EMFILE && errnum != ENFILE)
        fault->kind = FAULT_PERMANENT;
    return false;
}

static bool read_file(struct buffer *text, const char *path, struct fault *fault)
{
    FILE *file = fopen(path, "re");
    if (file == NULL)
        return explain_file(fault, errno, "cannot open it");
    if (buffer_extend(text, LARGEST_FILE + 1) != NULL) {
        text->size = fread(text->data, 1, text->size, file);
        text->data[text->size] = '\0';
    }
    int errnum = ferror(file) ? errno : 0;
    (void)fclose(file);
    if (errnum != 0)
        return explain_file(fault, errnum, "cannot read it");
    if (text->failed)
        return fault_no_memory(fault);
    if (text->size > LARGEST_FILE)
        return fault_set(fault, FAULT_PERMANENT,
                         "it is over 1 MiB, which no configuration is; check the path");
    if (strlen(text->data) != text->size)
        return fault_set(fault, FAULT_PERMANENT, "it is UTF-16 or not text; save it as UTF-8");
    return true;
}

static troth_result load(troth_config *config, const char *path, troth_error *err)
{
    struct parse parse = {.config = config};
    struct buffer text = {0};
    char *real_path = realpath(path, NULL); /* NULL for a pipe, whose paths are the working directory's. */
    if (real_path == NULL && errno == ENOMEM)
        return error_no_memory(err);
    parse.directory = real_path == NULL ? NULL : dirname(real_path);
    bool loaded = read_file(&text, path, &parse.fault) && parse_text(&parse, text.data) &&
                  config_check_complete(config, &parse.fault);
    free(real_path);
    buffer_release(&text);
    array_release(&parse.seen);
    if (loaded)
        return TROTH_OK;
    if (parse.line == 0)
        fault_set(&parse.fault, parse.fault.kind, "%s: %s", path, parse.fault.text);
    else
        fault_set(&parse.fault, parse.fault.kind, "%s:%u: %s", path, parse.line, parse.fault.text);
    return error_from_config_fault(err, NULL, &parse.fault);
}

troth_result troth_config_load(const char *path, troth_config **out, troth_error *err)
{
    HOLD_CANCELLATION;
    *out = NULL;
    if (path == NULL)
        path = secure_getenv("TROTH_CONFIG");
    if (path == NULL || path[0] == '\0')
        return error_set(err, TROTH_ECONFIG,
                         "no configuration file was named; give its path, or set TROTH_CONFIG");
    troth_result result = troth_config_new(out, err);
    if (result == TROTH_OK && (result = load(*out, path, err)) != TROTH_OK) {
        troth_config_free(*out);
        *out = NULL;
    }
    return result;
}
