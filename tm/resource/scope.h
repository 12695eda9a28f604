/* scope.h - how far a statement reaches beyond its own rows, as far as its text shows. */
#ifndef TROTH_TM_RESOURCE_SCOPE_H
#define TROTH_TM_RESOURCE_SCOPE_H

enum scope {
    SCOPE_STATEMENT,
    SCOPE_TRANSACTION, /* It changes the rest of its transaction, or asks about what ran before it. */
    SCOPE_SESSION,     /* It may change its connection for good. */
};

/* Where the text leaves doubt, this gives the wider scope. */
enum scope scope_of(const char *text);

#endif
