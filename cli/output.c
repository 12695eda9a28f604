#include "cli/output.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { MOST_COLUMNS = 12, CELL_SIZE = 32 };

/* The length of the character at `text`, or 0 if it is not UTF-8. */
static size_t character_length(const char *text)
{
    unsigned char first = (unsigned char)*text;
    if (first < 0x80)
        return 1;
    size_t length = first < 0xe0 ? 2 : first < 0xf0 ? 3 : 4;
    json_t *checked = strnlen(text, length) == length ? json_stringn(text, length) : NULL;
    json_decref(checked);
    return checked == NULL ? 0 : length;
}

static bool is_control(const char *text)
{
    const unsigned char *bytes = (const unsigned char *)text;
    return (bytes[0] < ' ' && bytes[0] != '\n') || bytes[0] == 0x7f || (bytes[0] == 0xc2 && bytes[1] < 0xa0);
}

static void write_escaped(FILE *stream, const char *text, bool controls_too)
{
    while (*text != '\0') {
        size_t length = controls_too && is_control(text) ? 0 : character_length(text);
        if (length == 0)
            fprintf(stream, "\\x%02x", (unsigned char)*text++);
        text += fwrite(text, 1, length, stream) == length ? length : strlen(text);
    }
}

static bool has_colour(FILE *stream)
{
    const char *terminal = getenv("TERM");
    const char *refusal = getenv("NO_COLOR");
    return (refusal == NULL || *refusal == '\0') && terminal != NULL && strcmp(terminal, "dumb") != 0 &&
           isatty(fileno(stream));
}

void say(FILE *stream, enum tone tone, const char *format, ...)
{
    static const char *const codes[] = {
        [TONE_STRONG] = "1", [TONE_GOOD] = "32", [TONE_WARNING] = "33", [TONE_BAD] = "1;31"};
    char *text;
    va_list args;
    va_start(args, format);
    int length = vasprintf(&text, format, args);
    va_end(args);
    if (length < 0)
        return;
    bool coloured = tone != TONE_PLAIN && has_colour(stream);
    flockfile(stream);
    if (coloured)
        fprintf(stream, "\033[%sm", codes[tone]);
    write_escaped(stream, text, true);
    if (coloured)
        fputs("\033[0m", stream);
    funlockfile(stream);
    free(text);
}

void say_value(FILE *stream, enum tone tone, const char *text)
{
    while (*text != '\0') {
        int length = (int)strcspn(text, "\n");
        say(stream, tone, "%.*s%s", length, text, text[length] == '\n' ? "\\x0a" : "");
        text += length + (text[length] == '\n');
    }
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

static json_t *json_escaped(const char *bytes, size_t size)
{
    char *escaped = NULL;
    size_t escaped_size;
    FILE *stream = open_memstream(&escaped, &escaped_size);
    if (stream == NULL)
        return NULL;
    for (const char *part = bytes; part <= bytes + size; part += strlen(part) + 1) {
        fputs(part == bytes ? "" : "\\x00", stream);
        write_escaped(stream, part, false);
    }
    json_t *string = fclose(stream) == 0 ? json_string(escaped) : NULL;
    free(escaped);
    return string;
}

json_t *json_text(const char *text)
{
    if (text == NULL)
        return json_null();
    json_t *string = json_string(text);
    return string != NULL ? string : json_escaped(text, strlen(text));
}

json_t *json_text_or_null(const char *text)
{
    return json_text(text[0] == '\0' ? NULL : text);
}

bool json_set_bytes(json_t *object, const char *key, const char *bytes, size_t size)
{
    if (json_object_set_new(object, key, json_escaped(bytes, size)) != 0)
        return false;
    if (json_string_length(json_object_get(object, key)) == size)
        return true;
    char hex_key[CELL_SIZE];
    struct buffer hex = {0};
    snprintf(hex_key, sizeof hex_key, "%s_hex", key);
    buffer_add_hex(&hex, bytes, size);
    bool set = !hex.failed && json_object_set_new(object, hex_key, json_string(hex.data)) == 0;
    buffer_release(&hex);
    return set;
}

const char *json_member(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text == NULL ? "" : text;
}

json_t *with_format(json_t *report)
{
    if (json_object_set_new(report, "format", json_integer(1)) == 0)
        return report;
    json_decref(report);
    return NULL;
}

troth_result deliver(struct call *call, json_t *report, void (*print)(const json_t *report))
{
    report = with_format(report);
    if (report == NULL)
        return call_fail(call, TROTH_ESYSTEM, "out of memory");
    if (!call->json)
        print(report);
    else if (json_dumpf(report, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII) == 0)
        putchar('\n');
    json_decref(report);
    return TROTH_OK;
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

static const char *cell_text(const json_t *object, const char *key, char room[CELL_SIZE])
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
