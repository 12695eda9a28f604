#include "cli/output.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { MOST_COLUMNS = 12 };

static bool has_colour(FILE *stream)
{
    const char *terminal = getenv("TERM");
    const char *refusal = getenv("NO_COLOR");
    return (refusal == NULL || *refusal == '\0') && terminal != NULL && strcmp(terminal, "dumb") != 0 &&
           isatty(fileno(stream));
}

static void write_escaped(FILE *stream, enum tone tone, const char *text, enum escaping escaping)
{
    static const char *const codes[] = {
        [TONE_STRONG] = "1", [TONE_GOOD] = "32", [TONE_WARNING] = "33", [TONE_BAD] = "1;31"};
    struct buffer escaped = {0};
    if (stream == NULL)
        return;
    add_escaped(&escaped, text, strlen(text), escaping);
    if (!escaped.failed && tone != TONE_PLAIN && has_colour(stream))
        fprintf(stream, "\033[%sm%s\033[0m", codes[tone], escaped.data);
    else if (!escaped.failed)
        fputs(escaped.data, stream);
    buffer_release(&escaped);
}

void say(FILE *stream, enum tone tone, const char *format, ...)
{
    char *text;
    va_list args;
    va_start(args, format);
    int length = vasprintf(&text, format, args);
    va_end(args);
    if (length < 0)
        return;
    write_escaped(stream, tone, text, KEEP_NEWLINES);
    free(text);
}

void say_value(FILE *stream, enum tone tone, const char *text)
{
    write_escaped(stream, tone, text, KEEP_PRINTABLE);
}

void add_shell_word(struct buffer *out, const char *text)
{
    static const char plain[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-.:/@+";
    if (*text != '\0' && text[strspn(text, plain)] == '\0') {
        buffer_add_text(out, text);
        return;
    }
    buffer_add_text(out, "$'");
    for (const unsigned char *c = (const unsigned char *)text; *c != '\0'; c++) {
        if (*c < ' ' || *c > '~' || strchr("'\\!", *c) != NULL)
            buffer_printf(out, "\\x%02x", *c);
        else
            buffer_add(out, c, 1);
    }
    buffer_add_text(out, "'");
}

json_t *with_format(json_t *report)
{
    json_set(report, "format", json_integer(1));
    if (!json_was_lost())
        return report;
    json_decref(report);
    return NULL;
}

troth_result deliver(struct call *call, troth_result result, json_t *report, print_fn *print)
{
    if (report == NULL && result != TROTH_OK && result != TROTH_EUNSETTLED)
        return result;
    report = with_format(report);
    if (report == NULL)
        return call_fail(call, TROTH_ESYSTEM, "out of memory");
    if (!call->json && print != NULL)
        print(report);
    if (call->json && json_dumpf(report, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII) == 0)
        putchar('\n');
    json_decref(report);
    return result;
}

const char *age_text(json_int_t seconds, char text[AGE_SIZE])
{
    if (seconds < 60)
        snprintf(text, AGE_SIZE, "%llds", seconds < 0 ? 0 : seconds);
    else if (seconds < 3600)
        snprintf(text, AGE_SIZE, "%lldm %llds", seconds / 60, seconds % 60);
    else if (seconds < 86400)
        snprintf(text, AGE_SIZE, "%lldh %lldm", seconds / 3600, seconds / 60 % 60);
    else
        snprintf(text, AGE_SIZE, "%lldd %lldh", seconds / 86400, seconds / 3600 % 24);
    return text;
}

const char *time_text(int64_t unix_time, char text[TIME_SIZE])
{
    struct tm parts;
    bool known = unix_time > 0 && gmtime_r(&(time_t){unix_time}, &parts) != NULL &&
                 strftime(text, TIME_SIZE, "%Y-%m-%dT%H:%M:%SZ", &parts) > 0;
    return known ? text : "";
}

/* A member whose name ends in "_s" is a number of seconds. */
static bool is_seconds(const char *key)
{
    return strlen(key) > 2 && strcmp(key + strlen(key) - 2, "_s") == 0;
}

const char *cell_text(const json_t *object, const char *key, char room[CELL_SIZE])
{
    const json_t *value = json_object_get(object, key);
    if (json_is_integer(value) && is_seconds(key))
        return age_text(json_integer_value(value), room);
    if (json_is_integer(value))
        return snprintf(room, CELL_SIZE, "%lld", json_integer_value(value)) > 0 ? room : "";
    if (json_is_boolean(value))
        return json_is_true(value) ? "yes" : "no";
    return json_is_string(value) ? json_string_value(value) : "-";
}

static const char *heading_text(const char *key, char room[CELL_SIZE])
{
    snprintf(room, CELL_SIZE, "%.*s", (int)(strlen(key) - (is_seconds(key) ? 2 : 0)), key);
    for (char *c = room; *c != '\0'; c++)
        *c = (char)(*c == '_' ? ' ' : toupper(*c));
    return room;
}

static void print_cell(enum tone tone, const char *text, size_t width, bool is_last)
{
    say_value(stdout, tone, text);
    printf("%*s%s", is_last ? 0 : (int)(width - strlen(text)), "", is_last ? "\n" : "  ");
}

void print_table(const json_t *objects, const char *const *keys)
{
    size_t widths[MOST_COLUMNS];
    size_t count = 0;
    char room[CELL_SIZE];
    for (; count < MOST_COLUMNS && keys[count] != NULL; count++) {
        widths[count] = strlen(heading_text(keys[count], room));
        for (size_t row = 0; row < json_array_size(objects); row++) {
            size_t width = strlen(cell_text(json_array_get(objects, row), keys[count], room));
            widths[count] = width > widths[count] ? width : widths[count];
        }
    }
    for (size_t i = 0; i < count; i++)
        print_cell(TONE_STRONG, heading_text(keys[i], room), widths[i], i + 1 == count);
    for (size_t row = 0; row < json_array_size(objects); row++) {
        for (size_t i = 0; i < count; i++)
            print_cell(TONE_PLAIN, cell_text(json_array_get(objects, row), keys[i], room), widths[i],
                       i + 1 == count);
    }
}
