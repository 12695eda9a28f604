#include "patterns/excerpt.h"

#include "patterns/content.h"
#include "xa/url.h"

#include <string.h>

/* Shorter words are left, because they are more likely part of the reason than of a secret. */
enum { SHORTEST_VALUE = 4, SHORTEST_WORD = 6, SHORTEST_SEGMENT = 16 };

/* Servers escape some of these, so each piece between them is looked for alone. */
#define DELIMITERS " \t\"&+,/:;="
#define BODY_DELIMITERS DELIMITERS "\r\n'<>[\\]{}"
#define BASE64_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/=\\"
#define MASK "***"

/* The size of the longest word of `secret` with which `text` starts, or 0. */
static size_t match_word(const char *text, const char *secret, const char *delimiters, size_t shortest)
{
    size_t longest = 0;
    while (secret != NULL && *secret != '\0') {
        size_t size = strcspn(secret, delimiters);
        if (size >= shortest && strncmp(text, secret, size) == 0)
            longest = GREATER(longest, size);
        secret += size + (secret[size] != '\0');
    }
    return longest;
}

static size_t match_url(const char *text, const struct url *url)
{
    const char *credential = or_empty(url->password)[0] != '\0' ? url->password : url->user;
    size_t size = match_word(text, credential, "", 1);
    if (size == 0 && credential != NULL && strncmp(text, "Basic ", strlen("Basic ")) == 0)
        size = strlen("Basic ") + strspn(text + strlen("Basic "), BASE64_CHARACTERS);
    if (size == 0)
        size = match_word(text, url->query, DELIMITERS, SHORTEST_WORD);
    return size != 0 ? size : match_word(text, url->path, "/", SHORTEST_SEGMENT);
}

/* A name in JSON is left, because it is no secret, and says which field is wrong. */
static size_t match_body(const char *text, const char *body)
{
    size_t longest = 0;
    char start[SHORTEST_WORD + 1] = "";
    if (body == NULL || strcspn(strncpy(start, text, SHORTEST_WORD), BODY_DELIMITERS) < SHORTEST_WORD)
        return 0;
    for (const char *word = body; (word = strstr(word, start)) != NULL;) {
        size_t size = strcspn(word, BODY_DELIMITERS);
        bool begins = word == body || strchr(BODY_DELIMITERS, word[-1]) != NULL;
        if (begins && strncmp(word + size, "\":", 2) != 0) {
            size_t quoted = 0; /* A server may cut a long word short. */
            while (quoted < size && text[quoted] == word[quoted])
                quoted++;
            longest = GREATER(longest, quoted);
        }
        word += size;
    }
    return longest;
}

static size_t match_secret(const char *text, const struct url *url, const char *const *secrets,
                           const char *body)
{
    size_t in_url = match_url(text, url);
    size_t in_body = match_body(text, body);
    size_t longest = GREATER(in_url, in_body);
    for (; *secrets != NULL; secrets++) {
        size_t whole = match_word(text, *secrets, "", SHORTEST_VALUE);
        size_t word = match_word(text, *secrets, DELIMITERS, SHORTEST_WORD);
        longest = GREATER(longest, GREATER(whole, word));
    }
    return longest;
}

void excerpt_make(char excerpt[EXCERPT_SIZE], const char *reply, const char *url, const char *const *secrets,
                  const char *body)
{
    struct url pieces;
    size_t size = 0;
    const char *at = url_split(&pieces, url) ? reply : "";
    while (*at != '\0' && size + 1 < EXCERPT_SIZE) {
        size_t secret = match_secret(at, &pieces, secrets, body);
        size_t added = secret == 0 ? 1 : LESSER(strlen(MASK), EXCERPT_SIZE - 1 - size);
        memcpy(excerpt + size, secret == 0 ? at : MASK, added);
        size += added;
        at += GREATER(secret, 1);
    }
    excerpt[size] = '\0';
    buffer_release(&pieces.text);
}
