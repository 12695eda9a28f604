/* through_odbc.h - makes the bank and the monitor of the program that links it use the ODBC driver. */
#ifndef TROTH_TESTS_THROUGH_ODBC_H
#define TROTH_TESTS_THROUGH_ODBC_H

#include "tests/integration/monitor.h"

#include <troth/odbc.h>

const char *odbc_driver_name(enum server server);
const char *odbc_url(enum server server);
/* Rewrite troth.ini with more settings at the end of each resource's connection string, and open it. */
void odbc_open(struct bank *bank, const char *troth_lines, const char *orders_settings,
               const char *billing_settings);

SQLCHAR *odbc_text(const char *sql); /* A copy, which lasts as text()'s do. */
bool odbc_execute(SQLHDBC handle, const char *sql);

#endif
