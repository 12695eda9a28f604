/*
 * reader.h - does what a page tells its reader to, in one shell, in the bank's directory. The words after a
 * block's opening fence say how:
 *
 *   LANGUAGE file=NAME        save it
 *   sql on=orders|billing|both   run it there, as the administrator
 *   sh                        run it; every command must succeed
 *   console                   run each line that starts with "$ "; its output must be the lines that follow,
 * in which "..." stands for any text, and a transaction's id for any other LANGUAGE not-run          pass
 * over it
 *
 * Any other block fails the test, so none goes unchecked by oversight.
 */
#ifndef TROTH_TESTS_MANUAL_READER_H
#define TROTH_TESTS_MANUAL_READER_H

#include "tests/support/bank.h"

/* `page` is from the top of the source tree. */
void follow_page(struct bank *bank, const char *page);

#endif
