/* excerpt.h - the start of a reply's body, fit to store and show. */
#ifndef TROTH_PATTERNS_EXCERPT_H
#define TROTH_PATTERNS_EXCERPT_H

enum { EXCERPT_SIZE = 201 };

/*
 * A server may quote the request, so whatever could be a secret of `url` becomes ***. So do `secrets`, which
 * end with NULL, and the words of `body`, which may be NULL.
 */
void excerpt_make(char excerpt[EXCERPT_SIZE], const char *reply, const char *url, const char *const *secrets,
                  const char *body);

#endif
