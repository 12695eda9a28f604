/* write.h - a registry's write, as one transaction on the tables. */
#ifndef TROTH_TM_STORE_SQL_WRITE_H
#define TROTH_TM_STORE_SQL_WRITE_H

#include "tm/store/sql/connection.h"

enum write_result table_write(struct clerk *clerk, const struct write *write);

#endif
