#include "patterns/inbox/drops.h"

#include "patterns/schema.h"
#include "tm/base/error.h"
#include "xa/base/os.h"
#include "xa/base/unwind.h"

enum { HOST_SIZE = 256, DETAIL_SIZE = 2048 };

troth_result drops_record(struct db *db, const troth_inbox_info *dead_letter, const char *user,
                          troth_error *err)
{
    char host[HOST_SIZE];
    char detail[DETAIL_SIZE];
    os_host_name(host, sizeof host);
    line_format(detail, sizeof detail,
                "queue \"%s\", exchange \"%s\", routing key \"%s\", ordering key \"%s\": %s",
                dead_letter->queue, dead_letter->exchange, dead_letter->routing_key,
                dead_letter->ordering_key, dead_letter->error);
    db_add(db, 1,
           "INSERT INTO troth_inbox_drops (dropped_at, id, host, who, detail) VALUES ({now}, ?, ?, ?, ?)");
    db_text_as_bytes(db, dead_letter->id);
    db_text_as_bytes(db, host);
    db_text_as_bytes(db, user);
    db_text_as_bytes(db, detail);
    return db_run(db, err);
}

troth_result troth_inbox_audit(troth_session *session, const char *resource, troth_inbox_audit_fn *report,
                               void *context, troth_error *err)
{
    HOLD_CANCELLATION;
    ON_LEAVING(db_close) struct db db = {0};
    if (report == NULL)
        return error_set(err, TROTH_EUSAGE, "an audit needs a function to report to");
    troth_result result = schema_open(&db, session, resource, &inbox_schema, err);
    if (result != TROTH_OK)
        return result;
    db_add(&db, TROTH_ANY_ROWS,
           "SELECT id, dropped_at, host, who, detail FROM troth_inbox_drops ORDER BY seq");
    result = db_run(&db, err);
    for (size_t row = 0; result == TROTH_OK && row < (size_t)db_rows(&db, 0); row++)
        report(context, &(troth_record){.kind = TROTH_RECORD_AUDIT,
                                        .id = db_value(&db, 0, row, 0, NULL),
                                        .state = "drop",
                                        .at = db_number(&db, 0, row, 1) / 1000,
                                        .host = db_value(&db, 0, row, 2, NULL),
                                        .user = db_value(&db, 0, row, 3, NULL),
                                        .detail = db_value(&db, 0, row, 4, NULL),
                                        .label = ""});
    return result;
}
