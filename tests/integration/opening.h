/* opening.h - open a manager on one URL, and see whether it gets through. */
#ifndef TROTH_TESTS_OPENING_H
#define TROTH_TESTS_OPENING_H

#include "tests/support/bank.h"

/* Every password that these tests choose holds this, and no message may. */
#define SECRET "s3cr3t"

/* Group fixtures that point $HOME at an empty directory. Oracle's client reads it only once. */
int home_set_up(void **state);
int home_tear_down(void **state);
const char *home_path(const char *name);

/* The server's URL with this before and after its port; `tail` starts with the database. */
const char *url_of(enum server server, const char *credentials, const char *host, const char *tail);
/* The URL for the user "troth", with this query. */
const char *url_with(enum server server, const char *host, const char *query);

/* Leaves the manager open, with a session, if it succeeds. */
troth_result open_url(struct bank *bank, enum server server, const char *url);
/* A transaction commits through the URL. The session stays open. */
void assert_connects(struct bank *bank, enum server server, const char *url);
/* Opening fails with `expected`, and a message that names the resource, holds `part`, and no password. */
void assert_open_fails(struct bank *bank, enum server server, const char *url, troth_result expected,
                       const char *part);
void assert_no_password(const char *message);

#endif
