/* pipeline.h - statements that travel together where the link allows, and otherwise one after another. */
#ifndef TROTH_DRIVERS_PIPELINE_H
#define TROTH_DRIVERS_PIPELINE_H

#include "drivers/conn.h"

void pipeline_start(struct sql_conn *conn);
/*
 * Add an item, which stays valid until the next is added. Its text is what then goes into `pipeline.text`.
 * `statement` is the application's on whose behalf it runs. That and `cached` may be NULL.
 */
struct item *pipeline_add(struct sql_conn *conn, enum item_kind kind, struct rm_statement *statement,
                          struct cached *cached);
/* Add an ITEM_TEXT, and return the buffer in which to write it. */
struct buffer *pipeline_text(struct sql_conn *conn);
struct item *pipeline_item(const struct pipeline *pipeline, size_t index);
struct item *pipeline_last(struct pipeline *pipeline);

int pipeline_send(struct sql_conn *conn);     /* Always RM_AGAIN. */
bool pipeline_collect(struct sql_conn *conn); /* False while more is to come. */
void pipeline_run(struct sql_conn *conn);     /* Send it, and collect to its end. */
/* Run one statement to its end. On failure the connection's fault starts with `purpose`. */
PRINTF_LIKE(3, 4) int pipeline_query(struct sql_conn *conn, const char *purpose, const char *format, ...);
void pipeline_release(struct pipeline *pipeline);

#endif
