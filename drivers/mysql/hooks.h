/*
 * hooks.h - sees every command and reply on a handle, through the client library's table of methods.
 *
 * The libraries keep only the last error, and many calls clear it. Neither table is a stable interface, so
 * hooks go in only for a version whose table is known, and watch.c tests them at each login.
 */
#ifndef TROTH_DRIVERS_MYSQL_HOOKS_H
#define TROTH_DRIVERS_MYSQL_HOOKS_H

#include "drivers/mysql/watch.h"

/* Only for the connected handle of a struct my_conn. False if this library's table is not known. */
bool hooks_install(MYSQL *handle);
bool hooks_are_installed(const MYSQL *handle); /* On any handle. */
/* On a handle that never connects, once hooks_install has succeeded on another. */
void hooks_install_for_stale(MYSQL *holder);

#endif
