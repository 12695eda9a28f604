/* send.c - adding a message to the outbox, through a session or on the application's own connection. */
#include "patterns/outbox/send.h"

#include "patterns/content.h"
#include "patterns/schema.h"
#include "tm/base/error.h"
#include "xa/base/os.h"
#include "xa/base/unwind.h"

#include <inttypes.h>
#include <string.h>
#include <xxhash.h>

#define INSERT_MESSAGE "INSERT INTO troth_outbox (" MESSAGE_COLUMNS ", sent_at, due_at) "

/* Selecting from the key's row locks it before the message is numbered. */
#define FROM_LOCK ", {now}, 0 FROM troth_outbox_locks WHERE stripe = "

troth_result outgoing_make(struct outgoing *outgoing, const troth_message *message, troth_error *err)
{
    outgoing->content = (struct buffer){0};
    troth_result result = message_check(message, err);
    if (result != TROTH_OK)
        return result;
    const char *key = or_empty(message->ordering_key);
    uint64_t hash = key[0] == '\0' ? os_random() : XXH64(key, strlen(key), 0);
    *outgoing = (struct outgoing){.texts = {message->id != NULL ? message->id : outgoing->made_id,
                                            or_empty(message->exchange), or_empty(message->routing_key), key},
                                  .body_size = (int)message->size,
                                  .lane = (int)(hash % OUTBOX_LANES),
                                  .delay_ms = message->delay_ms,
                                  .stripe = key[0] == '\0' ? NO_STRIPE : (int)(hash % OUTBOX_LOCKS)};
    content_pack(&outgoing->content, message);
    if (outgoing->content.failed)
        return error_no_memory(err);
    return message->id == NULL ? id_make(outgoing->made_id, err) : TROTH_OK;
}

void outgoing_bind(const struct outgoing *outgoing, struct db *db)
{
    for (size_t i = 0; i < TEXT_COLUMNS; i++)
        db_text_as_bytes(db, outgoing->texts[i]);
    db_bytes(db, outgoing->content.data, outgoing->content.size);
    db_int(db, outgoing->body_size);
    db_int(db, outgoing->lane);
    db_int(db, outgoing->delay_ms);
}

/* To go before the delay, in due_at. A delayed message with no key starts out set aside. */
static const char *due_from(const struct outgoing *outgoing)
{
    return outgoing->delay_ms > 0 ? "{now} + " : "";
}

/* After a crash, InnoDB gives a prepared transaction back only its locks on rows that it changed. */
#define LASTING_LOCK "UPDATE troth_outbox_locks SET turns = turns + 1 WHERE stripe = "

static bool needs_lasting_lock(const struct dialect *dialect, const struct outgoing *outgoing)
{
    return dialect->forgets_read_locks && outgoing->stripe != NO_STRIPE;
}

static troth_result insert(struct db *db, const struct outgoing *outgoing, troth_error *err)
{
    bool has_key = outgoing->stripe != NO_STRIPE;
    if (needs_lasting_lock(db->dialect, outgoing)) {
        db_add(db, TROTH_ANY_ROWS, LASTING_LOCK "?");
        db_int(db, outgoing->stripe);
    }
    db_add(db, TROTH_ANY_ROWS, "{save_last_id}");
    size_t statement =
        has_key
            ? db_add(db, TROTH_ANY_ROWS, INSERT_MESSAGE "SELECT " MESSAGE_PARAMETERS FROM_LOCK "? FOR UPDATE")
            : db_addf(db, TROTH_ANY_ROWS, INSERT_MESSAGE "VALUES (" MESSAGE_PARAMETERS ", {now}, %s?)",
                      due_from(outgoing));
    outgoing_bind(outgoing, db);
    db_int(db, has_key ? outgoing->stripe : outgoing->delay_ms);
    db_add(db, TROTH_ANY_ROWS, "{restore_last_id}");
    size_t format = schema_ask(db, &outbox_schema);
    troth_result result = db_run(db, err);
    if (result != TROTH_OK || (result = schema_judge(db, format, &outbox_schema, err)) != TROTH_OK)
        return result;
    return db_rows(db, statement) == 1 ? TROTH_OK : fail_for_lost_rows(err, "troth_outbox_locks");
}

troth_result troth_outbox_send(troth_session *session, const char *resource, const troth_message *message,
                               troth_error *err)
{
    HOLD_CANCELLATION;
    ON_LEAVING(db_close) struct db db = {0};
    struct outgoing outgoing = {0};
    troth_error failure;
    troth_result result = db_open(&db, session, resource, &failure);
    if (result == TROTH_OK && !troth_in_transaction(session))
        result =
            error_set(&failure, TROTH_EUSAGE, "no transaction is open; begin one before sending a message");
    if (result == TROTH_OK && (result = outgoing_make(&outgoing, message, &failure)) == TROTH_OK)
        result = insert(&db, &outgoing, &failure);
    buffer_release(&outgoing.content);
    if (result != TROTH_OK) /* The work must not commit without its message. */
        troth_set_rollback_only(session, failure.message);
    return error_pass_on(result, &failure, err);
}

/* Hex means the same whatever the connection's character set and quoting rules. */
static void add_literal(struct buffer *sql, const char *bytes, size_t size)
{
    buffer_add_text(sql, "{hex ");
    buffer_add_hex(sql, bytes, size);
    buffer_add_text(sql, "}, ");
}

#define CURRENT_FORMAT " FROM troth_formats WHERE name = '%s' AND version = %d"

/* The application's connection takes no parameters and returns only a count, so the insert checks the format.
 */
static void write_insert(struct buffer *sql, const struct outgoing *outgoing)
{
    buffer_add_text(sql, INSERT_MESSAGE "SELECT ");
    for (size_t i = 0; i < TEXT_COLUMNS; i++)
        add_literal(sql, outgoing->texts[i], strlen(outgoing->texts[i]));
    add_literal(sql, outgoing->content.data, outgoing->content.size);
    buffer_printf(sql, "%d, %d, %" PRId64, outgoing->body_size, outgoing->lane, outgoing->delay_ms);
    if (outgoing->stripe != NO_STRIPE)
        buffer_printf(sql, FROM_LOCK "%d AND EXISTS (SELECT 1" CURRENT_FORMAT ") FOR UPDATE",
                      outgoing->stripe, outbox_schema.name, outbox_schema.version);
    else
        buffer_printf(sql, ", {now}, %s%" PRId64 CURRENT_FORMAT, due_from(outgoing), outgoing->delay_ms,
                      outbox_schema.name, outbox_schema.version);
}

struct own_connection {
    void *handle;
    const struct dialect *dialect;
    troth_execute_fn *execute;
};

static troth_result run_on(const struct own_connection *own, int64_t expected_rows, const char *sql,
                           troth_error *err)
{
    ON_LEAVING(buffer_release) struct buffer expanded = {0};
    const char *why = NULL;
    sql_expand(&expanded, own->dialect, sql);
    if (expanded.failed)
        return error_no_memory(err);
    int64_t rows = expanded.size == 0 ? 0 : own->execute(own->handle, expanded.data, &why);
    if (rows < 0)
        return error_set(err, TROTH_ERESOURCE, "cannot add to the outbox: %.*s; roll back",
                         (int)strcspn(or_empty(why), "\n"), or_empty(why));
    if (expected_rows == TROTH_ANY_ROWS || rows == expected_rows)
        return TROTH_OK;
    return error_set(err, TROTH_ERESOURCE,
                     "the outbox is in another release's format, or rows were deleted from "
                     "troth_outbox_locks; roll back, and run `troth doctor`");
}

static troth_result insert_on(const struct own_connection *own, const struct outgoing *outgoing,
                              troth_error *err)
{
    ON_LEAVING(buffer_release) struct buffer sql = {0};
    char lock[sizeof LASTING_LOCK NUMBER_TEXT(OUTBOX_LOCKS)];
    line_format(lock, sizeof lock, LASTING_LOCK "%d", outgoing->stripe);
    write_insert(&sql, outgoing);
    troth_result result = sql.failed ? error_no_memory(err) : TROTH_OK;
    if (result == TROTH_OK && needs_lasting_lock(own->dialect, outgoing))
        result = run_on(own, 1, lock, err);
    if (result == TROTH_OK)
        result = run_on(own, TROTH_ANY_ROWS, "{save_last_id}", err);
    if (result == TROTH_OK)
        result = run_on(own, 1, sql.data, err);
    return result != TROTH_OK ? result : run_on(own, TROTH_ANY_ROWS, "{restore_last_id}", err);
}

troth_result troth_outbox_send_on(void *connection, troth_dialect dialect, troth_execute_fn *execute,
                                  const troth_message *message, troth_error *err)
{
    HOLD_CANCELLATION;
    struct outgoing outgoing;
    struct own_connection own = {connection, dialect_of(dialect), execute};
    if (connection == NULL || own.dialect == NULL || execute == NULL)
        return error_set(err, TROTH_EUSAGE,
                         "a send needs a connection, a troth_dialect, and a function to run SQL");
    troth_result result = outgoing_make(&outgoing, message, err);
    if (result == TROTH_OK)
        result = insert_on(&own, &outgoing, err);
    /* The work must not commit without its message. */
    for (const char *const *sql = own.dialect->fail_transaction; result != TROTH_OK && *sql != NULL; sql++)
        (void)execute(connection, *sql, &(const char *){NULL});
    buffer_release(&outgoing.content);
    return result;
}
