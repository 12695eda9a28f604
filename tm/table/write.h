/* write.h - a registry's write, as one transaction on the tables. */
#ifndef TROTH_TM_TABLE_WRITE_H
#define TROTH_TM_TABLE_WRITE_H

#include "tm/table/clerk.h"

enum write_result table_write(struct clerk *clerk, const struct write *write);

#endif
