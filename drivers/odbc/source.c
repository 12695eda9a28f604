#include "drivers/odbc/source.h"

#include "xa/base/os.h"
#include "xa/url.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

#define DSN_SCHEME "odbc://"
#define STRING_SCHEME "odbc:"

/*
 * After a silent reconnect, MariaDB's driver would autocommit the rest of a branch. Unless its Protocol is
 * 7.4-0, psqlODBC rolls back a failed statement unasked, and the rest would commit. Each ignores the other's.
 */
#define OVERRIDES "AUTO_RECONNECT=0;Protocol=7.4-0"

/* unixODBC's pool would hand back a connection whose socket we have cut, but only for the same string. */
#define UNIQUE_KEY ";TROTH_LOGIN="

/* Drivers agree on how to quote only a password, so a name that needs quoting is refused. */
static bool add_name(struct buffer *out, const char *key, char *name)
{
    bool valid = url_decode(name) && name[0] != '\0' && strpbrk(name, ";{}=") == NULL;
    buffer_printf(out, "%s=%s;", key, name);
    return valid;
}

static void add_password(struct source *source, struct buffer *out, const char *password)
{
    buffer_release(&source->password);
    buffer_add_text(&source->password, password);
    buffer_add_text(out, "PWD={");
    for (const char *c = password; *c != '\0'; c++)
        buffer_add(out, *c == '}' ? "}}" : c, *c == '}' ? 2 : 1);
    buffer_add_text(out, "};");
}

static bool parse_dsn(struct source *source, char *authority)
{
    char *at_sign = strrchr(authority, '@');
    char *name = at_sign == NULL ? authority : at_sign + 1;
    /* With its `@` forgotten, USER:PASSWORD would be taken for the name, which errors quote. */
    if (strpbrk(name, ":/?") != NULL || !add_name(&source->settings, "DSN", name))
        return false;
    if (at_sign == NULL)
        return true;
    *at_sign = '\0';
    char *password = authority;
    bool valid = add_name(&source->settings, "UID", strsep(&password, ":")) && url_decode(password);
    if (password != NULL)
        add_password(source, &source->password_setting, password);
    return valid;
}

/* Read a value, braced or bare, into `out`. Returns what follows it, or NULL if it is malformed. */
static const char *read_value(const char *at, struct buffer *out)
{
    buffer_clear(out);
    if (*at != '{') {
        buffer_add(out, at, strcspn(at, ";"));
        return at + strcspn(at, ";");
    }
    for (at++; *at != '\0'; at++) {
        if (*at == '}' && *++at != '}')
            return *at == ';' || *at == '\0' ? at : NULL;
        buffer_add(out, at, 1);
    }
    return NULL;
}

static bool has_key(const char *setting, const char *key)
{
    return strncasecmp(setting, key, strlen(key)) == 0;
}

static bool parse_string(struct source *source, const char *string, struct buffer *password_file)
{
    struct buffer other = {0};
    const char *at = string;
    while (at != NULL && *(at += strspn(at, "; ")) != '\0') {
        const char *setting = at;
        size_t key_size = strcspn(at, "=;");
        bool is_file = has_key(at, PASSWORD_FILE_KEY "=");
        bool is_secret = !is_file && (has_key(at, "PWD") || has_key(at, "PASSWORD"));
        struct buffer *value = is_file ? password_file : is_secret ? &source->password : &other;
        at = at[key_size] == '=' ? read_value(at + key_size + 1, value) : NULL;
        if (at != NULL && !is_file)
            buffer_printf(is_secret ? &source->password_setting : &source->settings, "%.*s;",
                          (int)(at - setting), setting);
    }
    buffer_release(&other);
    return at != NULL && source->settings.size > 0;
}

bool source_parse(struct source *source, const char *url, struct password *password, struct fault *fault)
{
    struct buffer normal = {0};
    struct buffer file = {0};
    bool valid = false;
    if (strncasecmp(url, DSN_SCHEME, strlen(DSN_SCHEME)) == 0) {
        url_normalize(&normal, url);
        if (!normal.failed)
            url_remove_parameter(&normal, PASSWORD_FILE_KEY, &file);
        valid = normal.failed || parse_dsn(source, normal.data + strlen(DSN_SCHEME));
    } else if (strncasecmp(url, STRING_SCHEME, strlen(STRING_SCHEME)) == 0) {
        valid = parse_string(source, url + strlen(STRING_SCHEME), &file);
    }
    if (normal.failed || file.failed || source->settings.failed || source->password_setting.failed ||
        source->password.failed)
        valid = fault_no_memory(fault);
    else if (valid)
        valid = password_use_file(password, file.data, fault);
    else
        fault_set(
            fault, FAULT_PERMANENT,
            "the URL is not valid; write odbc://DSN, odbc://USER:PASSWORD@DSN or odbc:DRIVER=NAME;KEY=VALUE");
    buffer_release(&normal);
    buffer_release(&file);
    return valid;
}

char *source_next_string(struct source *source, const char *password)
{
    struct buffer *string = &source->string;
    buffer_release(string);
    buffer_add_text(string, source->settings.data);
    if (password != NULL)
        add_password(source, string, password);
    else if (source->password_setting.size > 0)
        buffer_add_text(string, source->password_setting.data);
    buffer_printf(string, OVERRIDES UNIQUE_KEY "%016" PRIx64, os_random());
    return string->failed || source->password.failed ? NULL : string->data;
}

void source_release(struct source *source)
{
    buffer_release(&source->settings);
    buffer_release(&source->password_setting);
    buffer_release(&source->password);
    buffer_release(&source->string);
}

void source_hide_password(const struct source *source, char *message)
{
    const struct buffer *password = &source->password;
    while (password->size > 0 && (message = strstr(message, password->data)) != NULL) {
        memset(message, '*', password->size);
        message += password->size;
    }
}
