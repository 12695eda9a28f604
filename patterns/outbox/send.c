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

enum { BYTES_COLUMNS = 5, NUMBER_COLUMNS = 3, TAIL_SIZE = 256 };

#define INSERT_MESSAGE "INSERT INTO troth_outbox (" MESSAGE_COLUMNS ", sent_at, due_at) "

troth_result outgoing_make(struct outgoing *outgoing, const troth_message *message, troth_error *err)
{
    *outgoing = (struct outgoing){.message = message, .stripe = NO_STRIPE};
    troth_result result = message_check(message, err);
    if (result != TROTH_OK)
        return result;
    const char *key = or_empty(message->ordering_key);
    uint64_t hash = key[0] == '\0' ? os_random() : XXH64(key, strlen(key), 0);
    outgoing->lane = (int)(hash % OUTBOX_LANES);
    if (key[0] != '\0')
        outgoing->stripe = (int)(hash % OUTBOX_LOCKS);
    content_pack(&outgoing->content, message);
    if (outgoing->content.failed)
        return error_no_memory(err);
    return message->id == NULL ? id_make(outgoing->made_id, err) : TROTH_OK;
}

/* Those of MESSAGE_COLUMNS, in order. */
struct values {
    const char *bytes[BYTES_COLUMNS];
    size_t sizes[BYTES_COLUMNS];
    int64_t numbers[NUMBER_COLUMNS];
};

static struct values values_of(const struct outgoing *outgoing)
{
    const troth_message *message = outgoing->message;
    struct values values = {.bytes = {message->id != NULL ? message->id : outgoing->made_id,
                                      or_empty(message->exchange), or_empty(message->routing_key),
                                      or_empty(message->ordering_key), outgoing->content.data},
                            .sizes[BYTES_COLUMNS - 1] = outgoing->content.size,
                            .numbers = {(int64_t)message->size, outgoing->lane, message->delay_ms}};
    for (size_t i = 0; i < BYTES_COLUMNS - 1; i++)
        values.sizes[i] = strlen(values.bytes[i]);
    return values;
}

void outgoing_bind(const struct outgoing *outgoing, struct db *db)
{
    struct values values = values_of(outgoing);
    for (size_t i = 0; i < BYTES_COLUMNS; i++)
        db_bytes(db, values.bytes[i], values.sizes[i]);
    for (size_t i = 0; i < NUMBER_COLUMNS; i++)
        db_int(db, values.numbers[i]);
}

/*
 * The statement around its values, with one number last. With a key that is its lock, which is taken before
 * the row is numbered. Without, it is the delay, and a delayed message starts out set aside.
 */
struct shape {
    const char *before;
    const char *between;
    const char *after;
    int64_t number;
};

static struct shape shape_of(const struct outgoing *outgoing)
{
    int64_t delay_ms = outgoing->message->delay_ms;
    if (outgoing->stripe != NO_STRIPE)
        return (struct shape){INSERT_MESSAGE "SELECT ",
                              ", {now}, 0 FROM troth_outbox_locks WHERE stripe = ", " FOR UPDATE",
                              outgoing->stripe};
    return (struct shape){INSERT_MESSAGE "VALUES (", delay_ms > 0 ? ", {now}, {now} + " : ", {now}, ", ")",
                          delay_ms};
}

/* After a crash, InnoDB gives a prepared transaction back only its locks on rows that it changed. */
#define LASTING_LOCK "UPDATE troth_outbox_locks SET turns = turns + 1 WHERE stripe = "

static bool needs_lasting_lock(const struct dialect *dialect, const struct outgoing *outgoing)
{
    return dialect->forgets_read_locks && outgoing->stripe != NO_STRIPE;
}

static troth_result check_locked(int64_t rows, troth_error *err)
{
    return rows == 1 ? TROTH_OK : fail_for_lost_rows(err, "troth_outbox_locks");
}

static troth_result insert(struct db *db, const struct outgoing *outgoing, troth_error *err)
{
    struct shape shape = shape_of(outgoing);
    if (needs_lasting_lock(db->dialect, outgoing)) {
        db_add(db, TROTH_ANY_ROWS, LASTING_LOCK "?");
        db_int(db, outgoing->stripe);
    }
    db_add(db, TROTH_ANY_ROWS, "{save_last_id}");
    size_t statement = db_addf(db, TROTH_ANY_ROWS, "%s" MESSAGE_PARAMETERS "%s?%s", shape.before,
                               shape.between, shape.after);
    outgoing_bind(outgoing, db);
    db_int(db, shape.number);
    db_add(db, TROTH_ANY_ROWS, "{restore_last_id}");
    size_t format = schema_ask(db, &outbox_schema);
    troth_result result = db_run(db, err);
    if (result == TROTH_OK)
        result = schema_judge(db, format, &outbox_schema, err);
    return result != TROTH_OK ? result : check_locked(db_rows(db, statement), err);
}

troth_result troth_outbox_send(troth_session *session, const char *resource, const troth_message *message,
                               troth_error *err)
{
    HOLD_CANCELLATION;
    struct db db;
    struct outgoing outgoing = {0};
    troth_error failure;
    troth_result result = db_open(&db, session, resource, &failure);
    if (result == TROTH_OK && !troth_in_transaction(session))
        result =
            error_set(&failure, TROTH_EUSAGE, "no transaction is open; begin one before sending a message");
    if (result == TROTH_OK && (result = outgoing_make(&outgoing, message, &failure)) == TROTH_OK)
        result = insert(&db, &outgoing, &failure);
    buffer_release(&outgoing.content);
    db_close(&db);
    if (result != TROTH_OK) /* The work must not commit without its message. */
        troth_set_rollback_only(session, failure.message);
    return error_pass_on(result, &failure, err);
}

/* Nothing but a count of rows comes back from this connection, so the insert itself checks the format. */
static void add_tail(struct buffer *sql, const struct outgoing *outgoing)
{
    char is_current[TAIL_SIZE];
    int64_t delay_ms = outgoing->message->delay_ms;
    line_format(is_current, sizeof is_current, "troth_formats WHERE name = '%s' AND version = %d",
                outbox_schema.name, outbox_schema.version);
    if (outgoing->stripe != NO_STRIPE)
        buffer_printf(
            sql,
            ", {now}, 0 FROM troth_outbox_locks WHERE stripe = %d AND EXISTS (SELECT 1 FROM %s) FOR UPDATE",
            outgoing->stripe, is_current);
    else
        buffer_printf(sql, ", {now}, %s%" PRId64 " FROM %s", delay_ms > 0 ? "{now} + " : "", delay_ms,
                      is_current);
}

/* Hex means the same whatever the connection's character set and quoting rules. */
static void spell_out(struct buffer *sql, const struct outgoing *outgoing)
{
    struct values values = values_of(outgoing);
    buffer_add_text(sql, INSERT_MESSAGE "SELECT ");
    for (size_t i = 0; i < BYTES_COLUMNS; i++) {
        buffer_add_text(sql, "{hex ");
        buffer_add_hex(sql, values.bytes[i], values.sizes[i]);
        buffer_add_text(sql, "}, ");
    }
    for (size_t i = 0; i < NUMBER_COLUMNS; i++)
        buffer_printf(sql, "%s%" PRId64, i == 0 ? "" : ", ", values.numbers[i]);
    add_tail(sql, outgoing);
}

struct own_connection {
    void *handle;
    const struct dialect *dialect;
    troth_execute_fn *execute;
};

static troth_result run_on(const struct own_connection *own, const char *sql, int64_t *rows, troth_error *err)
{
    ON_LEAVING(buffer_release) struct buffer expanded = {0};
    const char *why = NULL;
    sql_expand(&expanded, own->dialect, sql);
    if (expanded.failed)
        return error_no_memory(err);
    *rows = expanded.size == 0 ? 0 : own->execute(own->handle, expanded.data, &why);
    if (*rows >= 0)
        return TROTH_OK;
    why = or_empty(why);
    return error_set(err, TROTH_ERESOURCE, "cannot add to the outbox: %.*s; roll back",
                     (int)strcspn(why, "\n"), why);
}

static troth_result execute_on(const struct own_connection *own, const struct buffer *sql, troth_error *err)
{
    int64_t rows = 0;
    troth_result result = sql->failed ? error_no_memory(err) : run_on(own, sql->data, &rows, err);
    if (result != TROTH_OK || rows == 1)
        return result;
    return error_set(
        err, TROTH_ERESOURCE,
        "the outbox is in another release's format, or rows were deleted from troth_outbox_locks; "
        "roll back, and run `troth doctor`");
}

static troth_result insert_on(const struct own_connection *own, const struct outgoing *outgoing,
                              troth_error *err)
{
    ON_LEAVING(buffer_release) struct buffer sql = {0};
    troth_result result = TROTH_OK;
    if (needs_lasting_lock(own->dialect, outgoing)) {
        buffer_printf(&sql, LASTING_LOCK "%d", outgoing->stripe);
        result = execute_on(own, &sql, err);
        buffer_clear(&sql);
    }
    if (result == TROTH_OK)
        result = run_on(own, "{save_last_id}", &(int64_t){0}, err);
    if (result == TROTH_OK) {
        spell_out(&sql, outgoing);
        result = execute_on(own, &sql, err);
    }
    return result != TROTH_OK ? result : run_on(own, "{restore_last_id}", &(int64_t){0}, err);
}

/* The work must not commit without its message. */
static void fail_transaction(const struct own_connection *own)
{
    const char *why;
    for (const char *const *sql = own->dialect->fail_transaction; *sql != NULL; sql++)
        (void)own->execute(own->handle, *sql, &why);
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
    if (result != TROTH_OK)
        fail_transaction(&own);
    buffer_release(&outgoing.content);
    return result;
}
