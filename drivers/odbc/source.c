#include "drivers/odbc/source.h"

#include "xa/base/os.h"
#include "xa/url.h"

#include <inttypes.h>
#include <stdio.h>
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
enum { UNIQUE_DIGITS = 16 };

/* Drivers agree on how to quote only a password, so a name that needs quoting is refused. */
static bool add_name(struct buffer *out, const char *key, char *name)
{
    bool valid = url_decode(name) && name[0] != '\0' && strpbrk(name, ";{}=") == NULL;
    buffer_printf(out, "%s=%s;", key, name);
    return valid;
}

static void add_password(struct source *source, const char *password)
{
    buffer_add_text(&source->password, password);
    buffer_add_text(&source->string, "PWD={");
    for (const char *c = password; *c != '\0'; c++)
        buffer_add(&source->string, *c == '}' ? "}}" : c, *c == '}' ? 2 : 1);
    buffer_add_text(&source->string, "};");
}

static bool parse_dsn(struct source *source, char *authority)
{
    char *at_sign = strrchr(authority, '@');
    char *name = at_sign == NULL ? authority : at_sign + 1;
    /* With its `@` forgotten, USER:PASSWORD would be taken for the name, which errors quote. */
    if (strpbrk(name, ":/?") != NULL || !add_name(&source->string, "DSN", name))
        return false;
    if (at_sign == NULL)
        return true;
    *at_sign = '\0';
    char *password = authority;
    bool valid = add_name(&source->string, "UID", strsep(&password, ":")) && url_decode(password);
    if (password != NULL)
        add_password(source, password);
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

static bool parse_string(struct source *source, const char *string)
{
    struct buffer other = {0};
    const char *at = string;
    while (at != NULL && *(at += strspn(at, "; ")) != '\0') {
        size_t key_size = strcspn(at, "=;");
        bool is_secret = strncasecmp(at, "PWD", 3) == 0 || strncasecmp(at, "PASSWORD", 8) == 0;
        at = at[key_size] == '=' ? read_value(at + key_size + 1, is_secret ? &source->password : &other)
                                 : NULL;
    }
    buffer_release(&other);
    if (at == NULL || at == string)
        return false;
    buffer_printf(&source->string, "%s%s", string, at[-1] == ';' ? "" : ";");
    return true;
}

bool source_parse(struct source *source, const char *url, struct fault *fault)
{
    struct buffer normal = {0};
    bool valid = false;
    if (strncasecmp(url, DSN_SCHEME, strlen(DSN_SCHEME)) == 0) {
        url_normalize(&normal, url);
        valid = normal.failed || parse_dsn(source, normal.data + strlen(DSN_SCHEME));
    } else if (strncasecmp(url, STRING_SCHEME, strlen(STRING_SCHEME)) == 0) {
        valid = parse_string(source, url + strlen(STRING_SCHEME));
    }
    buffer_printf(&source->string, OVERRIDES UNIQUE_KEY "%0*d", UNIQUE_DIGITS, 0);
    bool failed = normal.failed || source->string.failed || source->password.failed;
    buffer_release(&normal);
    if (failed)
        return fault_no_memory(fault);
    return valid || fault_set(fault, FAULT_PERMANENT,
                              "the URL is not valid; write odbc://DSN, odbc://USER:PASSWORD@DSN or "
                              "odbc:DRIVER=NAME;KEY=VALUE");
}

char *source_next_string(struct source *source)
{
    struct buffer *string = &source->string;
    (void)snprintf(string->data + string->size - UNIQUE_DIGITS, UNIQUE_DIGITS + 1, "%0*" PRIx64,
                   UNIQUE_DIGITS, os_random());
    return string->data;
}

void source_release(struct source *source)
{
    buffer_release(&source->string);
    buffer_release(&source->password);
}

void source_hide_password(const struct source *source, char *message)
{
    const struct buffer *password = &source->password;
    while (password->size > 0 && (message = strstr(message, password->data)) != NULL) {
        memset(message, '*', password->size);
        message += password->size;
    }
}
