/* import.h - a vendor's xa_switch_t as a driver. */
#ifndef TROTH_XA_IMPORT_H
#define TROTH_XA_IMPORT_H

#include "xa/driver.h"

/*
 * Its targets have `vendor` set. XA gives no way to interrupt a call, to end another process's session, or to
 * tell one server from another, so it keeps no deadline, fences nothing, and is known by its open string.
 */
extern const struct rm_driver import_driver;

#endif
