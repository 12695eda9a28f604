#include "patterns/inbox/queues.h"

#include "patterns/amqp/topology.h"
#include "patterns/schema.h"

#include <stdio.h>
#include <string.h>

troth_result queues_record(struct db *db, const char *queue, const char *dead_letters, troth_error *err)
{
    db_add(db, TROTH_ANY_ROWS, "INSERT INTO troth_inboxes VALUES (?, ?) {or_update queue|dead_letters = ?}");
    db_text(db, queue);
    db_text(db, dead_letters);
    db_text(db, dead_letters);
    return db_run(db, err);
}

void queues_try_to_record(troth_tm *tm, const char *resource, const char *queue, const char *dead_letters)
{
    struct db db = {0};
    troth_session *session;
    if (troth_session_open(tm, &session, NULL) != TROTH_OK)
        return;
    if (schema_open(&db, session, resource, &inbox_schema, NULL) == TROTH_OK)
        (void)queues_record(&db, queue, dead_letters, NULL);
    db_close(&db);
    troth_session_close(session);
}

/* Release 1.0 recorded no queues, so troth_inbox is asked too, by one step along its primary key. */
static troth_result step(struct db *db, struct inbox_queue *queue, troth_error *err)
{
    db_add(db, TROTH_ANY_ROWS,
           "SELECT queue, dead_letters FROM (SELECT min(queue) AS queue FROM troth_inbox WHERE queue > ?"
           " UNION SELECT min(queue) FROM troth_inboxes WHERE queue > ?) later"
           " LEFT JOIN troth_inboxes USING (queue) WHERE queue IS NOT NULL ORDER BY queue LIMIT 1");
    db_text(db, queue->name);
    db_text(db, queue->name);
    troth_result result = db_run(db, err);
    *queue = (struct inbox_queue){0};
    if (result != TROTH_OK || db_rows(db, 0) == 0)
        return result;
    const char *name = db_value(db, 0, 0, 0, NULL);
    const char *recorded = db_value(db, 0, 0, 1, NULL);
    (void)snprintf(queue->name, sizeof queue->name, "%s", name);
    (void)snprintf(queue->dead_letters, sizeof queue->dead_letters, "%s%s",
                   *recorded != '\0' ? recorded : name, *recorded != '\0' ? "" : DEAD_SUFFIX);
    return TROTH_OK;
}

troth_result queues_next(struct db *db, const char *only, struct inbox_queue *queue, troth_error *err)
{
    troth_result result;
    do
        result = step(db, queue, err);
    while (only != NULL && queue->name[0] != '\0' && strcmp(queue->name, only) != 0);
    return result;
}
